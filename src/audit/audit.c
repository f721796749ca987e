#include "audit/audit.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "audit/signer.h"
#include "audit/tally.h"
#include "base/clock.h"
#include "base/diag.h"
#include "base/thread.h"
#include "json/write.h"

enum { USUAL_RECORD = 1024, ALERT_KIND_MAX = 64 };

typedef struct {
    uint64_t wall_ms;
    char kind[ALERT_KIND_MAX], message[STATUS_MESSAGE_MAX];
} alert;

struct audit_log {
    log_writer *writer;
    log_tally *tally;
    pthread_mutex_t mutex; /* guards the alerts */
    uint64_t alert_count;
    alert alerts[AUDIT_RECENT_ALERTS];
    audit_listener *heard;
    void *heard_context;
};

/* Records that the last run wrote but never signed are signed only along with a note of that. */
static kvs_status note_recovery(audit_log *log, uint64_t adopted) {
    SCOPED(buf) details = {0};
    jwrite_u64(&details, "unsigned_records", adopted);
    TRY(buf_status(&details));
    return audit_append(log,
                        &(audit_record){.kind = "log-recovered", .details = buf_slice(&details)});
}

kvs_status audit_open_with(const char *state_folder, const journal_io *io, audit_log **out) {
    SCOPED(journal) j = {0};
    TRY(journal_open(&j, state_folder, io));
    uint64_t adopted = j.adopted;
    bool replaces_lost_log = j.replaces_lost_log;

    OWNED(audit_log) log = calloc(1, sizeof(audit_log));
    if (!log)
        return FAIL_NO_MEMORY();
    log->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    TRY(writer_start(&j, &log->writer));
    TRY(tally_start(log->writer, &log->tally));
    if (adopted)
        TRY(note_recovery(log, adopted));
    if (replaces_lost_log)
        audit_alert(log, "log-replaced", "the earlier audit log is gone; this one is new");
    *out = TAKE(log);
    return KVS_OK;
}

kvs_status audit_open(const char *state_folder, audit_log **out) {
    return audit_open_with(state_folder, &journal_system_io, out);
}

kvs_status audit_check_version(const char *state_folder) {
    log_folder folder;
    SCOPED(jwk_set) keys = {0};
    bool newer = folder_locate(state_folder, &folder) == KVS_NEWER ||
                 signer_load(state_folder, JWK_PUBLIC, &keys) == KVS_NEWER;
    return newer ? KVS_NEWER : KVS_OK;
}

void audit_free(audit_log *log) {
    if (!log)
        return;
    tally_free(log->tally);
    writer_free(log->writer);
    free(log);
}

kvs_status audit_append(audit_log *log, const audit_record *record) {
    uint8_t storage[USUAL_RECORD];
    SCOPED(buf) body = BUF_ON(storage);
    TRY(record_body(record, &body));
    return writer_append(log->writer, buf_slice(&body));
}

kvs_status audit_append_synced(audit_log *log, const audit_record *record, uint64_t *index) {
    SCOPED(buf) body = {0};
    TRY(record_body(record, &body));
    uint64_t seq = 0;
    uint64_t wall_ms = 0;
    return writer_append_synced(log->writer, buf_slice(&body), index ? index : &seq, &wall_ms);
}

void audit_count(audit_log *log, const audit_record *record) {
    outcome callers;
    outcome_save(&callers, KVS_IO);
    if (tally_add(log->tally, record) != KVS_OK)
        diag(DIAG_WARNING, "cannot log a record of kind %s: %s", record->kind, status_message());
    status_set("%s", callers.message);
}

kvs_status audit_sync(audit_log *log) {
    tally_flush(log->tally);
    return writer_sync(log->writer);
}

kvs_status audit_writable(audit_log *log) {
    return writer_accepts(log->writer);
}

static kvs_status log_alert(audit_log *log, const alert *raised) {
    SCOPED(buf) details = {0};
    jwrite_text(&details, "alert", raised->kind);
    jwrite_text(&details, "message", raised->message);
    TRY(buf_status(&details));
    return audit_append(log, &(audit_record){.kind = "alert", .details = buf_slice(&details)});
}

void audit_alert(audit_log *log, const char *kind, const char *format, ...) {
    alert raised = {.wall_ms = clock_wall_ms()};
    (void)snprintf(raised.kind, sizeof raised.kind, "%s", kind);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(raised.message, sizeof raised.message, format, arguments);
    va_end(arguments);

    /* Callers raise an alert on their way out of a failure, whose message must outlast ours. */
    outcome callers;
    outcome_save(&callers, KVS_IO);
    bool logged = log_alert(log, &raised) == KVS_OK;
    diag(DIAG_WARNING, "alert %s: %s%s", kind, raised.message,
         logged ? "" : " (not in the audit log, which cannot be written)");
    status_set("%s", callers.message);

    LOCKED(&log->mutex);
    log->alerts[log->alert_count++ % AUDIT_RECENT_ALERTS] = raised;
    if (log->heard)
        log->heard(log->heard_context, raised.wall_ms, raised.kind, raised.message);
}

void audit_on_alert(audit_log *log, audit_listener *heard, void *context) {
    LOCKED(&log->mutex);
    log->heard = heard;
    log->heard_context = context;
    uint64_t first = log->alert_count - MIN(log->alert_count, AUDIT_RECENT_ALERTS);
    for (uint64_t i = first; heard && i < log->alert_count; i++) {
        const alert *recent = &log->alerts[i % AUDIT_RECENT_ALERTS];
        heard(context, recent->wall_ms, recent->kind, recent->message);
    }
}

static void describe_alerts(audit_log *log, buf *out) {
    LOCKED(&log->mutex);
    jwrite_u64(out, "alerts_total", log->alert_count);
    jwrite_open(out, "alerts", '[');
    for (uint64_t age = 0; age < log->alert_count && age < AUDIT_RECENT_ALERTS; age++) {
        const alert *recent = &log->alerts[(log->alert_count - 1 - age) % AUDIT_RECENT_ALERTS];
        jwrite_open(out, NULL, '{');
        jwrite_time(out, "time", recent->wall_ms);
        jwrite_text(out, "kind", recent->kind);
        jwrite_text(out, "message", recent->message);
        buf_u8(out, '}');
    }
    buf_u8(out, ']');
}

void audit_describe(audit_log *log, buf *out) {
    jwrite_open(out, NULL, '{');
    jwrite_text(out, "origin", writer_journal(log->writer)->origin);
    jwrite_u64(out, "records", writer_committed(log->writer));
    bool writable = audit_writable(log) == KVS_OK;
    jwrite_bool(out, "writable", writable);
    if (!writable)
        jwrite_text(out, "problem", status_message());
    describe_alerts(log, out);
    buf_u8(out, '}');
}

const jwk_set *audit_keys(const audit_log *log) {
    return &writer_journal(log->writer)->keys;
}

log_writer *audit_writer(audit_log *log) {
    return log->writer;
}
