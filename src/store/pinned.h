/* Preambles and promoted prefixes. They are sealed like any other, but lie in memory beside the
 * tiers, where nothing evicts them and no tenant's use leaves a trace. The store sends every batch
 * with a public pin here. Any thread may call. */
#pragma once

#include "store/store.h"

typedef struct pinned pinned;

/* `label_key` and `log` must outlive it. */
KVS_MUST_USE kvs_status pinned_new(const secret_key *label_key, audit_log *log, pinned **out);
void pinned_free(pinned *all);
DEFINE_OWNED(pinned, pinned_free)

pinned *store_pinned(store *s);

/* Sealed bytes, for all generations together and for those of one org. */
typedef struct {
    uint64_t in_all, per_org;
    bool promoted; /* promoted blocks and preambles are counted apart */
} pinned_limits;

/* Lets the generation of `p` take blocks, up to the limits, until pinned_close. */
KVS_MUST_USE kvs_status pinned_open(pinned *all, const pin *p, pinned_limits limits);

/* The same for a generation that may have been open before. KVS_BUSY if the last block that it was
 * given would still not fit. Each success needs a pinned_close. */
KVS_MUST_USE kvs_status pinned_extend(pinned *all, const pin *p, pinned_limits limits);

typedef struct {
    uint64_t blocks, bytes;
    bool overflowed; /* a block was refused for a limit */
    bool damaged;    /* a block failed authentication, and is gone */
} pinned_state;

/* From here on nothing can add to the generation, or change it. */
void pinned_close(pinned *all, const pin *p);
pinned_state pinned_state_of(pinned *all, const pin *p);
/* Frees its blocks. Harmless if it was never opened. */
void pinned_forget(pinned *all, const pin *p);

/* As store_lookup, store_get and store_put, for a public pin. */
void pinned_lookup(pinned *all, store_batch *batch);
void pinned_get(pinned *all, store_batch *batch);
void pinned_put(pinned *all, store_batch *batch);
