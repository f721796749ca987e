/* The tamper-evident log. One thread owns its files; any thread may append. */
#pragma once

#include "base/scope.h"

typedef struct audit_log audit_log;

enum { AUDIT_RECORD_MAX = 256 << 10, AUDIT_QUEUE_MAX = 8 << 20, AUDIT_RECENT_ALERTS = 32 };

/* Opens the log in `state_folder`, making it and the signing keys on first use. The caller holds
 * the state's lock. A torn tail is dropped. KVS_TAMPERED, with nothing changed, if what the last
 * checkpoint signed is damaged or missing. */
KVS_MUST_USE kvs_status audit_open(const char *state_folder, audit_log **out);

/* The same, writing through `io` (see journal.h), which tests use to inject faults. */
struct journal_io;
KVS_MUST_USE kvs_status audit_open_with(const char *state_folder, const struct journal_io *io,
                                        audit_log **out);

/* KVS_NEWER if a newer kvseal wrote the log or the signing keys. Writes nothing. */
KVS_MUST_USE kvs_status audit_check_version(const char *state_folder);

/* Syncs what is queued. No other call may be in progress. */
void audit_free(audit_log *log);
DEFINE_OWNED(audit_log, audit_free)

/* Nothing in it may be a prompt, key, salt, or the name of a user or session. `details` holds
 * no newline and none of the members seq, time, kind, org, project, user and chain. */
typedef struct {
    const char *kind;      /* a literal such as "request", "request-end", "alert", "erasure" */
    slice org, project;    /* empty where they do not apply */
    const opaque_id *user; /* a pseudonym, or NULL */
    slice details;         /* further JSON members, without braces; may be empty */
} audit_record;

/* Queues the record, to be synced within 100 ms. Never blocks. KVS_UNAVAILABLE while the log cannot
 * be written or has fallen too far behind; the caller must then refuse what it was about to do. */
KVS_MUST_USE kvs_status audit_append(audit_log *log, const audit_record *record);

/* Blocks until the record is synced. `index`, its place in the log, may be NULL. After a
 * failure the record may still be logged, once the disk recovers. */
KVS_MUST_USE kvs_status audit_append_synced(audit_log *log, const audit_record *record,
                                            uint64_t *index);

/* For what can flood, such as refusals: equal records are summed up (see tally.h), and wait while
 * the log cannot be written. `details` holds no "count". Never blocks, and leaves the thread's
 * status message as it was. */
void audit_count(audit_log *log, const audit_record *record);

/* Blocks until all that was appended or counted before the call is synced and under a checkpoint.
 */
KVS_MUST_USE kvs_status audit_sync(audit_log *log);

/* What audit_append would answer now. */
KVS_MUST_USE kvs_status audit_writable(audit_log *log);

/* Records an alert of that kind (such as "block-tampered"), keeps it among the recent ones that
 * `status` shows, and writes a diagnostic line. Never blocks. */
void audit_alert(audit_log *log, const char *kind, const char *format, ...) KVS_PRINTF(3);

/* Makes `heard` get the recent alerts, and each later one, until it is replaced; NULL for nobody.
 * It is called under a lock, so it must not block or raise an alert. */
typedef void audit_listener(void *context, uint64_t wall_ms, const char *kind, const char *message);
void audit_on_alert(audit_log *log, audit_listener *heard, void *context);

/* Appends one JSON object, for `status`: {"origin", "records", "writable", "problem" (only while it
 * is not), "alerts_total", "alerts": [{"time", "kind", "message"}]}, newest alert first. */
void audit_describe(audit_log *log, buf *out);

/* The node's signing keys (see signer.h), which last as long as the log is open. */
const struct jwk_set *audit_keys(const audit_log *log);

/* For the other files of src/audit. */
struct log_writer *audit_writer(audit_log *log);
