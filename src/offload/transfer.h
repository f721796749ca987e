/* A client's lookup, get or put, carried out on the store. These block, and change nothing but the
 * transfer and its shuttle. */
#pragma once

#include "offload/message.h"
#include "offload/registry.h"
#include "offload/shuttle.h"

typedef struct {
    /* Set by the caller. For a get or put, the request's blocks must fit the shuttle. */
    store *store;
    const message *request;
    const shuttle *shuttle;
    uint64_t deadline_ms;
    uint64_t recompute_ms;            /* of all the request's blocks; see store_batch */
    store_tally tally;                /* added to */
    size_t unwiped;                   /* put: the request's bytes; lowered as their end is wiped */
    uint32_t sizes[KVSEAL_MAX_BATCH]; /* starts zeroed; set for each block that was done */

    /* The batch in progress. */
    store_item items[KVSEAL_MAX_BATCH];
    size_t indices[KVSEAL_MAX_BATCH]; /* of each item in the request */
} transfer;

/* These two try the public generations in order, then the loan's own. */
void transfer_lookup(transfer *t, const loan_terms *terms);
void transfer_get(transfer *t, const loan_terms *terms);

/* Only ever to the loan's own generation. */
void transfer_put(transfer *t, const loan_terms *terms);

/* Looks in the loan's own generation, if that has the first block, and says whether it has.
 * An `unlikely` guess is not worth a question to a bucket; see store_batch.probing. */
bool transfer_try_lookup(transfer *t, const loan_terms *terms, bool unlikely);
