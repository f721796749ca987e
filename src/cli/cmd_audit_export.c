/* `kvseal audit export`. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "admin/route_audit.h"
#include "audit/export.h"
#include "audit/render.h"
#include "cli/audit_source.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "json/tree.h"

enum { LINES_PER_FLUSH = 4096, FOLLOW_PAUSE_MS = 500 };

typedef enum { AS_JSONL, AS_CSV, AS_OCSF, FORMATS } format;

typedef struct {
    format as;
    bool follows, waiting;
    bool whole; /* the form that `audit verify` takes */
    entry_filter filter;
    page_cursor at;
    buf names, text;
    json_t *pseudonym;
    uint64_t printed;
} export_job;

static void export_job_cleanup(export_job *j) {
    buf_cleanup(&j->names);
    buf_cleanup(&j->text);
    json_decref(j->pseudonym);
}

static kvs_status read_format(invocation *in, format *out) {
    static const char *const names[FORMATS] = {"jsonl", "csv", "ocsf"};
    const char *name = command_value(in, "format");
    for (*out = AS_JSONL; name && !slice_is_nocase(slice_text(name), names[*out]);)
        if (++*out == FORMATS)
            return FAIL_USAGE(in, "--format is jsonl, csv or ocsf");
    return *out == AS_CSV && in->json ? FAIL_USAGE(in, "choose --format csv or --json") : KVS_OK;
}

static kvs_status read_filter(invocation *in, entry_filter *out) {
    period from = {0}, to = {0};
    TRY(audit_time_option(in, "from", &from));
    TRY(audit_time_option(in, "to", &to));
    if (to.end && to.end <= from.first)
        return FAIL_USAGE(in, "--to is before --from");
    const char *kinds = command_value(in, "kind");
    *out = (entry_filter){.kinds = slice_trim(slice_text(kinds)),
                          .not_before_ms = from.first,
                          .ends = to.end > 0,
                          .before_ms = to.end};
    if (kinds && (!out->kinds.len || out->kinds.len > ENTRY_KINDS_MAX))
        return FAIL_USAGE(in, "--kind takes a list such as erasure,alert");
    return KVS_OK;
}

/* The link is closed again, so that a follower does not keep the state from a server. */
static kvs_status read_scope(invocation *in, export_job *j) {
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_USER, &input));
    scope_path path;
    TRY(scope_parse(slice_text(in->arguments[0]), &j->names, &path));
    j->filter.org = path.names[SCOPE_ORG];
    j->filter.project = path.names[SCOPE_PROJECT];
    if (!path.names[SCOPE_USER].len)
        return KVS_OK;
    TRY(link_call_once(in, &route_audit_pseudonym, input, &j->pseudonym));
    j->filter.user = jtree_text(j->pseudonym, "user");
    return j->filter.user.len ? KVS_OK : FAIL(KVS_INVALID, "the server's reply has no pseudonym");
}

static kvs_status read_options(invocation *in, export_job *j) {
    TRY(read_format(in, &j->as));
    TRY(read_filter(in, &j->filter));
    j->follows = command_value(in, "follow") != NULL;
    if (j->follows && j->filter.ends)
        return FAIL_USAGE(in, "--follow has no end; leave out --to");
    const char *start = command_value(in, "start");
    if (start && (!slice_to_u64(slice_text(start), &j->at.next) || j->at.next > INT64_MAX))
        return FAIL_USAGE(in,
                          "--start takes a record's number, its \"seq\"; for a time use --from");
    if (in->argument_count)
        TRY(read_scope(in, j));
    j->whole = j->as == AS_JSONL && !j->follows && !start && entry_filter_takes_all(&j->filter);
    return KVS_OK;
}

static kvs_status print_line(void *context, slice line) {
    export_job *j = context;
    if (!j->whole && !entry_is_record(line))
        return KVS_OK;
    if (j->as == AS_JSONL) {
        output_raw(line);
        output_raw(SLICE("\n"));
    } else {
        buf_clear(&j->text);
        TRY(j->as == AS_CSV ? render_csv(line, &j->text)
                            : render_ocsf(line, j->at.origin, &j->text));
        output_raw(buf_slice(&j->text));
    }
    return ++j->printed % LINES_PER_FLUSH ? KVS_OK : output_flush();
}

/* `at` moves only once the page has left the process. */
static kvs_status print_page(audit_source *s, export_job *j) {
    uint64_t start = j->at.next;
    TRY(audit_source_page(s, &j->filter, &j->at, &(line_sink){print_line, j}));
    kvs_status status = output_flush();
    if (status != KVS_OK)
        j->at.next = start;
    return status;
}

static bool is_asked_to_stop(long within_ms) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGHUP);
    return sigtimedwait(&stops, NULL, &(struct timespec){.tv_nsec = within_ms * 1000000}) > 0;
}

static bool reader_has_left(void) {
    struct pollfd out = {STDOUT_FILENO};
    return poll(&out, 1, 0) > 0 && out.revents & (POLLERR | POLLHUP);
}

/* Once a server has answered, a follower waits for it to come back. */
static kvs_status follow_page(audit_source *s, export_job *j) {
    if (reader_has_left())
        return FAIL(KVS_IO, "standard output was closed");
    kvs_status status = print_page(s, j);
    bool was_waiting = j->waiting;
    j->waiting = j->at.origin[0] &&
                 (status == KVS_UNAVAILABLE || status == KVS_TIMEOUT || status == KVS_BUSY);
    if (j->waiting && !was_waiting)
        output_note("Waiting: %s.", status_message());
    return j->waiting ? KVS_OK : status;
}

/* Signals are taken between pages, so that the output never ends inside a line. */
static kvs_status follow(audit_source *s, export_job *j) {
    link_defer_interrupts();
    kvs_status status;
    do
        status = follow_page(s, j);
    while (status == KVS_OK && !is_asked_to_stop(j->at.ended || j->waiting ? FOLLOW_PAUSE_MS : 0));
    if (j->at.origin[0] && j->at.next != PAGE_OLDEST)
        output_note("To go on with %s, use --start %" PRIu64 ".", j->at.origin, j->at.next);
    return status == KVS_CANCELLED ? KVS_OK : status;
}

static kvs_status run(invocation *in) {
    SCOPED(export_job) j = {.at = {PAGE_OLDEST}};
    TRY(read_options(in, &j));
    SCOPED(audit_source) s = {0};
    TRY(audit_source_open(in, &s));
    if (j.as == AS_CSV)
        output_raw(SLICE(RENDER_CSV_HEADING));
    bool running = true;
    if (j.follows && s.node && !in->remote.url)
        TRY(link_server_running(s.link, &running));
    if (!running) /* it would hold the state for good, and keep a server from starting */
        return FAIL(KVS_UNAVAILABLE, "--follow with --node needs a running server, or --url");
    if (j.follows)
        return follow(&s, &j);
    TRY(audit_source_sync(&s));
    checkpoint head;
    if (j.whole && s.state)
        TRY_IN(export_log(s.state, NULL, &(line_sink){print_line, &j}, &head),
               "the audit log does not verify");
    else
        while (!j.at.ended)
            TRY(print_page(&s, &j));
    if (!j.printed)
        output_note("No record matches.");
    return audit_source_check_synced(&s);
}

const command cmd_audit_export = {
    .name = "audit export",
    .arguments = "[ORG[/PROJECT[/USER]]]",
    .max_arguments = 1,
    .summary = "Print the audit log as JSON Lines, ending with its signed checkpoint",
    .details =
        "With a scope or any option but --node there is no checkpoint, and the output cannot\n"
        "be verified. TIME is 2026-01-31, 2026-01-31T14:30 (UTC, or add +01:00), or 24h for\n"
        "that long ago.",
    .options = (const command_option[]){{"from", "TIME", "only records of this time or later"},
                                        {"to", "TIME", "only records up to the end of this time"},
                                        {"kind", "LIST", "only these kinds, such as erasure,alert"},
                                        {"format", "FORMAT", "jsonl (the default), csv or ocsf"},
                                        {"start", "SEQ", "begin with the record of this number"},
                                        {"follow", NULL, "keep printing records as they come", 'f'},
                                        {"node", "NAME",
                                         "in a fleet, that node's log, or the log of that origin"},
                                        {0}},
    .run = run,
};
