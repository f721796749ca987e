#include "db/log_rows.h"

#include "db/query.h"

#define COLUMNS                                                                                    \
    "origin, node, first_kept, records, checkpoint, retirement, shipped_ms,"                       \
    " greatest(now_ms() - seen_ms, 0)"
#define NAMED "(length($1) = 0 OR $1 IN (origin, node))"

/* Short, so that a node whose database is silent can stop in good time. */
enum { CALL_WAIT_MS = 4000 };

typedef struct {
    log_row_visit *log;
    log_part_visit *part;
    log_key_visit *key;
    void *context;
} visitor;

static kvs_status take_log(void *context, const query_value *c) {
    const visitor *v = context;
    return v->log(v->context, &(log_row){c[0].bytes, c[1].bytes, c[2].integer, c[3].integer,
                                         c[4].bytes, c[5].bytes, c[6].integer, c[7].integer});
}

kvs_status log_rows_call(db *d, slice origin, slice node, log_row_visit *visit, void *context) {
    query_value values[] = {QUERY_BYTES(origin), QUERY_BYTES(node)};
    return query_run(d, &(query){"INSERT INTO logs (origin, node, begun_ms, seen_ms, shipped_ms)"
                                 " VALUES ($1, $2, now_ms(), now_ms(), now_ms())"
                                 " ON CONFLICT (origin) DO UPDATE SET node = $2, seen_ms = now_ms()"
                                 " RETURNING " COLUMNS,
                                 values, COUNT_OF(values), take_log,
                                 &(visitor){visit, .context = context}, CALL_WAIT_MS});
}

kvs_status log_rows_leave(db *d, slice origin) {
    return query_run(d, &(query){"UPDATE logs SET seen_ms = 0 WHERE origin = $1",
                                 &QUERY_BYTES(origin), 1, .timeout_ms = CALL_WAIT_MS});
}

kvs_status log_rows_each(db *d, slice name, log_row_visit *visit, void *context) {
    return query_run(
        d, &(query){"SELECT " COLUMNS " FROM logs WHERE " NAMED " ORDER BY begun_ms, origin",
                    &QUERY_BYTES(name), 1, take_log, &(visitor){visit, .context = context}});
}

kvs_status log_rows_extend(db *d, slice origin, slice previous, const log_part *part) {
    query_value values[] = {QUERY_BYTES(origin),          QUERY_BYTES(previous),
                            QUERY_INTEGER(part->first),   QUERY_INTEGER(part->end),
                            QUERY_BYTES(part->opening),   QUERY_BYTES(part->lines),
                            QUERY_BYTES(part->checkpoint)};
    uint64_t added = 0;
    TRY(query_run(d, &(query){"WITH moved AS (UPDATE logs SET records = $4, checkpoint = $7,"
                              " shipped_ms = now_ms() WHERE origin = $1 AND checkpoint = $2"
                              " AND records = $3 RETURNING 1)"
                              " INSERT INTO log_parts (origin, first_record, end_record, opening,"
                              " lines, checkpoint) SELECT $1, $3, $4, $5, $6, $7 FROM moved"
                              " RETURNING 1",
                              values, COUNT_OF(values), query_take_integer, &added}));
    return added ? KVS_OK : FAIL(KVS_CONFLICT, "another has changed the shipped log");
}

kvs_status log_rows_trim(db *d, slice origin, uint64_t first_kept, bool start_over) {
    query_value values[] = {QUERY_BYTES(origin), QUERY_INTEGER(first_kept),
                            QUERY_INTEGER(start_over)};
    return query_run(d, &(query){"WITH log AS (UPDATE logs SET first_kept = $2, retirement = '',"
                                 " records = CASE WHEN $3 = 1 THEN $2 ELSE records END,"
                                 " checkpoint = CASE WHEN $3 = 1 THEN '' ELSE checkpoint END"
                                 " WHERE origin = $1 RETURNING records)"
                                 " DELETE FROM log_parts WHERE origin = $1 AND (end_record <= $2"
                                 " OR end_record > (SELECT records FROM log))",
                                 values, COUNT_OF(values)});
}

kvs_status log_rows_retire(db *d, const log_row *log, slice retirement) {
    query_value values[] = {QUERY_BYTES(log->origin), QUERY_BYTES(log->checkpoint),
                            QUERY_BYTES(retirement)};
    return query_run(d, &(query){"WITH log AS (UPDATE logs SET retirement = $3, first_kept ="
                                 " records WHERE origin = $1 AND checkpoint = $2 RETURNING origin)"
                                 " DELETE FROM log_parts WHERE origin IN (SELECT origin FROM log)",
                                 values, COUNT_OF(values)});
}

static kvs_status take_part(void *context, const query_value *c) {
    const visitor *v = context;
    return v->part(v->context,
                   &(log_part){c[0].integer, c[1].integer, c[2].bytes, c[3].bytes, c[4].bytes});
}

kvs_status log_rows_parts(db *d, slice origin, uint64_t seq, uint64_t most, log_part_visit *visit,
                          void *context) {
    query_value values[] = {QUERY_BYTES(origin), QUERY_INTEGER(seq), QUERY_INTEGER(most)};
    return query_run(d, &(query){"SELECT first_record, end_record, opening, lines, checkpoint"
                                 " FROM log_parts WHERE origin = $1 AND end_record > $2"
                                 " ORDER BY end_record LIMIT $3",
                                 values, COUNT_OF(values), take_part,
                                 &(visitor){.part = visit, .context = context}});
}

kvs_status log_rows_add_key(db *d, slice origin, slice kid, slice key) {
    query_value values[] = {QUERY_BYTES(origin), QUERY_BYTES(kid), QUERY_BYTES(key)};
    return query_run(d, &(query){"INSERT INTO log_keys (origin, kid, jwk, added_ms)"
                                 " VALUES ($1, $2, $3, now_ms()) ON CONFLICT (origin, kid)"
                                 " DO UPDATE SET jwk = $3 WHERE log_keys.jwk <> $3",
                                 values, COUNT_OF(values)});
}

static kvs_status take_key(void *context, const query_value *columns) {
    const visitor *v = context;
    return v->key(v->context, columns[0].bytes);
}

kvs_status log_rows_keys(db *d, slice name, log_key_visit *visit, void *context) {
    return query_run(d, &(query){"SELECT jwk FROM log_keys LEFT JOIN logs USING (origin)"
                                 " WHERE " NAMED " GROUP BY jwk ORDER BY min(added_ms), jwk",
                                 &QUERY_BYTES(name), 1, take_key,
                                 &(visitor){.key = visit, .context = context}});
}
