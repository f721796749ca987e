/* The `credentials` table. The functions that change it run inside db_write. */
#pragma once

#include "base/role.h"
#include "base/scope.h"
#include "crypto/hash.h"
#include "db/db.h"

/* These numbers are stored. */
typedef enum {
    CREDENTIAL_USER,
    CREDENTIAL_PROJECT,
    CREDENTIAL_GATEWAY,
    CREDENTIAL_ADMIN,
    CREDENTIAL_TOKEN, /* a JWT; no row has it */
} credential_kind;

typedef struct {
    opaque_id id;
    digest hash; /* of the key */
    credential_kind kind;
    credential_role role;
    slice org, project;
    opaque_id user_id;   /* set for a user key only */
    uint64_t created_ms; /* since 1970 */
    uint64_t expires_ms; /* 0: never */
} credential_row;

KVS_MUST_USE kvs_status credential_rows_insert(db *d, const credential_row *row);

/* The row stays, so that a revocation is on record. */
KVS_MUST_USE kvs_status credential_rows_revoke(db *d, const opaque_id *id, uint64_t now_ms);

/* Visits the unrevoked rows in the order of their ids. A row is valid during its visit. */
typedef kvs_status credential_row_visit(void *context, const credential_row *row);
KVS_MUST_USE kvs_status credential_rows_each(db *d, credential_row_visit *visit, void *context);

/* The same for the row of that id, if it is unrevoked. */
KVS_MUST_USE kvs_status credential_rows_find(db *d, const opaque_id *id,
                                             credential_row_visit *visit, void *context);
