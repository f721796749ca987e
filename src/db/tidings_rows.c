#include "db/tidings_rows.h"

#include "db/query.h"

enum { PATIENCE_MS = 1000 };

kvs_status tidings_rows_add(db *d, const tidings_row *row) {
    query_value values[] = {QUERY_BYTES(SLICE_OF(row->run)), QUERY_INTEGER(row->number),
                            QUERY_BYTES(row->body)};
    return query_run(d, &(query){"INSERT INTO tidings VALUES ($1, $2, now_ms(), $3)", values,
                                 COUNT_OF(values), .timeout_ms = PATIENCE_MS});
}

typedef struct {
    tidings_visit *visit;
    void *context;
} visitor;

static kvs_status take_row(void *context, const query_value *columns) {
    const visitor *v = context;
    tidings_row row = {.number = columns[1].integer, .body = columns[2].bytes};
    TRY(query_copy(&columns[0], SPAN_OF(row.run)));
    return v->visit(v->context, &row);
}

kvs_status tidings_rows_read(db *d, const opaque_id *own_run, tidings_visit *visit, void *context) {
    query_value values[] = {QUERY_BYTES(SLICE_OF(*own_run)), QUERY_INTEGER(TIDINGS_FRESH_MS)};
    return query_run(d, &(query){"SELECT run, number, body FROM tidings WHERE run <> $1"
                                 " AND told_ms > (SELECT now_ms() - $2) ORDER BY run, number",
                                 values, COUNT_OF(values), take_row, &(visitor){visit, context},
                                 PATIENCE_MS});
}

kvs_status tidings_rows_prune(db *d) {
    return query_run(d, &(query){"DELETE FROM tidings WHERE told_ms < (SELECT now_ms() - $1)",
                                 &QUERY_INTEGER(TIDINGS_KEPT_MS), 1, .timeout_ms = PATIENCE_MS});
}
