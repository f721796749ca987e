#include "db/ack_rows.h"

#include "db/query.h"

/* $1 is the run. */
#define CLAIMABLE                                                                                  \
    "SELECT e.id, coalesce(o.purge, 0) FROM erasures AS e"                                         \
    " LEFT JOIN erasure_owners AS o ON o.id = e.id WHERE NOT EXISTS"                               \
    " (SELECT 1 FROM nodes AS n WHERE n.run = o.run AND n.state = 0 AND n.run <> $1)"

static kvs_status take_owner(void *rows, const query_value *columns) {
    owner_row row = {.purge = columns[1].integer};
    TRY(query_copy(&columns[0], SPAN_OF(row.id)));
    buf_add(rows, SLICE_OF(row));
    return buf_status(rows);
}

kvs_status ack_rows_claim(db *d, owner_row *row, const opaque_id *run) {
    query_value values[] = {QUERY_BYTES(SLICE_OF(*run)), QUERY_BYTES(SLICE_OF(row->id)), {0}};
    owner_row found[1] = {0};
    SCOPED(buf) rows = BUF_ON(found);
    TRY(query_run(d, &(query){CLAIMABLE " AND e.id = $2", values, 2, take_owner, &rows}));
    if (!rows.len)
        return FAIL(KVS_CONFLICT, "another node has taken the erasure over");
    row->purge |= found->purge;
    values[2] = QUERY_INTEGER(row->purge);
    return query_run(d, &(query){"INSERT INTO erasure_owners (run, id, purge, announced)"
                                 " VALUES ($1, $2, $3, 0) ON CONFLICT (id) DO UPDATE SET run = $1",
                                 values, COUNT_OF(values)});
}

kvs_status ack_rows_mark_announced(db *d, const opaque_id *id) {
    return query_run(d, &(query){"UPDATE erasure_owners SET announced = 1 WHERE id = $1",
                                 &QUERY_BYTES(SLICE_OF(*id)), 1});
}

kvs_status ack_rows_claimable(db *d, const opaque_id *run, buf *rows) {
    return query_run(d, &(query){CLAIMABLE " ORDER BY e.started_ms", &QUERY_BYTES(SLICE_OF(*run)),
                                 1, take_owner, rows});
}

kvs_status ack_rows_owed(db *d, const opaque_id *run, buf *rows) {
    return query_run(d, &(query){"SELECT id, purge FROM erasure_owners AS o WHERE announced = 1"
                                 " AND NOT EXISTS (SELECT 1 FROM erasure_acks AS a"
                                 " WHERE a.id = o.id AND a.run = $1)",
                                 &QUERY_BYTES(SLICE_OF(*run)), 1, take_owner, rows});
}

kvs_status ack_rows_insert(db *d, const ack_row *row) {
    query_value values[] = {QUERY_BYTES(SLICE_OF(row->id)), QUERY_BYTES(SLICE_OF(row->run)),
                            QUERY_BYTES(row->name), QUERY_BYTES(row->report)};
    return query_run(d, &(query){"INSERT INTO erasure_acks (id, run, name, report)"
                                 " SELECT id, $2, $3, $4 FROM erasures WHERE id = $1"
                                 " ON CONFLICT DO NOTHING",
                                 values, COUNT_OF(values)});
}

typedef struct {
    ack_row_visit *visit;
    void *context;
} ack_visitor;

static kvs_status take_ack(void *context, const query_value *columns) {
    const ack_visitor *v = context;
    ack_row row = {.name = columns[2].bytes, .report = columns[3].bytes};
    TRY(query_copy(&columns[0], SPAN_OF(row.id)));
    TRY(query_copy(&columns[1], SPAN_OF(row.run)));
    return v->visit(v->context, &row);
}

kvs_status ack_rows_each(db *d, const opaque_id *id, ack_row_visit *visit, void *context) {
    return query_run(d, &(query){"SELECT id, run, name, report FROM erasure_acks WHERE id = $1"
                                 " ORDER BY name",
                                 &QUERY_BYTES(SLICE_OF(*id)), 1, take_ack,
                                 &(ack_visitor){visit, context}});
}

kvs_status ack_rows_delete(db *d, const opaque_id *id) {
    query_value *value = &QUERY_BYTES(SLICE_OF(*id));
    TRY(query_run(d, &(query){"DELETE FROM erasure_acks WHERE id = $1", value, 1}));
    return query_run(d, &(query){"DELETE FROM erasure_owners WHERE id = $1", value, 1});
}
