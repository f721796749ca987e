/* What pool.c (the queue) shares with hold.c, overdue.c, reader.c and seat.c. One mutex guards it
 * all. */
#pragma once

#include "base/thread.h"
#include "engine/llama/fair.h"
#include "engine/llama/pool.h"

enum { POOL_READERS = 2, SEAT_MAX_PINS = 64 };

/* In the order in which a request passes through them. */
typedef enum { UNREAD, READING, READY, PREPARING, GRANTED, SETTLING } request_phase;

typedef struct {
    fair_entry entry; /* queued until PREPARING */
    ticket *ticket;   /* NULL if it was cancelled while PREPARING */
    request_phase phase;
    atomic_bool refused; /* while READING, which borrows the ticket's body; its reader answers */
    uint64_t turn;       /* of the pool, when it arrived; from SETTLING on, when it was released */
    uint64_t due_ms;     /* when it has been queued for too long */
    struct seat *seat;
    visit visit;
} request;

/* A slot with its thread. Others may read `slot` only while the seat is free. */
typedef struct seat {
    pool *pool;
    slot slot;
    pthread_t thread;
    pthread_cond_t wake;
    request *request;
    uint64_t last_turn;
    uint64_t kept_until_ms; /* for the second half of a proof */

    /* The generations that have used it since all its cells were overwritten. */
    pin *pins[SEAT_MAX_PINS];
    size_t pin_count;
    bool untracked; /* there are others too */
    bool scrub_wanted, scrubbing;
    uint64_t scrubs; /* how often that ended, and how the last did */
    copy_fate fate;
} seat;

typedef enum { HOLD_NONE, HOLD_TENANTS, HOLD_ALL } pool_holding;

struct pool {
    const slot_host *host;
    const http_endpoint *endpoint;
    pool_limits limits;
    size_t seat_count, seats_started, readers_started;
    pthread_t readers[POOL_READERS], timekeeper;
    bool keeps_time;
    pthread_mutex_t mutex;
    pthread_cond_t unread, seat_freed, ended;
    bool open, ending;
    pool_holding hold; /* who is kept waiting */
    bool has_scrubbed; /* in this process of the engine */
    char cause[STATUS_MESSAGE_MAX];
    uint64_t turn;
    fair_group queue;
    seat seats[];
};

static inline request *request_of(fair_entry *entry) {
    return entry ? CONTAINER_OF(entry, request, entry) : NULL;
}

/* Without the mutex. `t` may be NULL. */
static inline void pool_answer(ticket *t) {
    if (t)
        t->answered(t);
}

/* With the mutex held: whether a hold keeps the request from being read or seated. */
static inline bool pool_holds_back(const pool *p, const request *r) {
    return p->hold == HOLD_ALL || (p->hold == HOLD_TENANTS && !r->visit.is_proof);
}

/* With the mutex held: gives free seats to the requests whose turn it is. */
void pool_dispatch(pool *p);
/* With the mutex held: refuses a request that has not been granted, with the thread's message.
 * Returns the ticket if it falls to the caller to answer it, once the mutex is released. */
ticket *pool_refuse(request *r, kvs_status status);
void pool_free_request(request *r);

void *overdue_run(void *pool_to_watch);
void *reader_run(void *pool_to_serve);
void *seat_run(void *context);
/* These need the mutex held. */
bool seat_is_free(const seat *s);
void seat_assign(seat *s, request *r);
