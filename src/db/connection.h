/* What stands behind a db: SQLite or PostgreSQL, as a method table. Private to src/db. */
#pragma once

#include <limits.h>
#include <sqlite3.h>

#include "base/list.h"
#include "base/thread.h"
#include "db/query.h"

typedef enum { TRANSACTION_READ, TRANSACTION_WRITE } transaction_kind;

typedef struct {
    kvs_status (*run)(db *d, const query *q);
    /* Statements that take no parameters. */
    kvs_status (*execute)(db *d, const char *sql);
    /* From a `begin` that succeeds until `end`, this thread's statements are one transaction. */
    kvs_status (*begin)(db *d, transaction_kind kind);
    /* Rolls back what was not committed. */
    void (*end)(db *d);
    /* Whether the database has given up this thread's whole transaction. */
    bool (*gave_up)(db *d);
    void (*close)(db *d);
} db_backend;

struct db {
    const db_backend *backend;
    char path[PATH_MAX]; /* the file, or for PostgreSQL what messages call it */

    sqlite3 *sqlite;
    pthread_mutex_t in_use; /* recursive: held for a statement, and around a whole transaction */
    struct postgres_pool *pool;

    pthread_mutex_t queue_mutex;
    pthread_cond_t committed;
    list queue; /* writers waiting for the next commit */
    bool committing;
};

extern const db_backend sqlite_backend;

void connection_init(db *d, const db_backend *backend);

/* Turns SQLite's last error into a status and message. */
KVS_MUST_USE kvs_status connection_failure(db *d);

static inline KVS_MUST_USE kvs_status connection_execute(db *d, const char *sql) {
    return d->backend->execute(d, sql);
}
