/* What each kind of engine implements. The contracts are those of engine.h. */
#pragma once

#include "engine/replica.h"

/* How long a scrub waits for a neighbour's request that runs in a destroyed generation. */
enum { SCRUB_NEIGHBOUR_MS = 3000 };

#define PURGE_STILL_BUSY                                                                           \
    "requests were still running after timeouts.drain; raise that, or try again"

typedef struct {
    /* Sets *state even if it fails half-way; `stop` is then called. */
    kvs_status (*start)(engine *e, const engine_options *options, void **state);
    void (*stop)(void *state);
    bool (*offers)(const void *state, engine_route route);
    /* Refuses with replica_admits' status, unless the ticket is a proof. */
    void (*acquire)(void *state, ticket *t);
    void (*cancel)(void *state, ticket *t);
    void (*release)(void *state, ticket *t);
    copy_fate (*scrub)(void *state, uint64_t deadline_ms);
    /* Appends further JSON members for status. */
    void (*describe)(void *state, buf *out);
    /* Optional. Why a route is not offered, or NULL. */
    const char *(*why_not)(const void *state, engine_route route);
    /* Optional. See replica_read_counters. */
    kvs_status (*read_counters)(void *state, replica *r, cache_counters *out);
    /* Its result is NULL if the engine shares them. */
    const char *(*why_no_preambles)(void *state);
    kvs_status (*render)(void *state, slice messages, engine_rendering *out);
    kvs_status (*purge)(void *state, purge_reach *out);
} engine_adapter;

extern const engine_adapter llama_adapter, salted_adapter;
