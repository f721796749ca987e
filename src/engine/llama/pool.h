/* Hands the engine's slots to tickets: admission, a fair bounded queue, and a thread for each slot.
 * Any thread may call. The functions on tickets have the contracts of engine.h. */
#pragma once

#include "engine/llama/slot.h"

typedef struct pool pool;

typedef struct {
    size_t waiting;   /* requests beyond those that have a slot */
    uint64_t wait_ms; /* for each of them */
} pool_limits;

/* The pool starts closed. `host` and `endpoint` must outlive it; `host` may change only from
 * pool_reset to pool_open. */
KVS_MUST_USE kvs_status pool_new(const slot_host *host, const http_endpoint *endpoint, size_t slots,
                                 pool_limits limits, pool **out);
/* It must be closed and idle. */
void pool_free(pool *p);

/* Only while the pool is closed and idle. */
tray *pool_tray(pool *p, size_t slot_id);

void pool_open(pool *p);
/* Refuses the waiting tickets and all later ones. The first cause since pool_open is kept. */
void pool_close(pool *p, const char *cause);
/* KVS_UNAVAILABLE with the cause if it is closed, which it does itself when a slot fails. */
KVS_MUST_USE kvs_status pool_check(pool *p);
/* As pool_check, and gives these of the process that serves. */
KVS_MUST_USE kvs_status pool_traits(pool *p, saving *saves, size_t *context);
/* Whether all slots had finished their work by then. */
bool pool_wait_idle(pool *p, uint64_t deadline_ms);
/* Waits until the closed pool is idle, and notes that the process has ended. */
void pool_reset(pool *p);

/* The steps of a restart that keeps the queue, in order. pool_close ends it at any point. */
/* Requests are queued, whatever their gate says, and none is read or seated. */
void pool_hold(pool *p);
/* If nothing uses the engine any more, makes the pool ready for pool_reset and pool_open. */
bool pool_suspend(pool *p);
void pool_admit_proofs(pool *p);
/* Refuses the requests whose route is closed, and serves the rest. */
void pool_resume(pool *p);
/* As pool_check, but a pool that is held counts as open. */
KVS_MUST_USE kvs_status pool_check_queue(pool *p);

void pool_acquire(pool *p, ticket *t);
void pool_cancel(pool *p, ticket *t);
void pool_release(pool *p, ticket *t);
copy_fate pool_scrub(pool *p, uint64_t deadline_ms);
void pool_describe(pool *p, buf *out);
