/* How many alerts each project has had, in one query. Blocks. */
#pragma once

#include "base/slice.h"
#include "db/db.h"

/* The names are valid during the visit. Folded repeats count once. */
typedef void alert_history_visit(void *context, slice org, slice project, uint64_t alerts);
KVS_MUST_USE kvs_status alert_history_each(db *d, uint64_t since_ms, alert_history_visit *visit,
                                           void *context);
