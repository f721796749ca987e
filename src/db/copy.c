/* The copy is always the schema `main`, and the state's database is attached as `live`. */
#include "db/copy.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "db/connection.h"
#include "db/query.h"
#include "db/schema.h"
#include "json/write.h"

#define TREE_TABLE "key_pages"
#define STRANGER "revoked_ms IS NULL AND id NOT IN (SELECT id FROM live.credentials)"
#define REVOKED_SINCE                                                                              \
    "revoked_ms IS NULL AND id IN (SELECT id FROM main.credentials WHERE revoked_ms IS NOT NULL)"
#define TABLES_OF(schema)                                                                          \
    "SELECT name FROM " schema ".sqlite_schema WHERE type = 'table' AND name <> '" TREE_TABLE "'"  \
    " AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '*[^a-z0-9_]*'"

enum { BUSY_WAIT_MS = 5000 };

struct db_copy {
    db base;
};

void copy_free(db_copy *c) {
    if (c)
        sqlite3_close(c->base.sqlite);
    free(c);
}

static kvs_status execute(db *d, const char *format, ...) KVS_PRINTF(2);

static kvs_status execute(db *d, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    kvs_status status = sql ? connection_execute(d, sql) : FAIL_NO_MEMORY();
    sqlite3_free(sql);
    return status;
}

static kvs_status take_line(void *out, const query_value *columns) {
    buf_add(out, columns[0].bytes);
    buf_u8(out, 0);
    return buf_status(out);
}

/* The first column of each row, each with a NUL after it. */
static kvs_status gather(db *d, const char *sql, buf *out) {
    return query_run(d, &(query){sql, .visit = take_line, .context = out});
}

static kvs_status number(db *d, const char *sql, uint64_t *out) {
    return query_run(d, &(query){sql, .visit = query_take_integer, .context = out});
}

static const char *next_line(slice *rest) {
    return rest->len ? (const char *)slice_split(rest, 0).ptr : NULL;
}

static kvs_status attach(db *d, const char *state_folder, bool *present) {
    char path[PATH_MAX];
    TRY(file_join(path, state_folder, DB_FILE));
    *present = access(path, F_OK) == 0;
    query_value file = QUERY_BYTES(slice_text(*present ? path : ":memory:"));
    uint64_t version = 0;
    if (query_run(d, &(query){"ATTACH CAST($1 AS TEXT) AS live", &file, 1}) != KVS_OK ||
        number(d, "PRAGMA live.user_version", &version) != KVS_OK)
        return FAIL(KVS_IO, "cannot read %s: %s; if it is damaged, move it aside, and then restore",
                    path, sqlite3_errmsg(d->sqlite));
    return schema_check(path, version);
}

static kvs_status connect_both(const char *folder, const char *state_folder, bool *present,
                               db_copy **out) {
    OWNED(db_copy) c = calloc(1, sizeof *c);
    if (!c)
        return FAIL_NO_MEMORY();
    db *d = &c->base;
    connection_init(d, &sqlite_backend);
    TRY(file_join(d->path, folder, DB_FILE));
    if (sqlite3_open(d->path, &d->sqlite) != SQLITE_OK)
        return FAIL(KVS_IO, "cannot open %s: %s", d->path, sqlite3_errmsg(d->sqlite));
    sqlite3_busy_timeout(d->sqlite, BUSY_WAIT_MS);
    TRY(attach(d, state_folder, present));
    TRY(connection_execute(d, "PRAGMA main.synchronous = FULL; PRAGMA live.synchronous = FULL;"
                              "PRAGMA temp_store = MEMORY; PRAGMA trusted_schema = OFF"));
    *out = TAKE(c);
    return KVS_OK;
}

kvs_status copy_without_tree(const char *state_folder, const char *folder) {
    OWNED(db_copy) c = NULL;
    bool present = false;
    TRY(connect_both(folder, state_folder, &present, &c));
    if (!present)
        return FAIL(KVS_NOT_FOUND, "%s has no database", state_folder);
    db *d = &c->base;
    TRY(connection_execute(d, "BEGIN"));
    SCOPED(buf) schema = {0};
    SCOPED(buf) tables = {0};
    uint64_t version = 0;
    TRY(gather(d,
               "SELECT sql FROM live.sqlite_schema WHERE name NOT GLOB 'sqlite_*' ORDER BY rowid",
               &schema));
    TRY(gather(d, TABLES_OF("live"), &tables));
    TRY(number(d, "PRAGMA live.user_version", &version));
    slice rest = buf_slice(&schema);
    for (const char *sql; (sql = next_line(&rest));)
        TRY(connection_execute(d, sql));
    rest = buf_slice(&tables);
    for (const char *table; (table = next_line(&rest));)
        TRY(execute(d, "INSERT INTO main.%s SELECT * FROM live.%s", table, table));
    return execute(d, "PRAGMA main.user_version = %u; COMMIT", (unsigned)version);
}

static kvs_status check_and_migrate(const char *folder) {
    OWNED(db) d = NULL;
    TRY(db_open(folder, &d));
    SCOPED(buf) verdict = {0};
    TRY(gather(d, "PRAGMA integrity_check(1)", &verdict));
    return strcmp(buf_cstr(&verdict), "ok") == 0 ? KVS_OK : FAIL(KVS_TAMPERED, "it is damaged");
}

kvs_status copy_open(const char *folder, const char *state_folder, db_copy **out) {
    TRY_IN(check_and_migrate(folder), "the backup's database");
    OWNED(db_copy) c = NULL;
    bool present = false;
    TRY(connect_both(folder, state_folder, &present, &c));
    if (!present)
        TRY(connection_execute(&c->base,
                               "CREATE TABLE live.credentials AS SELECT * FROM main.credentials "
                               "WHERE 0"));
    *out = TAKE(c);
    return KVS_OK;
}

kvs_status copy_revoke(db_copy *c, const copy_strangers *which, uint64_t now_ms) {
    query_value values[] = {QUERY_INTEGER(now_ms), QUERY_BYTES(which->id), QUERY_BYTES(which->org),
                            QUERY_BYTES(which->project), QUERY_INTEGER(which->users_only)};
    return query_run(&c->base,
                     &(query){"UPDATE main.credentials SET revoked_ms = $1 WHERE "
                              "$2 IN (x'', id) AND $3 IN (x'', org) AND "
                              "$4 IN (x'', project) AND (kind = 0 OR NOT $5) AND " STRANGER,
                              values, COUNT_OF(values)});
}

/* What picks the rows of main.TABLE AS c that `live` lacks: by primary key, or else whole. */
static kvs_status write_lacking(db *d, const char *table, buf *sql) {
    query_value name = QUERY_BYTES(slice_text(table));
    SCOPED(buf) match = {0};
    TRY(query_run(d, &(query){"WITH columns AS"
                              " (SELECT * FROM pragma_table_info(CAST($1 AS TEXT), 'live'))"
                              " SELECT printf('l.\"%w\" IS c.\"%w\"', name, name) FROM columns"
                              " WHERE pk OR NOT EXISTS (SELECT 1 FROM columns WHERE pk)",
                              &name, 1, take_line, &match}));
    buf_printf(sql, " FROM main.%s AS c", table);
    if (!match.len)
        return buf_status(sql);
    buf_printf(sql, " WHERE NOT EXISTS (SELECT 1 FROM live.%s AS l WHERE 1", table);
    slice rest = buf_slice(&match);
    for (const char *column; (column = next_line(&rest));)
        buf_printf(sql, " AND %s", column);
    buf_text(sql, ")");
    return buf_status(sql);
}

kvs_status copy_compare(db_copy *c, copy_counts *out, buf *tables) {
    db *d = &c->base;
    TRY(number(d, "SELECT count(*) FROM main.credentials WHERE " STRANGER, &out->strangers));
    TRY(number(d, "SELECT count(*) FROM live.credentials", &out->live_keys));
    TRY(number(d, "SELECT count(*) FROM live.credentials WHERE " REVOKED_SINCE, &out->changes));
    uint64_t copied_keys = 0;
    TRY(number(d, "SELECT count(*) FROM main.credentials", &copied_keys));
    TRY(number(d, "SELECT count(*) FROM main.credentials JOIN live.credentials AS l USING (id)",
               &out->shared_keys));
    out->key_changes = out->changes + copied_keys - out->shared_keys;
    SCOPED(buf) names = {0};
    TRY(gather(d, TABLES_OF("main"), &names));
    slice rest = buf_slice(&names);
    for (const char *table; (table = next_line(&rest));) {
        SCOPED(buf) sql = {0};
        buf_text(&sql, "SELECT count(*)");
        TRY(write_lacking(d, table, &sql));
        uint64_t lacking = 0;
        TRY(number(d, buf_cstr(&sql), &lacking));
        if (lacking)
            jwrite_u64(tables, table, lacking);
        out->changes += lacking;
    }
    return buf_status(tables);
}

kvs_status copy_merge(db_copy *c) {
    db *d = &c->base;
    TRY(connection_execute(d, "BEGIN IMMEDIATE"));
    /* An erasure is pending or certified, never both, and the live database knows best. */
    TRY(connection_execute(
        d, "DELETE FROM main.erasures WHERE id IN (SELECT id FROM live.certificates);"
           "DELETE FROM main.certificates WHERE id IN (SELECT id FROM live.erasures)"));
    SCOPED(buf) names = {0};
    TRY(gather(d, TABLES_OF("main"), &names));
    slice rest = buf_slice(&names);
    for (const char *table; (table = next_line(&rest));) {
        SCOPED(buf) lacking = {0};
        TRY(write_lacking(d, table, &lacking));
        TRY(execute(d, "INSERT INTO live.%s SELECT *%s", table, buf_cstr(&lacking)));
    }
    return connection_execute(d, "UPDATE live.credentials AS l SET revoked_ms = (SELECT revoked_ms"
                                 " FROM main.credentials AS c WHERE c.id = l.id)"
                                 " WHERE " REVOKED_SINCE "; COMMIT");
}
