/* The `erasures` table: erasures that were begun and are not yet in the log. The functions that
 * change it run inside db_write. */
#pragma once

#include "base/scope.h"
#include "db/db.h"

/* All that is needed to finish and log an erasure, without the name of a user or session. */
typedef struct {
    opaque_id id;
    uint64_t started_ms;
    scope_level level; /* a user without a project is a person */
    char org[SCOPE_NAME_MAX + 1], project[SCOPE_NAME_MAX + 1];
    opaque_id user, session; /* pseudonyms */
    buf slot_ids; /* what to destroy: SCOPE_LEVELS ids per scope, of which any is unset */
    uint64_t generations, keys_revoked;
    bool keeps_keys;
    buf ref;     /* the requester's reference */
    buf details; /* further JSON members for the certificate */
} erasure_row;

void erasure_row_cleanup(erasure_row *row);

KVS_MUST_USE kvs_status erasure_rows_insert(db *d, const erasure_row *row);
KVS_MUST_USE kvs_status erasure_rows_delete(db *d, const opaque_id *id);

/* `out` starts zeroed. Leaves out->id unset if there is none. */
KVS_MUST_USE kvs_status erasure_rows_oldest(db *d, erasure_row *out);
KVS_MUST_USE kvs_status erasure_rows_find(db *d, const opaque_id *id, erasure_row *out);
