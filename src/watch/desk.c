/* What becomes of an alert: the database, the log, the webhook, subscribers and the response.
 * Declared in watch_state.h. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/thread.h"
#include "crypto/random.h"
#include "watch/alert.h"
#include "watch/watch_state.h"
#include "json/write.h"

/* How far back a node looks for others' alerts; well above the skew of their clocks. */
enum { HEARING_MS = 60000 };

/* A storm of the node's own alerts leaves room for those on tenants. */
static void enqueue(watch *w, buf *rows, const alert_row *row) {
    if (alert_rows_in(rows) < (row->org[0] ? WATCH_QUEUE : WATCH_QUEUE / 2))
        buf_add(rows, SLICE_OF(*row));
    else
        w->lost++;
}

void desk_raise(watch *w, alert_row *row) {
    random_fill(SPAN_OF(row->id));
    row->first_ms = row->last_ms;
    row->count = 1;
    memcpy(row->node, w->node, sizeof row->node);
    LOCKED(&w->queue_mutex);
    enqueue(w, &w->queue, row);
    pthread_cond_signal(&w->wake);
}

static void tell_listeners(watch *w, const alert_row *row) {
    for (size_t i = 0; row->org[0] && i < w->listener_count; i++)
        w->listeners[i].call(w->listeners[i].context, row->kind, row->org, row->project);
}

static void log_on_tenant(watch *w, const alert_row *row, bool is_news) {
    SCOPED(buf) details = {0};
    jwrite_text(&details, "alert", row->kind);
    if (is_news)
        alert_write_facts(&details, row, clock_wall_ms());
    else
        jwrite_hex(&details, "id", SLICE_OF(row->id));
    audit_record record = {"alert", slice_text(row->org), slice_text(row->project),
                           opaque_id_is_set(&row->pseudonym) ? &row->pseudonym : NULL,
                           buf_slice(&details)};
    if (!details.failed && (!is_news || audit_append(w->log, &record) != KVS_OK))
        audit_count(w->log, &record);
    if (is_news)
        diag(DIAG_WARNING, "alert %s: %s; see `kvseal alerts`", row->kind, row->message);
}

/* The node's own alerts are in the log already. */
static void announce(watch *w, const alert_row *row, bool is_news) {
    if (row->org[0])
        log_on_tenant(w, row, is_news);
    if (!is_news)
        return;
    SCOPED(buf) json = {0};
    buf_u8(&json, '{');
    alert_write(&json, row, clock_wall_ms());
    buf_u8(&json, '}');
    if (!json.failed)
        webhook_post(w->webhook, buf_slice(&json));
}

typedef struct {
    const buf *unsaved, *fresh;
    buf *folded;
    bool is_news[2 * WATCH_QUEUE];
} batch;

static kvs_status fold_all(db *d, void *context) {
    batch *b = context;
    buf_clear(b->folded);
    buf_add(b->folded, buf_slice(b->unsaved));
    buf_add(b->folded, buf_slice(b->fresh));
    TRY(buf_status(b->folded));
    for (size_t i = 0; i < alert_rows_in(b->folded); i++)
        TRY(alert_rows_fold(d, alert_rows_at(b->folded, i), &b->is_news[i]));
    return alert_rows_prune(d, clock_wall_ms());
}

/* Repeats fold here as in the table, or one prober would fill the queue and the webhook's. */
static void hold_and_announce(watch *w, alert_row row) {
    bool is_news = true;
    w->unsaved.failed = false;
    if (!alert_rows_fold_into(&w->unsaved, &row, &is_news))
        enqueue(w, &w->unsaved, &row);
    announce(w, &row, is_news);
}

/* An alert does not wait for a database that is down, and is stored once that is back. */
static kvs_status store_and_announce(watch *w, const buf *fresh) {
    if (!w->unsaved.len && !fresh->len)
        return KVS_OK;
    SCOPED(buf) folded = {0};
    batch b = {&w->unsaved, fresh, &folded};
    outcome stored;
    outcome_save(&stored, db_write(w->db, fold_all, &b));
    if (stored.status == KVS_OK) {
        for (size_t i = alert_rows_in(&w->unsaved); i < alert_rows_in(&folded); i++)
            announce(w, alert_rows_at(&folded, i), b.is_news[i]);
        buf_cleanup(&w->unsaved);
    } else {
        for (size_t i = 0; i < alert_rows_in(fresh); i++)
            hold_and_announce(w, *alert_rows_at(fresh, i));
    }
    return outcome_restore(&stored);
}

static int order_marks(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static kvs_status hear_others(watch *w, uint64_t now_ms) {
    SCOPED(buf) rows = {0};
    TRY(alert_rows_read(
        w->db, &(alert_filter){.since_ms = now_ms - HEARING_MS, .limit = WATCH_QUEUE}, &rows));
    buf marks = {0};
    for (size_t i = 0; i < alert_rows_in(&rows); i++) {
        const alert_row *row = alert_rows_at(&rows, i);
        uint64_t mark = sketch_hash(&w->key, row->count, SLICE_OF(row->id));
        buf_add(&marks, SLICE_OF(mark));
        bool known = w->heard.len && bsearch(&mark, w->heard.ptr, w->heard.len / sizeof mark,
                                             sizeof mark, order_marks);
        if (!known && strcmp(row->node, w->node) != 0)
            tell_listeners(w, row);
    }
    if (marks.len)
        qsort(marks.ptr, marks.len / sizeof(uint64_t), sizeof(uint64_t), order_marks);
    buf_cleanup(&w->heard);
    w->heard = marks;
    return KVS_OK;
}

static kvs_status follow_responses(watch *w, uint64_t now_ms) {
    SCOPED(buf) rows = {0};
    alert_filter in_force = {.in_force_at_ms = now_ms, .limit = RESTRAINTS_MAX, .in_turns = true};
    TRY(alert_rows_read(w->db, &in_force, &rows));
    restraints_take(&w->restraints, w->tracker, &rows, false, now_ms);
    return KVS_OK;
}

static buf take_queue(watch *w) {
    LOCKED(&w->queue_mutex);
    buf taken = w->queue;
    w->queue = (buf){0};
    return taken;
}

kvs_status desk_work(watch *w) {
    LOCKED(&w->desk_mutex);
    SCOPED(buf) fresh = take_queue(w);
    if (fresh.len)
        restraints_take(&w->restraints, w->tracker, &fresh, true, clock_wall_ms());
    for (size_t i = 0; i < alert_rows_in(&fresh); i++)
        tell_listeners(w, alert_rows_at(&fresh, i));
    TRY_IN(store_and_announce(w, &fresh), "cannot store alerts");
    TRY_IN(follow_responses(w, clock_wall_ms()), "cannot read the responses to alerts");
    return db_is_shared(w->db) ? hear_others(w, clock_wall_ms()) : KVS_OK;
}
