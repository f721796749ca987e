/* Asks one tier for what a batch still lacks, with several calls under way where it is remote, and
 * gives up on a remote tier that is slower than the engine would be. One thread at a time. */
#pragma once

#include "store/stack.h"

typedef struct {
    lane *lane;
    lane_op op; /* LANE_FIND or LANE_GET */
    const store_batch *batch;
    size_t next; /* items passed so far */
    uint64_t began_ms;
    uint64_t asked, total;    /* bytes for a get, items for a find */
    size_t started, finished; /* calls */
    size_t awaited;           /* items in the calls between those two */
    lane_call *calls[LANE_REMOTE_READERS];
    bool insists; /* a find asks the server even while probing */
} pull;

/* False once the pin is dead or the deadline has passed. */
bool pull_is_wanted(const store_batch *batch);

pull pull_start(lane *l, lane_op op, const store_batch *batch);
/* The next answers, whose `slot` is their place in the batch. False at the end. */
bool pull_next(pull *p, stack_chunk *out);
void pull_cleanup(pull *p);
