#include "fleet/shipped.h"

#include <inttypes.h>
#include <stdio.h>

#include "audit/bookend.h"
#include "audit/continuity.h"
#include "audit/entry.h"
#include "audit/prune.h"

enum { PARTS_AT_ONCE = 32 };

static kvs_status add_key(void *out, slice key) {
    TRY_IN(jwk_set_parse(out, key), "the table `log_keys`");
    return KVS_OK;
}

kvs_status shipped_keys(db *d, slice name, jwk_set *out) {
    return log_rows_keys(d, name, add_key, out);
}

void shipped_log_cleanup(shipped_log *log) {
    jwk_set_cleanup(&log->keys);
}

checkpoint shipped_retirement(const checkpoint *head) {
    checkpoint out = *head;
    (void)snprintf(out.origin, sizeof out.origin, "%.100s/retired", head->origin);
    return out;
}

static bool same_head(const checkpoint *a, const checkpoint *b) {
    return strcmp(a->origin, b->origin) == 0 && a->size == b->size &&
           digest_equal(&a->root, &b->root);
}

/* The retirement begins with a line that names the log whose key signed it. */
static kvs_status check_retirement(const shipped_log *log) {
    slice note = log->row->retirement, signer = slice_split(&note, '\n');
    SCOPED(jwk_set) keys = {0};
    TRY(shipped_keys(log->db, signer, &keys));
    checkpoint found, wanted = shipped_retirement(&log->head);
    if (checkpoint_verify(note, &keys, &found) != KVS_OK || !same_head(&found, &wanted))
        return FAIL(KVS_TAMPERED, "it is marked as pruned, and no node has signed that");
    return KVS_OK;
}

kvs_status shipped_open(db *d, const log_row *row, shipped_log *out) {
    *out = (shipped_log){d, row};
    (void)snprintf(out->head.origin, sizeof out->head.origin, "%.*s", SLICE_ARG(row->origin));
    if (!row->checkpoint.len && !row->records && !row->retirement.len)
        return KVS_OK;
    TRY(shipped_keys(d, row->origin, &out->keys));
    if (checkpoint_verify(row->checkpoint, &out->keys, &out->head) != KVS_OK)
        return FAIL(KVS_TAMPERED, "%s", status_message());
    if (!slice_is(row->origin, out->head.origin) || out->head.size != row->records ||
        row->first_kept > row->records)
        return FAIL(KVS_TAMPERED, "its row in the table `logs` differs from its checkpoint");
    return row->retirement.len ? check_retirement(out) : KVS_OK;
}

/* A run of parts. Its first is believed only as far as the checkpoints after it bear it out. */
typedef struct {
    const shipped_log *log;
    uint64_t start; /* the first record that `take` gets */
    kvs_status (*take)(void *context, const record_chain *before, slice line);
    void *context;
    bool begun;
    record_chain chain;
    uint64_t bytes;
} walk;

static kvs_status missing(uint64_t seq) {
    return FAIL(KVS_TAMPERED, "record %" PRIu64 " is missing: rows were deleted", seq);
}

static kvs_status enter_part(walk *w, const log_part *part) {
    uint64_t next = w->begun ? w->chain.tree.size : w->start;
    if (part->first > next)
        return missing(next);
    record_chain start = {0};
    json_auto_t *opening = bookend_parse(part->opening, "pruned");
    if ((part->opening.len && (!opening || bookend_read_opening(opening, &start) != KVS_OK)) ||
        start.tree.size != part->first)
        return FAIL(KVS_TAMPERED, "the row that begins with record %" PRIu64 " was changed", next);
    digest theirs = merkle_root(&start.tree), ours = merkle_root(&w->chain.tree);
    if (w->begun && !digest_equal(&theirs, &ours))
        return FAIL(KVS_TAMPERED, "record %" PRIu64 " does not continue those before it", next);
    w->chain = start;
    w->begun = true;
    return KVS_OK;
}

static kvs_status walk_part(void *context, const log_part *part) {
    walk *w = context;
    TRY(enter_part(w, part));
    for (slice rest = part->lines; rest.len;) {
        slice line = slice_split(&rest, '\n');
        if (w->chain.tree.size >= w->start)
            TRY(w->take(w->context, &w->chain, line));
        TRY(record_check(&w->chain, line, NULL));
    }
    w->bytes += part->lines.len;
    const checkpoint *head = &w->log->head;
    checkpoint found, read = *head;
    read.size = w->chain.tree.size;
    read.root = merkle_root(&w->chain.tree);
    if (read.size < part->end)
        return FAIL(KVS_TAMPERED, "record %" PRIu64 " is missing: a row was cut short", read.size);
    if (read.size > head->size)
        return FAIL(KVS_TAMPERED, "its checkpoint was set back to %" PRIu64 " records", head->size);
    if (read.size != part->end || checkpoint_verify(part->checkpoint, &w->log->keys, &found) ||
        !same_head(&found, &read) || (read.size == head->size && !same_head(head, &read)))
        return FAIL(KVS_TAMPERED,
                    "the records from number %" PRIu64 " on are not the ones that the node signed",
                    part->first);
    return KVS_OK;
}

/* Reads at least one part, and on to the checkpoint or to `most_bytes`. */
static kvs_status walk_on(walk *w, uint64_t most_bytes) {
    const shipped_log *log = w->log;
    uint64_t next = w->start;
    do {
        TRY(log_rows_parts(log->db, log->row->origin, next, most_bytes ? PARTS_AT_ONCE : 1,
                           walk_part, w));
        if (w->chain.tree.size <= next)
            return next < log->head.size ? missing(next) : KVS_OK;
        next = w->chain.tree.size;
    } while (w->bytes < most_bytes);
    return KVS_OK;
}

typedef struct {
    const line_sink *sink;
    prune_plan pruning;
} whole_check;

static kvs_status check_line(void *context, const record_chain *before, slice line) {
    (void)before;
    whole_check *c = context;
    TRY(prune_note(&c->pruning, line));
    return c->sink->take(c->sink->context, line);
}

kvs_status shipped_check(const shipped_log *log, const line_sink *sink) {
    if (log->row->retirement.len)
        return KVS_OK;
    whole_check c = {sink, {.first = log->row->first_kept}};
    TRY(walk_on(&(walk){log, log->row->first_kept, check_line, &c}, UINT64_MAX));
    return prune_check(&c.pruning);
}

static kvs_status take_root(void *context, const record_chain *before, slice line) {
    (void)line;
    checkpoint *at = context;
    if (before->tree.size == at->size)
        at->root = merkle_root(&before->tree);
    return KVS_OK;
}

kvs_status shipped_continues(const shipped_log *log, const checkpoint *kept) {
    TRY(continuity_check_size(kept, &log->head));
    checkpoint found = log->head;
    if (kept->size < found.size) {
        if (kept->size < log->row->first_kept || log->row->retirement.len)
            return KVS_OK; /* pruned, as shipped_check has confirmed */
        found.size = kept->size;
        TRY(walk_on(&(walk){log, kept->size, take_root, &found}, 0));
    }
    return continuity_check_root(kept, &log->head, &found.root);
}

typedef struct {
    db *db;
    slice name;
    const entry_filter *filter;
    page_cursor *at;
    const line_sink *sink;
    size_t logs;
    buf origins;
    log_entry entry;
    bool opens;
} page_job;

static void page_job_cleanup(page_job *j) {
    buf_cleanup(&j->origins);
    log_entry_cleanup(&j->entry);
}

static kvs_status send_line(void *context, const record_chain *before, slice line) {
    page_job *j = context;
    if (j->opens)
        TRY(bookend_send_opening(j->sink, before));
    j->opens = false;
    bool wanted = entry_filter_takes_all(j->filter);
    if (!wanted) {
        TRY_IN(entry_read(&j->entry, line), "record %" PRIu64, before->tree.size);
        TRY(entry_matches(&j->entry, j->filter, &wanted));
    }
    return wanted ? j->sink->take(j->sink->context, line) : KVS_OK;
}

static kvs_status send_page(void *context, const log_row *row) {
    page_job *j = context;
    SCOPED(shipped_log) log = {0};
    TRY(shipped_open(j->db, row, &log));
    if (row->retirement.len || !row->records)
        return FAIL(KVS_NOT_FOUND, "the log %s %s", log.head.origin,
                    row->records ? "was pruned" : "has no records yet");
    bool whole = entry_filter_takes_all(j->filter), oldest = j->at->next == PAGE_OLDEST;
    walk w = {&log, oldest ? row->first_kept : j->at->next, send_line, j};
    if (w.start < row->first_kept || w.start > row->records)
        return FAIL(KVS_NOT_FOUND,
                    "the log has the records from %" PRIu64 " to before %" PRIu64 ", not %" PRIu64,
                    row->first_kept, row->records, w.start);
    j->opens = whole && oldest;
    TRY(walk_on(&w, PAGE_BYTES));
    j->at->next = w.begun ? w.chain.tree.size : w.start;
    j->at->ended = j->at->next == row->records;
    memcpy(j->at->origin, log.head.origin, sizeof j->at->origin);
    return whole && j->at->ended ? bookend_send_closing(j->sink, row->checkpoint) : KVS_OK;
}

static kvs_status count_log(void *context, const log_row *row) {
    page_job *j = context;
    buf_printf(&j->origins, "%s%.*s", j->logs++ ? ", " : "", SLICE_ARG(row->origin));
    return KVS_OK;
}

kvs_status shipped_unknown(slice name) {
    return FAIL(KVS_NOT_FOUND,
                "no node or log is called \"%.*s\"; `kvseal audit verify` lists them",
                SLICE_ARG(slice_first(name, CHECKPOINT_ORIGIN_MAX)));
}

static kvs_status find_and_send(db *d, void *context) {
    page_job *j = context;
    TRY(log_rows_each(d, j->name, count_log, j));
    if (!j->logs)
        return shipped_unknown(j->name);
    if (j->logs > 1)
        return FAIL(KVS_CONFLICT, "that node has had %zu logs; name one in its place: %s", j->logs,
                    buf_cstr(&j->origins));
    return log_rows_each(d, j->name, send_page, j);
}

kvs_status shipped_page(db *d, slice name, const entry_filter *filter, page_cursor *at,
                        const line_sink *sink) {
    SCOPED(page_job) j = {d, name, filter, at, sink};
    return db_read(d, find_and_send, &j);
}
