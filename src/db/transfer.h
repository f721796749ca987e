/* Copies a single node's SQLite database into a fleet's PostgreSQL. */
#pragma once

#include "base/buf.h"
#include "base/scope.h"
#include "db/db.h"

/* Sets *done if the transfer of that id has been committed. Otherwise KVS_CONFLICT unless no node
 * has ever used `to`. */
KVS_MUST_USE kvs_status transfer_check(db *to, const opaque_id *id, bool *done);

/* Inside a db_write on `to`. Checks again, and then makes every table of `to` equal to that of
 * `from`, which nothing else may be using. Appends a JSON member for each table that has rows,
 * with their number. */
KVS_MUST_USE kvs_status transfer_all(db *from, db *to, const opaque_id *id, buf *counts);
