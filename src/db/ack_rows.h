/* What a fleet adds to an erasure in progress: `erasure_owners` says which run is to certify it,
 * and `erasure_acks` what each node observed. All but the readers run inside db_write. */
#pragma once

#include "base/scope.h"
#include "db/db.h"

typedef struct {
    opaque_id id; /* of the erasure */
    bool purge;
} owner_row;

/* Makes `run` the owner. KVS_CONFLICT if the erasure is finished, or another live run owns it.
 * row->purge is also set if the first owner had set it. */
KVS_MUST_USE kvs_status ack_rows_claim(db *d, owner_row *row, const opaque_id *run);

/* Records that the erasure's keys are destroyed, and that the nodes were told. */
KVS_MUST_USE kvs_status ack_rows_mark_announced(db *d, const opaque_id *id);

/* Both append an owner_row for each, oldest first: erasures that `run` could claim, and announced
 * ones that it has not acknowledged. */
KVS_MUST_USE kvs_status ack_rows_claimable(db *d, const opaque_id *run, buf *rows);
KVS_MUST_USE kvs_status ack_rows_owed(db *d, const opaque_id *run, buf *rows);

typedef struct {
    opaque_id id, run;
    slice name;   /* of the node; empty for a command */
    slice report; /* a JSON object */
} ack_row;

/* Does nothing if the erasure is finished, or the run has acknowledged it before. */
KVS_MUST_USE kvs_status ack_rows_insert(db *d, const ack_row *row);

/* By name. A row is valid during its visit. */
typedef kvs_status ack_row_visit(void *context, const ack_row *row);
KVS_MUST_USE kvs_status ack_rows_each(db *d, const opaque_id *id, ack_row_visit *visit,
                                      void *context);

/* From both tables. */
KVS_MUST_USE kvs_status ack_rows_delete(db *d, const opaque_id *id);
