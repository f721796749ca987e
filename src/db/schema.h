/* The database's tables, as a list of migrations. Private to src/db. */
#pragma once

#include <stdint.h>

#include "db/db.h"

/* KVS_NEWER if this kvseal does not know that version. */
KVS_MUST_USE kvs_status schema_check(const char *path, uint64_t version);

/* Reads the version and checks it. */
KVS_MUST_USE kvs_status schema_version(db *d, uint64_t *out);

/* Applies what follows version `from`, in one transaction. */
KVS_MUST_USE kvs_status schema_migrate(db *d, uint64_t from);

/* A db_work that checks a PostgreSQL database's version and brings it up to date. */
KVS_MUST_USE kvs_status schema_migrate_shared(db *d, void *unused);
