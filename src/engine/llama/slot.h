/* One slot of the engine: whose state it holds, and the steps before and after a request. Only one
 * thread works on a slot. All steps block. One that fails leaves the slot in an unknown state, so
 * the engine must be restarted; a failure of the store or of a restore is not reported. */
#pragma once

#include "engine/llama/prompt.h"
#include "engine/llama/stash.h"
#include "engine/llama/weights.h"

/* What the slots of one engine process share. */
typedef struct {
    control control;
    traits traits;
    weights weights;
    store *store;
    size_t min_batch; /* see stash_load */
} slot_host;

typedef struct {
    const slot_host *host;
    size_t id;
    tray tray;
    opaque_id generation;             /* whose state it holds; unset if nobody may reuse it */
    buf tokens;                       /* what that state is known to start with */
    uint64_t cells;                   /* how many tokens it has, or TOKENS_UNKNOWN */
    opaque_id org;                    /* the last that used it */
    size_t high_water;                /* the cells that may hold that org's rows, erased or not */
    uint64_t prepared_us, to_compute; /* of the request that it serves */
    uint64_t token_ns;                /* see stash */
} slot;

/* One request's stay in a slot. */
typedef struct {
    pin *pin;
    bool is_proof; /* its state is nobody's */
    stash_publics publics;
    prompt prompt;
    store_tally tally;
    bool reuses; /* the engine may keep what the slot holds */
    uint64_t most_cached;
} visit;

/* How many tokens of the visitor's prompt the slot holds for it. */
size_t slot_holds(const slot *s, const visit *v);

/* Leaves in the slot the longest prefix that the visitor may reuse, and nothing else. */
KVS_MUST_USE kvs_status slot_prepare(slot *s, visit *v);

/* Waits until the engine has done with the request, and saves its state. */
KVS_MUST_USE kvs_status slot_settle(slot *s, visit *v, call_end end);

/* Empties the slot and, where the format allows, overwrites every cell with zeros. */
KVS_MUST_USE kvs_status slot_scrub(slot *s, bool *overwritten);

/* For when the process has ended. */
void slot_reset(slot *s);
