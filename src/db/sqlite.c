/* The database of a single node: one SQLite connection, which threads take turns on. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "db/connection.h"
#include "db/schema.h"

enum { BUSY_WAIT_MS = 5000, HEADER_VERSION_AT = 60 };

kvs_status connection_failure(db *d) {
    const char *cause = sqlite3_errmsg(d->sqlite);
    switch (sqlite3_errcode(d->sqlite)) {
    case SQLITE_NOMEM:
        return FAIL_NO_MEMORY();
    case SQLITE_CONSTRAINT:
        return FAIL(KVS_CONFLICT, "%s: %s", d->path, cause);
    case SQLITE_BUSY:
        return FAIL(KVS_BUSY, "%s: %s; close the other program that has it open", d->path, cause);
    case SQLITE_CORRUPT: /* also what SQLite makes of EIO on a read */
    case SQLITE_NOTADB:
        return FAIL(KVS_IO, "%s: %s; check the disk, and if this lasts restore it from a backup",
                    d->path, cause);
    default:
        return FAIL(KVS_IO, "%s: %s; check the disk's free space and the file's owner", d->path,
                    cause);
    }
}

static kvs_status execute(db *d, const char *sql) {
    LOCKED(&d->in_use);
    if (sqlite3_exec(d->sqlite, sql, NULL, NULL, NULL) != SQLITE_OK)
        return connection_failure(d);
    return KVS_OK;
}

DEFINE_OWNED(sqlite3_stmt, sqlite3_finalize)

static int bind_parameter(sqlite3_stmt *statement, size_t number, const query_value *value) {
    char name[24];
    snprintf(name, sizeof name, "$%zu", number);
    int at = sqlite3_bind_parameter_index(statement, name);
    if (value->is_integer)
        return sqlite3_bind_int64(statement, at, (sqlite3_int64)value->integer);
    const void *bytes = value->bytes.len ? (const void *)value->bytes.ptr : ""; /* never NULL */
    return sqlite3_bind_blob64(statement, at, bytes, value->bytes.len, SQLITE_STATIC);
}

static kvs_status visit_row(sqlite3_stmt *statement, const query *q) {
    query_value columns[QUERY_MAX_COLUMNS] = {0};
    for (int i = 0; i < sqlite3_column_count(statement) && i < QUERY_MAX_COLUMNS; i++) {
        if (sqlite3_column_type(statement, i) == SQLITE_INTEGER) {
            columns[i] = QUERY_INTEGER((uint64_t)sqlite3_column_int64(statement, i));
            continue;
        }
        const void *bytes = sqlite3_column_blob(statement, i);
        if (!bytes && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM)
            return FAIL_NO_MEMORY();
        columns[i] = QUERY_BYTES(slice_make(bytes, (size_t)sqlite3_column_bytes(statement, i)));
    }
    return q->visit(q->context, columns);
}

static kvs_status run(db *d, const query *q) {
    LOCKED(&d->in_use);
    OWNED(sqlite3_stmt) statement = NULL;
    if (sqlite3_prepare_v2(d->sqlite, q->sql, -1, &statement, NULL) != SQLITE_OK)
        return connection_failure(d);
    for (size_t i = 0; i < q->parameter_count; i++)
        if (bind_parameter(statement, i + 1, &q->parameters[i]) != SQLITE_OK)
            return connection_failure(d);
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW)
        if (q->visit)
            TRY(visit_row(statement, q));
    return result == SQLITE_DONE ? KVS_OK : connection_failure(d);
}

static kvs_status begin(db *d, transaction_kind kind) {
    pthread_mutex_lock(&d->in_use);
    kvs_status status = execute(d, kind == TRANSACTION_WRITE ? "BEGIN IMMEDIATE" : "BEGIN");
    if (status != KVS_OK)
        pthread_mutex_unlock(&d->in_use);
    return status;
}

static bool gave_up(db *d) {
    return sqlite3_get_autocommit(d->sqlite);
}

static void end(db *d) {
    if (!gave_up(d))
        sqlite3_exec(d->sqlite, "ROLLBACK", NULL, NULL, NULL);
    pthread_mutex_unlock(&d->in_use);
}

static void close_connection(db *d) {
    sqlite3_close(d->sqlite);
}

const db_backend sqlite_backend = {run, execute, begin, end, gave_up, close_connection};

static void now_ms(sqlite3_context *call, int count, sqlite3_value **arguments) {
    (void)count;
    (void)arguments;
    sqlite3_result_int64(call, (sqlite3_int64)clock_wall_ms());
}

/* SQLite makes side files even to read, so the version is first taken from the file's header.
 * Creating the file here sets its mode, which those side files inherit. */
static kvs_status prepare_file(const char *path) {
    SCOPED(descriptor) fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return FAIL_ERRNO("cannot open %s", path);
    uint8_t header[HEADER_VERSION_AT + 4];
    if (file_read_at(fd, SPAN_OF(header), 0) != KVS_OK)
        return file_sync_parent(path); /* a new file */
    if (!slice_starts(SLICE_OF(header), "SQLite format 3"))
        return KVS_OK; /* for SQLite to recover or refuse */
    uint64_t version = 0;
    for (size_t i = HEADER_VERSION_AT; i < sizeof header; i++)
        version = version << 8 | header[i];
    return schema_check(path, version);
}

static kvs_status open_connection(db *d) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(d->path, &d->sqlite, flags, NULL) != SQLITE_OK)
        return connection_failure(d);
    /* Where it cannot open the file for writing, SQLite quietly settles for reading. */
    if (sqlite3_db_readonly(d->sqlite, "main"))
        return FAIL(KVS_IO, "cannot open %s for writing; check the disk and the file's owner",
                    d->path);
    if (sqlite3_create_function(d->sqlite, "now_ms", 0, SQLITE_UTF8, NULL, now_ms, NULL, NULL))
        return connection_failure(d);
    sqlite3_busy_timeout(d->sqlite, BUSY_WAIT_MS);
    /* A newer version may still be in the write-ahead log, which closing would fold in. */
    sqlite3_db_config(d->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    uint64_t version;
    TRY(schema_version(d, &version));
    sqlite3_db_config(d->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    TRY(connection_execute(d, "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL;"
                              "PRAGMA temp_store = MEMORY; PRAGMA trusted_schema = OFF"));
    return schema_migrate(d, version);
}

kvs_status db_open(const char *state_folder, db **out) {
    OWNED(db) d = calloc(1, sizeof *d);
    if (!d)
        return FAIL_NO_MEMORY();
    connection_init(d, &sqlite_backend);
    TRY(file_join(d->path, state_folder, DB_FILE));
    TRY(prepare_file(d->path));
    TRY(open_connection(d));
    *out = TAKE(d);
    return KVS_OK;
}
