#include "db/credential_rows.h"

#include "db/query.h"

#define COLUMNS "id, hash, kind, role, org, project, user_id, created_ms, expires_ms"

kvs_status credential_rows_insert(db *d, const credential_row *row) {
    query_value values[] = {
        QUERY_BYTES(SLICE_OF(row->id)),
        QUERY_BYTES(SLICE_OF(row->hash)),
        QUERY_INTEGER(row->kind),
        QUERY_INTEGER(row->role),
        QUERY_BYTES(row->org),
        QUERY_BYTES(row->project),
        QUERY_BYTES(SLICE_OF(row->user_id)),
        QUERY_INTEGER(row->created_ms),
        QUERY_INTEGER(row->expires_ms),
    };
    return query_run(d, &(query){"INSERT INTO credentials (" COLUMNS ")"
                                 " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                                 values, COUNT_OF(values)});
}

kvs_status credential_rows_revoke(db *d, const opaque_id *id, uint64_t now_ms) {
    query_value values[] = {QUERY_INTEGER(now_ms), QUERY_BYTES(SLICE_OF(*id))};
    return query_run(d, &(query){"UPDATE credentials SET revoked_ms = $1 WHERE id = $2", values,
                                 COUNT_OF(values)});
}

typedef struct {
    credential_row_visit *visit;
    void *context;
} credential_visitor;

static kvs_status take_credential(void *context, const query_value *columns) {
    const credential_visitor *v = context;
    credential_row row = {.kind = (credential_kind)columns[2].integer,
                          .role = (credential_role)columns[3].integer,
                          .org = slice_first(columns[4].bytes, SCOPE_NAME_MAX),
                          .project = slice_first(columns[5].bytes, SCOPE_NAME_MAX),
                          .created_ms = columns[7].integer,
                          .expires_ms = columns[8].integer};
    TRY(query_copy(&columns[0], SPAN_OF(row.id)));
    TRY(query_copy(&columns[1], SPAN_OF(row.hash)));
    TRY(query_copy(&columns[6], SPAN_OF(row.user_id)));
    return v->visit(v->context, &row);
}

kvs_status credential_rows_each(db *d, credential_row_visit *visit, void *context) {
    return query_run(
        d, &(query){"SELECT " COLUMNS " FROM credentials WHERE revoked_ms IS NULL ORDER BY id",
                    .visit = take_credential, .context = &(credential_visitor){visit, context}});
}

kvs_status credential_rows_find(db *d, const opaque_id *id, credential_row_visit *visit,
                                void *context) {
    return query_run(d, &(query){"SELECT " COLUMNS " FROM credentials"
                                 " WHERE id = $1 AND revoked_ms IS NULL",
                                 &QUERY_BYTES(SLICE_OF(*id)), 1, take_credential,
                                 &(credential_visitor){visit, context}});
}
