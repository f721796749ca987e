/* The `policies` table: one row for each rule that someone set on a scope. The functions that
 * change it run inside db_write. */
#pragma once

#include "base/slice.h"
#include "db/db.h"

/* These numbers are stored. */
typedef enum { AUTHOR_OPERATOR, AUTHOR_ORG_ADMIN, AUTHOR_COUNT } policy_author;

typedef struct {
    slice org, project; /* the project is empty for a rule of the org */
    policy_author author;
    slice name, value;
} policy_row;

/* An empty value deletes the row. */
KVS_MUST_USE kvs_status policy_rows_put(db *d, const policy_row *row);

/* Visits the rows in the bytewise order of org and project. A row is valid during its visit. */
typedef kvs_status policy_row_visit(void *context, const policy_row *row);
KVS_MUST_USE kvs_status policy_rows_each(db *d, policy_row_visit *visit, void *context);

/* Inside db_write. Counts a change to the policy of an org or of one of its projects. */
KVS_MUST_USE kvs_status policy_rows_count_change(db *d, slice org);

/* In the order of the orgs' names. */
typedef kvs_status policy_edition_visit(void *context, slice org, uint64_t changes);
KVS_MUST_USE kvs_status policy_rows_each_edition(db *d, policy_edition_visit *visit, void *context);
