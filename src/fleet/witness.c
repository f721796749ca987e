#include "fleet/witness.h"

#include <stdio.h>

#include "audit/journal.h"
#include "audit/writer.h"
#include "base/encode.h"
#include "fleet/shipped.h"
#include "json/tree.h"
#include "json/write.h"

/* A node calls each second, but a call may take its whole deadline. */
static bool has_departed(const log_row *row, uint64_t lease_ms) {
    return row->silent_ms > 2 * lease_ms + 2000;
}

static kvs_status describe(const shipped_log *log, buf *out) {
    SCOPED(buf) root = {0};
    encode_base64(&root, SLICE_OF(log->head.root));
    TRY(buf_status(&root));
    jwrite_slice(out, "node", log->row->node);
    jwrite_text(out, "origin", log->head.origin);
    jwrite_u64(out, "records", log->head.size);
    jwrite_slice(out, "root", buf_slice(&root));
    return buf_status(out);
}

typedef struct {
    db *db;
    audit_log *log;
    uint64_t lease_ms;
    buf *witnessed; /* hashes of checkpoints */
} watch_round;

static kvs_status witness_one(void *context, const log_row *row) {
    const watch_round *w = context;
    if (!has_departed(row, w->lease_ms) || !row->records || row->retirement.len)
        return KVS_OK;
    digest mark = hash_of(row->checkpoint);
    if (slice_contains(buf_slice(w->witnessed), SLICE_OF(mark)))
        return KVS_OK;
    SCOPED(shipped_log) log = {0};
    kvs_status status = shipped_open(w->db, row, &log);
    if (status == KVS_TAMPERED || status == KVS_INVALID) {
        audit_alert(w->log, "shipped-log-changed", "the log %.*s: %s", SLICE_ARG(row->origin),
                    status_message());
    } else {
        TRY(status);
        SCOPED(buf) details = {0};
        TRY(describe(&log, &details));
        TRY(audit_append(w->log, &(audit_record){WITNESS_KIND, .details = buf_slice(&details)}));
    }
    buf_add(w->witnessed, SLICE_OF(mark));
    return buf_status(w->witnessed);
}

kvs_status witness_departed(db *d, audit_log *log, uint64_t lease_ms, buf *witnessed) {
    return log_rows_each(d, (slice){0}, witness_one, &(watch_round){d, log, lease_ms, witnessed});
}

kvs_status witness_note(void *seen, slice line) {
    json_auto_t *record = NULL;
    if (!slice_contains(line, SLICE("\"" WITNESS_KIND "\"")))
        return KVS_OK;
    TRY(jtree_parse(line, &record));
    checkpoint head = {.size = (uint64_t)json_integer_value(json_object_get(record, "records"))};
    (void)snprintf(head.origin, sizeof head.origin, "%.*s",
                   SLICE_ARG(jtree_text(record, "origin")));
    if (slice_is(jtree_text(record, "kind"), WITNESS_KIND) &&
        checkpoint_decode_hash(jtree_text(record, "root"), &head.root) &&
        !slice_contains(buf_slice(seen), SLICE_OF(head)))
        buf_add(seen, SLICE_OF(head));
    return buf_status(seen);
}

typedef struct {
    db *db;
    slice name;
    buf *seen, *out;
    size_t found;
    checkpoint kept;
} review;

#define NOT_VALID "the log %.*s of the node %.*s does not verify"
#define NAMES(row) SLICE_ARG((row)->origin), SLICE_ARG((row)->node)

static kvs_status check_whole(db *d, const log_row *row, buf *seen, shipped_log *log) {
    TRY_IN(shipped_open(d, row, log), NOT_VALID, NAMES(row));
    TRY_IN(shipped_check(log, &(line_sink){witness_note, seen}), NOT_VALID, NAMES(row));
    return KVS_OK;
}

static kvs_status review_log(void *context, const log_row *row) {
    review *r = context;
    r->found++;
    SCOPED(shipped_log) log = {0};
    TRY(check_whole(r->db, row, r->seen, &log));
    jwrite_open(r->out, NULL, '{');
    jwrite_slice(r->out, "node", row->node);
    jwrite_slice(r->out, "origin", row->origin);
    jwrite_u64(r->out, "records", row->records);
    jwrite_u64(r->out, "pruned", row->retirement.len ? row->records : row->first_kept);
    jwrite_time(r->out, "shipped", row->shipped_ms);
    buf_u8(r->out, '}');
    return buf_status(r->out);
}

static kvs_status hold_against_witness(void *context, const log_row *row) {
    review *r = context;
    if (!slice_is(row->origin, r->kept.origin))
        return KVS_OK;
    r->found++;
    if (r->name.len && !slice_equal(r->name, row->node) && !slice_equal(r->name, row->origin))
        return KVS_OK;
    SCOPED(shipped_log) log = {0};
    TRY(shipped_open(r->db, row, &log));
    TRY_IN(shipped_continues(&log, &r->kept), NOT_VALID " against what another node kept of it",
           NAMES(row));
    return KVS_OK;
}

static kvs_status review_all(db *d, void *context) {
    review *r = context;
    TRY(log_rows_each(d, r->name, review_log, r));
    if (!r->found)
        return shipped_unknown(r->name);
    for (size_t at = 0; at < r->seen->len; at += sizeof r->kept) {
        memcpy(&r->kept, r->seen->ptr + at, sizeof r->kept);
        r->found = 0;
        TRY(log_rows_each(d, slice_text(r->kept.origin), hold_against_witness, r));
        if (!r->found && !r->name.len)
            return FAIL(KVS_TAMPERED, "the log %s, which another node saw, was deleted whole",
                        r->kept.origin);
    }
    return KVS_OK;
}

kvs_status witness_verify(db *d, slice name, buf *seen, buf *out) {
    return db_read(d, review_all, &(review){d, name, seen, out});
}

typedef struct {
    db *db;
    audit_log *log;
    retire_order *order;
} retiring;

/* A departed log does not change, so this needs no db_read; log_rows_retire makes sure. */
static kvs_status retire_one(void *context, const log_row *row) {
    const retiring *r = context;
    if (!has_departed(row, r->order->lease_ms) || row->shipped_ms >= r->order->before_ms ||
        !row->records || row->retirement.len)
        return KVS_OK;
    SCOPED(shipped_log) log = {0};
    SCOPED(buf) seen = {0};
    TRY(check_whole(r->db, row, &seen, &log));
    r->order->logs++;
    r->order->records += row->records - row->first_kept;
    if (r->order->dry_run)
        return KVS_OK;
    SCOPED(buf) details = {0};
    TRY(describe(&log, &details));
    TRY(r->order->record(r->order->context, &details));
    SCOPED(buf) note = {0};
    buf_printf(&note, "%s\n", writer_journal(audit_writer(r->log))->origin);
    checkpoint retired = shipped_retirement(&log.head);
    TRY(checkpoint_sign(&retired, audit_keys(r->log), &note));
    return log_rows_retire(r->db, row, buf_slice(&note));
}

kvs_status witness_retire(db *d, audit_log *log, retire_order *order) {
    return log_rows_each(d, (slice){0}, retire_one, &(retiring){d, log, order});
}
