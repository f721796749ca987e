/* The key tree's part of an erasure. Any thread may call. */
#pragma once

#include "keys/keyring.h"
#include "keys/root.h"

/* What an erasure is about to destroy of one scope. */
typedef struct {
    /* Sessions are on record only under `reuse: session`, so any session counts as found while a
     * generation is around it. */
    bool found;
    size_t known_depth; /* how many of its org, project and user the tree holds */
    /* The generations around the scope by level, and at its own level its slot. */
    opaque_id slot_ids[SCOPE_LEVELS];
    uint64_t generations;                                 /* inside it */
    opaque_id user_id, user_pseudonym, session_pseudonym; /* unset where they do not apply */
} destroy_plan;

typedef struct {
    caller who; /* with no names below `level` */
    scope_level level;
    /* For a user whose API keys stay: its id and name go into a slot with a new secret, or what it
     * caches from now on could not be erased by name. */
    bool renew;
    destroy_plan plan;
} destroy_target;

/* Fills in the plan from memory, and changes nothing. KVS_UNAVAILABLE if the tree is lost. */
KVS_MUST_USE kvs_status destroy_survey(keyring *k, destroy_target *target);

/* Makes the plans durable, so that destroy_resume can carry them out after a crash. It runs under
 * the writer's lock and must not call the keyring. A failure leaves the tree unchanged. */
typedef kvs_status destroy_record(void *context);

/* Surveys the targets and calls `record`. Then destroys each with all inside it and the generations
 * around it, and kills their pins and those of callers inside it. Blocks; on return the old root is
 * gone. If that fails after `record`, the scopes are out of use and the keyring keeps trying. */
KVS_MUST_USE kvs_status destroy_scopes(keyring *k, destroy_target *targets, size_t count,
                                       destroy_record *record, void *context);

/* Destroys those slots that still exist, kills their pins and replaces the root. `renew` is as
 * above. It visits every slot. KVS_UNAVAILABLE if the tree is lost. */
KVS_MUST_USE kvs_status destroy_resume(keyring *k, const opaque_id *slot_ids, size_t count,
                                       bool renew);

/* After following another node's erasure of a session, which may have had no slot: marks the pins
 * of its running requests as an erased caller's. Touches memory only. */
void destroy_cancel(keyring *k, const opaque_id *user_pseudonym,
                    const opaque_id *session_pseudonym);

/* Succeeds once all that was destroyed in memory is destroyed for good. Blocks. */
KVS_MUST_USE kvs_status destroy_settle(keyring *k);

/* Where the root lives, for its `location` and `assurance`. */
const root_provider *destroy_root(const keyring *k);
