#include "db/usage_rows.h"

#include "db/query.h"

const char *const usage_count_names[USAGE_COUNTS] = {"requests",         "prompt_tokens",
                                                     "cached_tokens",    "completion_tokens",
                                                     "estimated_tokens", "unnamed_requests"};
const char *const usage_group_names[USAGE_GROUPS] = {"day", "org", "project", "key", "model"};

#define ADD(column) column " = usage." column " + excluded." column

kvs_status usage_rows_add(db *d, const usage_row *row) {
    static const char sql[] =
        "INSERT INTO usage VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
        " ON CONFLICT (day, org, project, key, model) DO UPDATE SET " // clang-format off
        ADD("requests") ", " ADD("prompt_tokens") ", " ADD("cached_tokens") ", "
        ADD("completion_tokens") ", " ADD("estimated_tokens") ", " ADD("unnamed_requests");
    // clang-format on
    query_value values[USAGE_GROUPS + USAGE_COUNTS] = {
        QUERY_INTEGER(row->day), QUERY_BYTES(row->org), QUERY_BYTES(row->project),
        QUERY_BYTES(row->key), QUERY_BYTES(row->model)};
    for (size_t i = 0; i < USAGE_COUNTS; i++)
        values[USAGE_GROUPS + i] = QUERY_INTEGER(row->counts[i]);
    return query_run(d, &(query){sql, values, COUNT_OF(values)});
}

static kvs_status note_found(void *found, const query_value *columns) {
    (void)columns;
    *(bool *)found = true;
    return KVS_OK;
}

/* The last mark of a process that has ended goes after a month. */
kvs_status usage_rows_mark(db *d, const opaque_id *batch, const opaque_id *previous,
                           bool *repeated) {
    query_value id = QUERY_BYTES(SLICE_OF(*batch));
    *repeated = false;
    TRY(query_run(
        d, &(query){"SELECT 1 FROM usage_batch WHERE id = $1", &id, 1, note_found, repeated}));
    if (*repeated)
        return KVS_OK;
    query_value gone[] = {QUERY_BYTES(SLICE_OF(*previous)),
                          QUERY_INTEGER(UINT64_C(31) * CALENDAR_DAY_MS)};
    TRY(query_run(d, &(query){"DELETE FROM usage_batch WHERE id = $1 OR marked_ms < now_ms() - $2",
                              gone, COUNT_OF(gone)}));
    return query_run(d, &(query){"INSERT INTO usage_batch VALUES ($1, now_ms())", &id, 1});
}

typedef struct {
    usage_row_visit *visit;
    void *context;
} usage_visitor;

static kvs_status take_sums(void *context, const query_value *columns) {
    const usage_visitor *v = context;
    usage_row row = {columns[BY_DAY].integer, columns[BY_ORG].bytes, columns[BY_PROJECT].bytes,
                     columns[BY_KEY].bytes, columns[BY_MODEL].bytes};
    for (size_t i = 0; i < USAGE_COUNTS; i++)
        row.counts[i] = columns[USAGE_GROUPS + i].integer;
    return row.counts[USAGE_REQUESTS] ? v->visit(v->context, &row) : KVS_OK;
}

static void write_groups(buf *sql, const char *before, unsigned groups) {
    for (size_t i = 0; i < USAGE_GROUPS; i++) {
        if (groups >> i & 1) {
            buf_printf(sql, "%s%s", before, usage_group_names[i]);
            before = ", ";
        }
    }
}

kvs_status usage_rows_sum(db *d, const usage_filter *filter, usage_row_visit *visit,
                          void *context) {
    query_value values[] = {QUERY_INTEGER(filter->days.first), QUERY_INTEGER(filter->days.end),
                            QUERY_BYTES(filter->org), QUERY_BYTES(filter->project)};
    size_t names = scope_depth(&(scope_path){{filter->org, filter->project}});
    SCOPED(buf) sql = {0};
    for (size_t i = 0; i < USAGE_GROUPS; i++)
        buf_printf(&sql, "%s%s", i ? ", " : "SELECT ",
                   filter->groups >> i & 1 ? usage_group_names[i] : "0");
    for (size_t i = 0; i < USAGE_COUNTS; i++)
        buf_printf(&sql, ", SUM(%s)", usage_count_names[i]);
    buf_printf(&sql, " FROM usage WHERE day >= $1 AND day < $2%s%s",
               names > SCOPE_ORG ? " AND org = $3" : "",
               names > SCOPE_PROJECT ? " AND project = $4" : "");
    write_groups(&sql, " GROUP BY ", filter->groups);
    write_groups(&sql, " ORDER BY ", filter->groups);
    const char *text = buf_cstr(&sql);
    TRY(buf_status(&sql));
    return query_run(
        d, &(query){text, values, 2 + names, take_sums, &(usage_visitor){visit, context}});
}
