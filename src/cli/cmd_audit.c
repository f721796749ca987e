/* `kvseal audit checkpoint` and `kvseal audit prune`. */
#include "admin/route_audit.h"
#include "cli/ask.h"
#include "cli/audit_source.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "json/tree.h"

static kvs_status print_checkpoint(const json_t *reply) {
    slice note = jtree_text(reply, "checkpoint");
    if (!note.len)
        return FAIL(KVS_INVALID, "the server's reply has no checkpoint");
    while (note.len) {
        slice line = slice_split(&note, '\n');
        output_line("%.*s", SLICE_ARG(line));
    }
    return KVS_OK;
}

static kvs_status run_checkpoint(invocation *in) {
    return ask_and_print(in, &route_audit_sync, NULL, print_checkpoint);
}

const command cmd_audit_checkpoint = {
    .name = "audit checkpoint",
    .summary = "Print the audit log's signed checkpoint, to keep for `audit verify --since`",
    .run = run_checkpoint,
};

static kvs_status print_pruned(const json_t *reply) {
    json_int_t records = json_integer_value(json_object_get(reply, "records"));
    bool is_dry = json_is_true(json_object_get(reply, "dry_run"));
    if (!records)
        output_line(
            "Nothing to prune%s: only whole segments of %d records go, and never the newest.",
            json_object_get(reply, "departed_logs") ? " in this node's log" : "",
            FOLDER_SEGMENT_RECORDS);
    else
        output_line("%s %lld records; the log %s at record %lld.",
                    is_dry ? "Would prune" : "Pruned", records, is_dry ? "would begin" : "begins",
                    json_integer_value(json_object_get(reply, "first_kept")));
    json_int_t departed = json_integer_value(json_object_get(reply, "departed_logs"));
    if (departed)
        output_line("%s the logs of departed nodes: %lld, with %lld records.",
                    is_dry ? "Would prune" : "Pruned", departed,
                    json_integer_value(json_object_get(reply, "departed_records")));
    return KVS_OK;
}

static kvs_status run_prune(invocation *in) {
    period before = {0};
    TRY(audit_time_option(in, "before", &before));
    OWNED(json_t)
    input = json_pack("{sIsb}", "before_ms", (json_int_t)before.first, "dry_run",
                      command_value(in, "dry-run") != NULL);
    return input ? ask_and_print(in, &route_audit_prune, input, print_pruned) : FAIL_NO_MEMORY();
}

const command cmd_audit_prune = {
    .name = "audit prune",
    .summary = "Delete old segments of the audit log; proofs and certificates stay valid",
    .options =
        (const command_option[]){
            {"before", "TIME", "such as 2026-01-31, or 400d for that long ago", .required = true},
            {"dry-run", NULL, "only say what would go"},
            {0}},
    .run = run_prune,
};
