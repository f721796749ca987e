/* The `usage` table: counts for each day, org, project, key and model. The functions that change
 * it run inside db_write. */
#pragma once

#include "base/calendar.h"
#include "base/scope.h"
#include "db/db.h"

typedef enum {
    USAGE_REQUESTS,
    USAGE_PROMPT, /* includes the cached and the estimated */
    USAGE_CACHED,
    USAGE_COMPLETION,
    USAGE_ESTIMATED, /* prompt tokens that were guessed from a body's size */
    USAGE_UNNAMED,   /* requests that named no user, and so cannot be erased by person */
    USAGE_COUNTS
} usage_count;

typedef enum { BY_DAY, BY_ORG, BY_PROJECT, BY_KEY, BY_MODEL, USAGE_GROUPS } usage_group;

/* As columns, and as members of a reply. */
extern const char *const usage_count_names[USAGE_COUNTS];
extern const char *const usage_group_names[USAGE_GROUPS];

typedef struct {
    uint64_t day;
    slice org, project, key, model;
    uint64_t counts[USAGE_COUNTS];
} usage_row;

KVS_MUST_USE kvs_status usage_rows_add(db *d, const usage_row *row);

/* Records that the batch of that id is being added, and says whether it was the last one too: a
 * commit that failed may have landed. It replaces the mark of this process's `previous` batch, and
 * leaves those of other nodes. */
KVS_MUST_USE kvs_status usage_rows_mark(db *d, const opaque_id *batch, const opaque_id *previous,
                                        bool *repeated);

typedef struct {
    slice org, project; /* empty for all */
    day_range days;
    unsigned groups; /* 1 << usage_group, for each that is kept apart; the others come back empty */
} usage_filter;

/* Visits the sums in the order of the groups. A row is valid during its visit. */
typedef kvs_status usage_row_visit(void *context, const usage_row *row);
KVS_MUST_USE kvs_status usage_rows_sum(db *d, const usage_filter *filter, usage_row_visit *visit,
                                       void *context);
