/* The tables `logs`, `log_parts` and `log_keys`: the nodes' audit logs as they were shipped. Only
 * a fleet has rows in them. Each change is one statement, so none needs db_write. */
#pragma once

#include "base/slice.h"
#include "db/db.h"

typedef struct {
    slice origin, node;
    uint64_t first_kept, records; /* the parts hold the records from the one up to the other */
    slice checkpoint;             /* of `records`; empty until some were shipped */
    slice retirement;             /* empty unless all its parts were pruned by another node */
    uint64_t shipped_ms;
    uint64_t silent_ms; /* since its node last called; very long if that has stopped */
} log_row;

/* A row is valid during its visit, which may use the database. */
typedef kvs_status log_row_visit(void *context, const log_row *row);

/* Creates the row if it is absent, notes that its node is there, and visits it. */
KVS_MUST_USE kvs_status log_rows_call(db *d, slice origin, slice node, log_row_visit *visit,
                                      void *context);
KVS_MUST_USE kvs_status log_rows_leave(db *d, slice origin);

/* Those whose node or origin is `name`, or all if that is empty. Oldest first. */
KVS_MUST_USE kvs_status log_rows_each(db *d, slice name, log_row_visit *visit, void *context);

typedef struct {
    uint64_t first, end;
    slice opening; /* as an export's first line; empty for record 0 */
    slice lines, checkpoint;
} log_part;

/* Makes `part` the log's last. KVS_CONFLICT unless its checkpoint is still `previous`. */
KVS_MUST_USE kvs_status log_rows_extend(db *d, slice origin, slice previous, const log_part *part);

/* Drops the parts before `first_kept`, and any past the checkpoint. With `start_over` it drops
 * them all, and the log goes on from `first_kept`. Ends a retirement. */
KVS_MUST_USE kvs_status log_rows_trim(db *d, slice origin, uint64_t first_kept, bool start_over);

/* Drops all parts, if the checkpoint is still that of `log`. */
KVS_MUST_USE kvs_status log_rows_retire(db *d, const log_row *log, slice retirement);

/* Visits up to `most` parts in order, from the one that holds record `seq`, or else the next. */
typedef kvs_status log_part_visit(void *context, const log_part *part);
KVS_MUST_USE kvs_status log_rows_parts(db *d, slice origin, uint64_t seq, uint64_t most,
                                       log_part_visit *visit, void *context);

/* `key` is a JWK set with one public key. */
KVS_MUST_USE kvs_status log_rows_add_key(db *d, slice origin, slice kid, slice key);

/* The keys of the logs that log_rows_each would visit, each once, oldest first. */
typedef kvs_status log_key_visit(void *context, slice key);
KVS_MUST_USE kvs_status log_rows_keys(db *d, slice name, log_key_visit *visit, void *context);
