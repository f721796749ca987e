#include "db/erasure_rows.h"

#include <stdio.h>

#include "db/query.h"

#define COLUMNS                                                                                    \
    "id, started_ms, level, org, project, user_pseudonym, session_pseudonym, slot_ids,"            \
    " generations, keys_revoked, keeps_keys, ref, details"

void erasure_row_cleanup(erasure_row *row) {
    buf_cleanup(&row->slot_ids);
    buf_cleanup(&row->ref);
    buf_cleanup(&row->details);
}

kvs_status erasure_rows_insert(db *d, const erasure_row *row) {
    query_value values[] = {
        QUERY_BYTES(SLICE_OF(row->id)),
        QUERY_INTEGER(row->started_ms),
        QUERY_INTEGER(row->level),
        QUERY_BYTES(slice_text(row->org)),
        QUERY_BYTES(slice_text(row->project)),
        QUERY_BYTES(SLICE_OF(row->user)),
        QUERY_BYTES(SLICE_OF(row->session)),
        QUERY_BYTES(buf_slice(&row->slot_ids)),
        QUERY_INTEGER(row->generations),
        QUERY_INTEGER(row->keys_revoked),
        QUERY_INTEGER(row->keeps_keys),
        QUERY_BYTES(buf_slice(&row->ref)),
        QUERY_BYTES(buf_slice(&row->details)),
    };
    return query_run(d, &(query){"INSERT INTO erasures (" COLUMNS ")"
                                 " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
                                 values, COUNT_OF(values)});
}

kvs_status erasure_rows_delete(db *d, const opaque_id *id) {
    return query_run(
        d, &(query){"DELETE FROM erasures WHERE id = $1", &QUERY_BYTES(SLICE_OF(*id)), 1});
}

static kvs_status take_erasure(void *context, const query_value *columns) {
    erasure_row *row = context;
    row->started_ms = columns[1].integer;
    row->level = (scope_level)(columns[2].integer % SCOPE_LEVELS);
    snprintf(row->org, sizeof row->org, "%.*s", SLICE_ARG(columns[3].bytes));
    snprintf(row->project, sizeof row->project, "%.*s", SLICE_ARG(columns[4].bytes));
    row->generations = columns[8].integer;
    row->keys_revoked = columns[9].integer;
    TRY(query_copy(&columns[5], SPAN_OF(row->user)));
    TRY(query_copy(&columns[6], SPAN_OF(row->session)));
    row->keeps_keys = columns[10].integer;
    buf_add(&row->slot_ids, columns[7].bytes);
    buf_add(&row->ref, columns[11].bytes);
    buf_add(&row->details, columns[12].bytes);
    if (row->slot_ids.failed || row->ref.failed || row->details.failed)
        return FAIL_NO_MEMORY();
    if (!row->slot_ids.len || row->slot_ids.len % (SCOPE_LEVELS * sizeof(opaque_id)))
        return FAIL(KVS_TAMPERED, "an erasure in " DB_FILE " is damaged; restore it from a backup");
    return query_copy(&columns[0], SPAN_OF(row->id));
}

kvs_status erasure_rows_oldest(db *d, erasure_row *out) {
    return query_run(d, &(query){"SELECT " COLUMNS " FROM erasures ORDER BY started_ms LIMIT 1",
                                 .visit = take_erasure, .context = out});
}

kvs_status erasure_rows_find(db *d, const opaque_id *id, erasure_row *out) {
    return query_run(d, &(query){"SELECT " COLUMNS " FROM erasures WHERE id = $1",
                                 &QUERY_BYTES(SLICE_OF(*id)), 1, take_erasure, out});
}
