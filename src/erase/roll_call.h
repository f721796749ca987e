/* Tells a fleet of an erasure, waits for every node, and sums up what they observed. */
#pragma once

#include "db/erasure_rows.h"
#include "erase/places.h"

/* Call it once the keys are destroyed. Returns when each node has acknowledged, stopped or lost its
 * lease. Then `nodes` holds a JSON object for each, and `out` their places. `unpurged` is as for
 * places_observe, with "node" added. KVS_CONFLICT if another node has taken the erasure over. */
KVS_MUST_USE kvs_status roll_call_run(const erase_context *context, const erasure_row *row,
                                      buf *unpurged, buf *nodes, places *out);
