/* `kvseal audit verify`. */
#include <inttypes.h>

#include "admin/route_audit.h"
#include "audit/bookend.h"
#include "audit/continuity.h"
#include "audit/export.h"
#include "audit/signer.h"
#include "cli/audit_source.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/trust_file.h"

#define NOT_VALID "the audit log does not verify"

typedef struct {
    jwk_set trust; /* empty where the node's own keys will do */
    bool has_kept;
    checkpoint kept, head;
    uint64_t pruned;
    json_t *logs; /* in a fleet */
} check;

static void check_cleanup(check *c) {
    jwk_set_cleanup(&c->trust);
    json_decref(c->logs);
}

static kvs_status read_kept(const char *path, check *c) {
    if (!path)
        return KVS_OK;
    SCOPED(lines) file = {0};
    TRY(lines_open(&file, path, LINES_EDITED));
    TRY_IN(continuity_read(&file, &c->trust, &c->kept), "%s", path);
    c->has_kept = true;
    return KVS_OK;
}

static kvs_status verify_file(const char *path, const char *since, check *c) {
    TRY(read_kept(since, c));
    SCOPED(lines) file = {0};
    TRY(lines_open(&file, path, LINES_EDITED));
    TRY_IN(export_verify_since(&file, &c->trust, since ? &c->kept : NULL, &c->head, &c->pruned),
           "%s does not verify", path);
    return KVS_OK;
}

static kvs_status verify_folder(audit_source *s, const char *since, check *c) {
    TRY(audit_source_sync(s));
    SCOPED(log_snapshot) log = {0};
    TRY_IN(folder_snapshot(s->state, c->trust.count ? &c->trust : NULL, &log), NOT_VALID);
    TRY_IN(export_snapshot(&log, NULL), NOT_VALID);
    c->head = log.head;
    c->pruned = log.first;
    if (since && !c->trust.count)
        TRY(signer_load(s->state, JWK_PUBLIC, &c->trust));
    TRY(read_kept(since, c));
    if (since)
        TRY_IN(continuity_check_folder(&log.folder, &c->kept, &c->head), NOT_VALID);
    return audit_source_check_synced(s);
}

static void take_head(const json_t *log, check *c) {
    snprintf(c->head.origin, sizeof c->head.origin, "%s", output_member(log, "origin"));
    c->head.size = (uint64_t)json_integer_value(json_object_get(log, "records"));
    c->pruned = (uint64_t)json_integer_value(json_object_get(log, "pruned"));
}

/* With a node, the head is that of its newest log. */
static kvs_status ask_for_verdict(audit_source *s, check *c) {
    OWNED(json_t) input = s->node ? json_pack("{ss}", "node", s->node) : NULL;
    if (s->node && !input)
        return FAIL(KVS_INVALID, "--node takes a node's name, or a log's origin");
    OWNED(json_t) reply = NULL;
    TRY(link_call(s->link, &route_audit_verify, input, &reply));
    c->logs = json_incref(json_object_get(reply, "logs"));
    if (!json_is_true(json_object_get(reply, "valid")) || (s->node && !json_array_size(c->logs)))
        return FAIL(KVS_INVALID, "the server's reply has no verdict");
    take_head(s->node ? json_array_get(c->logs, json_array_size(c->logs) - 1) : reply, c);
    return KVS_OK;
}

static kvs_status fetch_trust(audit_source *s, jwk_set *out) {
    OWNED(json_t) reply = NULL;
    TRY(link_call(s->link, &route_trust, NULL, &reply));
    char *text = json_dumps(reply, JSON_COMPACT);
    kvs_status status = text ? jwk_set_parse(out, slice_text(text)) : FAIL_NO_MEMORY();
    free(text);
    return status;
}

static kvs_status spool_line(void *file, slice line) {
    return fprintf(file, "%.*s\n", SLICE_ARG(line)) < 0
               ? FAIL_ERRNO("cannot write a temporary file")
               : KVS_OK;
}

static kvs_status check_download(audit_source *s, const checkpoint *kept, check *c) {
    SCOPED(lines) copy = {tmpfile(), LINES_EDITED};
    if (!copy.file)
        return FAIL_ERRNO("cannot make a temporary file");
    for (page_cursor at = {PAGE_OLDEST}; !at.ended;)
        TRY(audit_source_page(s, &(entry_filter){0}, &at, &(line_sink){spool_line, copy.file}));
    if (fseek(copy.file, 0, SEEK_SET) != 0)
        return FAIL_ERRNO("cannot write a temporary file");
    return export_verify_since(&copy, &c->trust, kept, &c->head, &c->pruned);
}

/* A proof, unlike the download, reaches back past pruned records. */
static kvs_status check_proof(audit_source *s, const check *c) {
    TRY(continuity_check_size(&c->kept, &c->head));
    OWNED(json_t)
    input = json_pack("{sIsI}", "from", (json_int_t)c->kept.size, "to", (json_int_t)c->head.size);
    OWNED(json_t) reply = NULL;
    TRY(input ? link_call(s->link, &route_audit_proof, input, &reply) : FAIL_NO_MEMORY());
    merkle_proof proof;
    if (!bookend_read_hashes(json_object_get(reply, "hashes"), &proof))
        return FAIL(KVS_INVALID, "the server's reply is not a proof");
    return continuity_check_proof(&c->kept, &c->head, &proof);
}

/* A shipped log has no stored hashes to prove from, so the kept checkpoint meets the records. */
static kvs_status check_fleet(audit_source *s, check *c) {
    checkpoint shown = c->head;
    uint64_t pruned = c->pruned;
    bool met = !c->has_kept;
    for (size_t i = 0; i < json_array_size(c->logs); i++) {
        const json_t *log = json_array_get(c->logs, i);
        take_head(log, c);
        if (c->pruned == c->head.size)
            continue;
        s->node = output_member(log, "origin");
        bool is_kept = c->has_kept && strcmp(s->node, c->kept.origin) == 0;
        TRY_IN(check_download(s, is_kept ? &c->kept : NULL, c),
               "the log %s of the node %s does not verify", s->node, output_member(log, "node"));
        met |= is_kept;
    }
    c->head = shown;
    c->pruned = pruned;
    if (!met)
        return FAIL(KVS_TAMPERED,
                    "the kept checkpoint is of the log %s, which is not among these: "
                    "it is another's, or was pruned or deleted",
                    c->kept.origin);
    return audit_source_check_synced(s);
}

/* Whoever brings keys or a checkpoint does not take the server's word, so the check runs here. */
static kvs_status verify_remote(audit_source *s, const char *since, check *c) {
    TRY(ask_for_verdict(s, c));
    if (!since && !c->trust.count)
        return KVS_OK;
    if (!c->trust.count)
        TRY(fetch_trust(s, &c->trust));
    TRY(read_kept(since, c));
    if (c->logs)
        return check_fleet(s, c);
    TRY_IN(check_download(s, NULL, c), NOT_VALID);
    if (since)
        TRY_IN(check_proof(s, c), NOT_VALID);
    return audit_source_check_synced(s);
}

static kvs_status verify_live(const invocation *in, const char *since, check *c) {
    SCOPED(audit_source) s = {0};
    TRY(audit_source_open(in, &s));
    if (s.state && settings_in_fleet(link_settings(s.link)))
        s.state = NULL;
    return s.state ? verify_folder(&s, since, c) : verify_remote(&s, since, c);
}

static void print_logs(const json_t *logs) {
    output_line("The shipped logs are valid:");
    for (size_t i = 0; i < json_array_size(logs); i++) {
        const json_t *log = json_array_get(logs, i);
        output_line(
            "  %s: %s, %lld records (%lld pruned), last shipped %s", output_member(log, "node"),
            output_member(log, "origin"), json_integer_value(json_object_get(log, "records")),
            json_integer_value(json_object_get(log, "pruned")), output_member(log, "shipped"));
    }
}

static kvs_status print_json(const check *c) {
    OWNED(json_t)
    result = json_pack("{sbsssIsI}", "valid", 1, "origin", c->head.origin, "records",
                       (json_int_t)c->head.size, "pruned", (json_int_t)c->pruned);
    if (!result || (c->logs && json_object_set(result, "logs", c->logs)) ||
        (c->has_kept &&
         json_object_set_new(result, "since", json_integer((json_int_t)c->kept.size))))
        return FAIL_NO_MEMORY();
    output_json(result);
    return KVS_OK;
}

static kvs_status run(invocation *in) {
    const char *export = in->arguments[0];
    const char *trust_path = command_value(in, "trust"), *since = command_value(in, "since");
    if (export && !trust_path)
        return FAIL_USAGE(in, "an export needs --trust FILE, which `kvseal trust` prints");
    if (export && (in->remote.url || command_value(in, "node")))
        return FAIL_USAGE(in, "an export is checked offline; leave out %s",
                          in->remote.url ? "--url" : "--node");
    SCOPED(check) c = {0};
    if (trust_path)
        TRY(trust_file_read(trust_path, &c.trust));
    TRY(export ? verify_file(export, since, &c) : verify_live(in, since, &c));
    if (in->json)
        return print_json(&c);
    if (c.logs)
        print_logs(c.logs);
    else
        output_line("The %s is valid: %" PRIu64 " records, signed by %s.",
                    export ? "export" : "log", c.head.size, c.head.origin);
    if (c.pruned && !c.logs)
        output_line("The first %" PRIu64 " were pruned, as the log itself records.", c.pruned);
    if (since)
        output_line("It continues the kept checkpoint: none of the first %" PRIu64
                    " was changed or cut.",
                    c.kept.size);
    return KVS_OK;
}

const command cmd_audit_verify = {
    .name = "audit verify",
    .arguments = "[EXPORT]",
    .max_arguments = 1,
    .summary = "Check the live audit log, or an export offline",
    .options =
        (const command_option[]){
            {"trust", "FILE", TRUST_FILE_HELP},
            {"since", "CHECKPOINT", "a file with an earlier checkpoint, or an earlier export"},
            {"node", "NAME", "in a fleet, only that node's logs, or the log of that origin"},
            {0}},
    .run = run,
};
