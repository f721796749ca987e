/* The state database, whose tables docs/formats.md describes. Any thread may call;
 * every call blocks. Each table is reached through a file of its own, on top of db/query.h. */
#pragma once

#include <stdbool.h>

#include "base/status.h"

typedef struct db db;

#define DB_FILE "kvseal.db"

/* Opens or creates the database in `state_folder`, which exists, and brings its schema up to date.
 * KVS_NEWER leaves a newer one untouched. */
KVS_MUST_USE kvs_status db_open(const char *state_folder, db **out);
void db_free(db *d);
DEFINE_OWNED(db, db_free)

/* Whether it is a fleet's PostgreSQL (db/postgres.h), which other nodes change too. */
bool db_is_shared(const db *d);

typedef kvs_status db_work(db *d, void *context);

/* Runs `work` all or nothing, and returns once it is durable. Writers that wait together share one
 * commit, so `work` may run on another's thread. It must not call db_write. After a failed commit
 * the work may still turn out to have landed, whole.
 *
 * In a fleet too there is one writer at a time, and it sees every earlier commit. PostgreSQL ends
 * a transaction that says nothing for 5 s, so `work` must not wait for anything else. A statement
 * that fails spoils the rest of `work`, which must return that failure. */
KVS_MUST_USE kvs_status db_write(db *d, db_work *work, void *context);

/* Runs `work`, which only reads, on this thread and on one moment of the database. It must call
 * neither db_read nor db_write. */
KVS_MUST_USE kvs_status db_read(db *d, db_work *work, void *context);
