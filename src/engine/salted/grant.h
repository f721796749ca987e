/* Gives each ticket of a salted model its replica and its salt. Any thread may call; none blocks.
 */
#pragma once

#include "engine/salted/crew.h"

/* The adapter's acquire, cancel and release. `state` is the crew. */
void grant_acquire(void *state, ticket *t);
void grant_cancel(void *state, ticket *t);
void grant_release(void *state, ticket *t);

/* The member that a tenant's ticket would go to, and the member of a replica that is up. Both raise
 * its load, which the caller lowers again. */
KVS_MUST_USE kvs_status grant_member(crew *c, const ticket *t, member **out);
KVS_MUST_USE kvs_status grant_replica(crew *c, replica *r, member **out);
