/* `kvseal migrate`. */
#include "admin/migrate.h"
#include "admin/route.h"
#include "admin/state.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "json/tree.h"

static void print_summary(json_t *summary, const settings *s) {
    if (slice_is(jtree_text(summary, "state"), "unchanged")) {
        output_line("This state is in the fleet already, so nothing was changed.");
        return;
    }
    output_line("Moved the state into PostgreSQL. %s is now the folder of the node %s.", s->state,
                s->fleet.node);
    const char *table;
    json_t *rows;
    json_object_foreach(json_object_get(summary, "rows"), table, rows) {
        output_line("  %s: %lld", table, json_integer_value(rows));
    }
    output_note("Start it with `kvseal serve`, and give each further node an empty folder. Destroy "
                "any copy that you made of the old folder together with its root file.");
}

static kvs_status run(invocation *in) {
    SCOPED(held_settings) s = NULL;
    TRY(settings_load(in->settings_path, &s));
    if (!settings_in_fleet(s))
        return FAIL(KVS_INVALID,
                    "%s names no fleet; set `state` to a postgres:// URL, fleet.folder to %s, and "
                    "`root` to the fleet's Vault",
                    in->settings_path, s->state);
    SCOPED(state_folder) state = STATE_AT(s->state);
    TRY(state_prepare(&state));
    bool served;
    TRY(state_has_server(&state, &served));
    if (served)
        return FAIL(KVS_CONFLICT, "a server is running on %s; stop it first", s->state);
    TRY(state_lock(&state));
    SCOPED(buf) text = {0};
    buf_u8(&text, '{');
    TRY(migrate_run(s, &text));
    buf_u8(&text, '}');
    OWNED(json_t) summary = NULL;
    TRY(jtree_parse(buf_slice(&text), &summary));
    if (in->json)
        output_json(summary);
    else
        print_summary(summary, s);
    return KVS_OK;
}

const command cmd_migrate = {
    .name = "migrate",
    .summary = "Move a single node's state into an empty fleet",
    .details = "Stop the server. Set `state` to the fleet's URL, fleet.folder to the former state\n"
               "folder, and `root` to the fleet's Vault. If it is interrupted, run it again.",
    .run = run,
    .local = true,
};
