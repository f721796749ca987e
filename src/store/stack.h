/* The inside of a store, shared by store.c (life cycle and log records), read.c and write.c. */
#pragma once

#include "base/thread.h"
#include "store/lane.h"
#include "store/store.h"

/* A call to a tier ends with the block that takes it past this, so that the cipher can work on one
 * part of a batch while a tier works on the next. */
enum { STACK_CHUNK_BYTES = 2 << 20, STACK_DRAIN_MS = 10000 };

typedef struct {
    lane lane;
    store *store;
    uint64_t logged[LANE_COUNTERS];
    atomic_uint alerts; /* raised or held back in this period */
} stack_level;

/* Lives in the slab. One that is replaced stays, as a tier may be reading it. */
typedef struct stack_key {
    secret_key key;
    struct stack_key *former;
} stack_key;

struct store {
    pthread_mutex_t mutex; /* for alerts from a tier, which may outlive the store */
    audit_log *log;
    uint64_t drain_ms;
    stack_key *_Atomic label;
    atomic_bool in_fleet; /* other nodes write to its remote tiers */
    struct pinned *pinned;
    pthread_t reporter;
    bool reporting;
    latch closing;
    size_t count;
    stack_level levels[STORE_MAX_TIERS];
};

/* Room for one call's items. */
typedef struct {
    tier_item items[TIER_BATCH];
    size_t count, bytes;
} stack_chunk;

static inline bool stack_chunk_full(const stack_chunk *chunk) {
    return chunk->count == TIER_BATCH || chunk->bytes >= STACK_CHUNK_BYTES;
}

static inline void stack_chunk_release(stack_chunk *chunk) {
    for (size_t i = 0; i < chunk->count; i++)
        blob_release(chunk->items[i].value);
    chunk->count = chunk->bytes = 0;
}

/* Takes a new key for labels, if it is new. One thread at a time. */
KVS_MUST_USE kvs_status stack_relabel(store *s, const secret_key *key);

void read_sizes(store *s, store_batch *batch);
void read_blocks(store *s, store_batch *batch);
/* Marks the batch as used, tail first, so that a chain's head is the last of it to be evicted. */
void read_refresh(store *s, const store_batch *batch, bool reused);

void write_blocks(store *s, store_batch *batch);
/* Copies a block to that tier unless it is there already. Never waits. */
void write_move(lane *to, lane_op op, const tier_item *item);
