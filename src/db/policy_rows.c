#include "db/policy_rows.h"

#include "db/query.h"

kvs_status policy_rows_put(db *d, const policy_row *row) {
    query_value values[] = {QUERY_BYTES(row->org), QUERY_BYTES(row->project),
                            QUERY_INTEGER(row->author), QUERY_BYTES(row->name),
                            QUERY_BYTES(row->value)};
    if (!row->value.len)
        return query_run(d, &(query){"DELETE FROM policies WHERE org = $1 AND project = $2"
                                     " AND author = $3 AND name = $4",
                                     values, COUNT_OF(values) - 1});
    return query_run(d, &(query){"INSERT INTO policies (org, project, author, name, value)"
                                 " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (org, project, author,"
                                 " name) DO UPDATE SET value = excluded.value",
                                 values, COUNT_OF(values)});
}

typedef struct {
    policy_row_visit *visit;
    void *context;
} policy_visitor;

static kvs_status take_rule(void *context, const query_value *columns) {
    const policy_visitor *v = context;
    if (columns[2].integer >= AUTHOR_COUNT || !columns[0].bytes.len)
        return FAIL(KVS_TAMPERED, "a policy in " DB_FILE " is damaged; restore it from a backup");
    return v->visit(v->context, &(policy_row){columns[0].bytes, columns[1].bytes,
                                              (policy_author)columns[2].integer, columns[3].bytes,
                                              columns[4].bytes});
}

kvs_status policy_rows_each(db *d, policy_row_visit *visit, void *context) {
    return query_run(
        d, &(query){"SELECT org, project, author, name, value FROM policies ORDER BY org, project",
                    .visit = take_rule, .context = &(policy_visitor){visit, context}});
}

kvs_status policy_rows_count_change(db *d, slice org) {
    return query_run(
        d, &(query){"INSERT INTO policy_editions (org, changes) VALUES ($1, 1)"
                    " ON CONFLICT (org) DO UPDATE SET changes = policy_editions.changes + 1",
                    &QUERY_BYTES(org), 1});
}

typedef struct {
    policy_edition_visit *visit;
    void *context;
} edition_visitor;

static kvs_status take_edition(void *context, const query_value *columns) {
    const edition_visitor *v = context;
    return v->visit(v->context, columns[0].bytes, columns[1].integer);
}

kvs_status policy_rows_each_edition(db *d, policy_edition_visit *visit, void *context) {
    return query_run(d, &(query){"SELECT org, changes FROM policy_editions ORDER BY org",
                                 .visit = take_edition,
                                 .context = &(edition_visitor){visit, context}});
}
