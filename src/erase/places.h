/* What a certificate says of each place where an erased scope's state may have been. */
#pragma once

#include "erase/certificate.h"
#include "erase/erase.h"

/* Owns the names and details that its places point to. */
typedef struct {
    certificate_place *items;
    size_t count;
} places;

void places_cleanup(places *p);

/* Call it once the keys are destroyed. Scrubs each engine, so it blocks. Unless `unpurged` is NULL
 * it purges them too, and appends to it a JSON object for each that fails: "model" and "cause". */
KVS_MUST_USE kvs_status places_observe(const erase_context *context, buf *unpurged, places *out);

/* After places_observe: adds the places that an org has if it shares selectively or caches
 * responses. */
KVS_MUST_USE kvs_status places_add_sharing(const erase_context *context, slice org, places *out);

/* The halves of places_observe, for a fleet: what holds wherever the erasure ran, and what one node
 * observes. */
KVS_MUST_USE kvs_status places_observe_shared(const erase_context *context, places *out);
KVS_MUST_USE kvs_status places_observe_node(const erase_context *context, buf *unpurged,
                                            places *out);

/* Adds a copy that holds for `node`, or adds the node to an equal place. A place without a node
 * holds for all. */
KVS_MUST_USE kvs_status places_add(places *p, const certificate_place *place, slice node);
