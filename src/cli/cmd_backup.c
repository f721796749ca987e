/* `kvseal backup` and `kvseal restore`. */
#include <inttypes.h>

#include "admin/migrate.h"
#include "admin/route_audit.h"
#include "admin/state.h"
#include "backup/backup.h"
#include "backup/restore.h"
#include "cli/commands.h"
#include "cli/link.h"
#include "cli/output.h"
#include "json/tree.h"
#include "json/write.h"

static kvs_status require_single_node(const settings *s) {
    if (settings_in_fleet(s))
        return FAIL(KVS_INVALID,
                    "a fleet's state and logs are in PostgreSQL; use pg_dump with "
                    "--exclude-table-data='key_*', as \"Backups\" in docs/fleet.md describes. To "
                    "bring a single node's backup in, restore it as a single node and then run "
                    "`kvseal migrate`");
    return migrate_check_folder(s);
}

static kvs_status run_backup(invocation *in) {
    const char *path = in->arguments[0];
    if (strcmp(path, "-") == 0)
        return FAIL_USAGE(in, "a backup holds private keys and goes to a file; give its name");
    OWNED(admin_link) l = NULL;
    TRY(link_open(in, &l));
    TRY(require_single_node(link_settings(l)));
    bool running;
    TRY(link_server_running(l, &running));
    OWNED(json_t) synced = NULL;
    if (running && link_call(l, &route_audit_sync, NULL, &synced) != KVS_OK)
        output_note("The newest records may be missing: %s.", status_message());
    backup_summary made;
    TRY(backup_take(link_settings(l)->state, path, &made));
    if (!in->json) {
        output_line("Wrote %s: %" PRIu64 " bytes, with %" PRIu64 " log records.", path, made.bytes,
                    made.head.size);
        output_note("It holds the private signing keys; keep it as you would a secret.");
        return KVS_OK;
    }
    OWNED(json_t)
    reply = json_pack("{sssIsI}", "origin", made.head.origin, "records", (json_int_t)made.head.size,
                      "bytes", (json_int_t)made.bytes);
    if (!reply)
        return FAIL_NO_MEMORY();
    output_json(reply);
    return KVS_OK;
}

static void print_restored(json_t *summary) {
    const char *state = output_member(summary, "state"), *table;
    if (strcmp(state, "unchanged") == 0) {
        output_line("This state is whole, and no older than the backup, so nothing was changed.");
        output_note("To go back in time, restore into an empty state folder.");
        return;
    }
    output_line(strcmp(state, "restored") == 0
                    ? "Restored the backup of %s."
                    : "The backup of %s is checked, and takes effect when the server restarts.",
                output_member(summary, "taken"));
    json_t *rows;
    json_object_foreach(json_object_get(summary, "added"), table, rows) {
        output_line("  rows added to %s: %lld", table, json_integer_value(rows));
    }
    output_line("  API keys put in force: %lld; revoked: %lld",
                json_integer_value(json_object_get(summary, "keys_in_force")),
                json_integer_value(json_object_get(summary, "keys_revoked")));
    output_line("  log: %s", output_member(summary, "log"));
    if (json_object_get(summary, "was_older"))
        output_note("This state was older than the backup, so its key tree may hold keys that were "
                    "erased since. Repeat the erasures in `kvseal cert list` that came after it.");
    output_note("Repeat any revocation, erasure, hold or change of policy that came after the "
                "backup and that this state had lost.");
}

static kvs_status read_choice(invocation *in, restore_choice *out) {
    slice text = slice_text(command_value(in, "keys"));
    *out = slice_is(text, "keep")     ? RESTORE_KEEP_KEYS
           : slice_is(text, "revoke") ? RESTORE_REVOKE_KEYS
                                      : RESTORE_UNDECIDED;
    if (*out == RESTORE_UNDECIDED && command_value(in, "keys"))
        return FAIL_USAGE(in, "--keys takes keep or revoke");
    return KVS_OK;
}

/* Sets *held unless a server has the state. Another command soon lets go of it. */
static kvs_status hold_state(state_folder *state, bool *held) {
    enum { TRIES = 1500 };
    for (int tries = 1;; tries++, state_pause()) {
        bool served;
        TRY(state_has_server(state, &served));
        kvs_status status = served ? KVS_OK : state_lock(state);
        *held = !served;
        if (status != KVS_BUSY || tries == TRIES)
            return status;
    }
}

static kvs_status run_restore(invocation *in) {
    restore_choice choice;
    TRY(read_choice(in, &choice));
    SCOPED(held_settings) s = NULL;
    TRY(settings_load(in->settings_path, &s));
    TRY(require_single_node(s));
    SCOPED(state_folder) state = STATE_AT(s->state);
    TRY(state_prepare(&state));
    bool held, staged;
    TRY(hold_state(&state, &held));
    SCOPED(buf) text = {0};
    buf_u8(&text, '{');
    TRY_IN(restore_stage(s->state, in->arguments[0], choice, &text, &staged),
           "nothing was restored");
    if (staged && held)
        TRY(restore_finish(s->state));
    jwrite_text(&text, "state", !staged ? "unchanged" : held ? "restored" : "staged");
    buf_u8(&text, '}');
    OWNED(json_t) summary = NULL;
    TRY(jtree_parse(buf_slice(&text), &summary));
    if (in->json)
        output_json(summary);
    else
        print_restored(summary);
    return KVS_OK;
}

const command cmd_backup = {
    .name = "backup",
    .arguments = "FILE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Save credentials, policy, usage, the log and the signing keys to a new file",
    .details = "A server may be running. The key tree, its root and the cache are never saved.",
    .run = run_backup,
    .local = true,
};

const command cmd_restore = {
    .name = "restore",
    .arguments = "FILE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Add to the state what a backup has and it lacks",
    .details = "Nothing in the state is lost, and a key that it knows as revoked stays so. With a\n"
               "server running, the restore takes effect at its next start.",
    .options =
        (const command_option[]){
            {"keys", "keep|revoke", "what becomes of keys that only the backup knows"}, {0}},
    .run = run_restore,
    .local = true,
};
