/* Which generations still exist, for sweeping the blocks of the others. Any thread may call. */
#pragma once

#include "keys/keyring.h"

/* KVS_UNAVAILABLE while the tree is lost or its root is out of reach: a generation that is not in
 * memory may then come back. */
KVS_MUST_USE kvs_status living_check(keyring *k);

/* Visits each generation that is live from the call to its return, under the keyring's lock, which
 * it takes for a leaf at a time. Fails as living_check does, also half-way. In a fleet it
 * first catches up, so that it misses none that another node has stored blocks of. */
KVS_MUST_USE kvs_status living_each(keyring *k, void (*visit)(void *context, const opaque_id *id),
                                    void *context);

/* Whether the tree is a fleet's, and so holds the generations of every node. */
bool living_is_shared(const keyring *k);
