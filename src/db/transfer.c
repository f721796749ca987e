#include "db/transfer.h"

#include "db/connection.h"
#include "json/write.h"

enum { MOST_VALUES = 64 };

DEFINE_OWNED(sqlite3_stmt, sqlite3_finalize)

/* Whoever opens a fleet's state first enters its log. */
kvs_status transfer_check(db *to, const opaque_id *id, bool *done) {
    uint64_t found = 0, used = 0;
    TRY(query_run(to, &(query){"SELECT count(*) FROM transfers WHERE id = $1",
                               &QUERY_BYTES(SLICE_OF(*id)), 1, query_take_integer, &found}));
    TRY(query_run(to, &(query){"SELECT EXISTS (SELECT FROM logs) OR EXISTS (SELECT FROM transfers)"
                               " OR EXISTS (SELECT FROM credentials)"
                               " OR EXISTS (SELECT FROM key_pages)",
                               .visit = query_take_integer, .context = &used}));
    *done = found;
    if (used && !found)
        return FAIL(KVS_CONFLICT,
                    "%s is in use already, and two states cannot be merged; name a "
                    "new, empty database in `state`",
                    to->path);
    return KVS_OK;
}

static kvs_status insert_row(sqlite3_stmt *row, db *to, const char *table) {
    query_value values[MOST_VALUES];
    size_t count = 0;
    int columns = sqlite3_column_count(row);
    if (columns > MOST_VALUES)
        return FAIL(KVS_TOO_LARGE, "it has more than %d columns", MOST_VALUES);
    SCOPED(buf) sql = {0};
    buf_printf(&sql, "INSERT INTO %s VALUES (", table);
    for (int i = 0; i < columns; i++) {
        int type = sqlite3_column_type(row, i);
        if (type == SQLITE_NULL) {
            buf_text(&sql, "NULL");
        } else if (type == SQLITE_INTEGER) {
            values[count] = QUERY_INTEGER((uint64_t)sqlite3_column_int64(row, i));
            buf_printf(&sql, "$%zu", ++count);
        } else {
            const void *bytes = sqlite3_column_blob(row, i);
            if (!bytes && sqlite3_errcode(sqlite3_db_handle(row)) == SQLITE_NOMEM)
                return FAIL_NO_MEMORY();
            values[count] = QUERY_BYTES(slice_make(bytes, (size_t)sqlite3_column_bytes(row, i)));
            buf_printf(&sql, "$%zu", ++count);
        }
        buf_text(&sql, i + 1 < columns ? ", " : ")");
    }
    const char *text = buf_cstr(&sql);
    TRY(buf_status(&sql));
    return query_run(to, &(query){text, values, count});
}

typedef struct {
    db *from, *to;
    buf *counts;
} transfer;

/* The same migrations made both tables, so their columns are in the same order. */
static kvs_status copy_rows(const transfer *t, const char *table) {
    SCOPED(buf) sql = {0};
    buf_printf(&sql, "DELETE FROM %s", table); /* what a migration put there */
    TRY(query_run(t->to, &(query){buf_cstr(&sql)}));
    buf_clear(&sql);
    buf_printf(&sql, "SELECT * FROM %s", table);
    OWNED(sqlite3_stmt) row = NULL;
    TRY(buf_status(&sql));
    if (sqlite3_prepare_v2(t->from->sqlite, buf_cstr(&sql), -1, &row, NULL) != SQLITE_OK)
        return connection_failure(t->from);
    uint64_t count = 0;
    int result;
    for (; (result = sqlite3_step(row)) == SQLITE_ROW; count++)
        TRY(insert_row(row, t->to, table));
    if (result != SQLITE_DONE)
        return connection_failure(t->from);
    if (count)
        jwrite_u64(t->counts, table, count);
    return buf_status(t->counts);
}

static kvs_status copy_table(void *context, const query_value *columns) {
    SCOPED(buf) name = {0};
    buf_add(&name, columns[0].bytes);
    const char *table = buf_cstr(&name);
    TRY(buf_status(&name));
    if (strspn(table, "abcdefghijklmnopqrstuvwxyz0123456789_") < name.len)
        return FAIL(KVS_INVALID, DB_FILE " has a table that is not kvseal's; drop it");
    TRY_IN(copy_rows(context, table), "the table %s", table);
    return KVS_OK;
}

kvs_status transfer_all(db *from, db *to, const opaque_id *id, buf *counts) {
    bool done = false;
    TRY(transfer_check(to, id, &done));
    if (done)
        return KVS_OK;
    TRY(query_run(from, &(query){"SELECT name FROM sqlite_schema WHERE type = 'table'"
                                 " AND name NOT GLOB 'sqlite_*' ORDER BY rowid",
                                 .visit = copy_table, .context = &(transfer){from, to, counts}}));
    return query_run(to, &(query){"INSERT INTO transfers VALUES ($1, now_ms())",
                                  &QUERY_BYTES(SLICE_OF(*id)), 1});
}
