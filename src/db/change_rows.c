#include "db/change_rows.h"

#include "base/cursor.h"
#include "db/query.h"

#define HEAD "(SELECT coalesce(max(number), 0) FROM changes)"

kvs_status change_rows_append(db *d, change_kind kind, slice body) {
    if (!db_is_shared(d))
        return KVS_OK;
    if (body.len > CHANGE_BODY_MAX)
        return FAIL(KVS_TOO_LARGE, "a change has at most %d bytes", CHANGE_BODY_MAX);
    query_value values[] = {QUERY_INTEGER(kind), QUERY_BYTES(body)};
    TRY(query_run(d, &(query){"INSERT INTO changes (number, kind, body)"
                              " VALUES (" HEAD " + 1, $1, $2)",
                              values, COUNT_OF(values)}));
    return query_run(d, &(query){"DELETE FROM changes WHERE number <= " HEAD " - $1",
                                 &QUERY_INTEGER(CHANGES_KEPT), 1});
}

static kvs_status append_row(db *d, void *context) {
    const change_row *row = context;
    return change_rows_append(d, row->kind, row->body);
}

kvs_status change_rows_publish(db *d, change_kind kind, slice body) {
    return db_is_shared(d) ? db_write(d, append_row, &(change_row){.kind = kind, body}) : KVS_OK;
}

kvs_status change_rows_head(db *d, uint64_t *out) {
    *out = 0;
    return query_run(d, &(query){"SELECT " HEAD, .visit = query_take_integer, .context = out});
}

void change_batch_cleanup(change_batch *b) {
    buf_cleanup(&b->bytes);
}

typedef struct {
    change_batch *batch;
    uint64_t reached;
} reading;

static kvs_status take_change(void *context, const query_value *columns) {
    reading *r = context;
    uint64_t number = r->batch->head = columns[0].integer;
    if (number <= r->reached)
        return KVS_OK;
    r->batch->missed |= number != r->reached + 1;
    r->reached = number;
    buf_u64(&r->batch->bytes, number);
    buf_u32(&r->batch->bytes, (uint32_t)columns[1].integer);
    buf_field(&r->batch->bytes, slice_first(columns[2].bytes, CHANGE_BODY_MAX));
    return buf_status(&r->batch->bytes);
}

/* The latest change always comes along, to show a head that lies before `after`. */
kvs_status change_rows_after(db *d, uint64_t after, uint64_t timeout_ms, change_batch *out) {
    TRY(query_run(d, &(query){"SELECT number, kind, body FROM changes WHERE number >="
                              " (SELECT CASE WHEN max(number) > $1 THEN $1 + 1 ELSE max(number) END"
                              " FROM changes) ORDER BY number",
                              &QUERY_INTEGER(after), 1, take_change, &(reading){out, after},
                              timeout_ms}));
    out->missed |= out->head < after;
    return KVS_OK;
}

bool change_batch_next(slice *rest, change_row *out) {
    cursor c = {*rest};
    out->number = cursor_u64(&c);
    out->kind = (change_kind)cursor_u32(&c);
    out->body = cursor_take(&c, cursor_u32(&c));
    *rest = c.rest;
    return !c.failed;
}
