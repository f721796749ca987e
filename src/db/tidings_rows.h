/* The `tidings` table: what the nodes of a fleet took of the limits in the last few seconds. Each
 * call is one statement, and none waits for the fleet's writer. */
#pragma once

#include "base/scope.h"
#include "db/db.h"

/* How long a row is read, and kept at least. */
enum { TIDINGS_FRESH_MS = 1500, TIDINGS_KEPT_MS = 10000 };

typedef struct {
    opaque_id run;
    uint64_t number; /* counts that run's rows */
    slice body;
} tidings_row;

KVS_MUST_USE kvs_status tidings_rows_add(db *d, const tidings_row *row);

/* Visits the fresh rows of other runs, each run's in order. */
typedef kvs_status tidings_visit(void *context, const tidings_row *row);
KVS_MUST_USE kvs_status tidings_rows_read(db *d, const opaque_id *own_run, tidings_visit *visit,
                                          void *context);

KVS_MUST_USE kvs_status tidings_rows_prune(db *d);
