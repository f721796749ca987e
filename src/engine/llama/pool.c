#include "engine/llama/pool.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/llama/pool_state.h"
#include "engine/replica.h"
#include "json/write.h"

void pool_free_request(request *r) {
    pin_release(r->visit.pin);
    for (size_t i = 0; i < r->visit.publics.count; i++)
        pin_release(r->visit.publics.pins[i]);
    prompt_wipe(&r->visit.prompt.tokens);
    free(r);
}

ticket *pool_refuse(request *r, kvs_status status) {
    ticket *t = r->ticket;
    outcome_save(&t->result, status);
    t->adapter_state = NULL;
    if (r->phase == PREPARING)
        return TAKE(r->ticket);
    fair_remove(&r->entry, false);
    if (r->phase == READING) {
        r->refused = true;
        return NULL;
    }
    pool_free_request(r);
    return t;
}

static bool same_generation(const request *a, const request *b) {
    return opaque_id_equal(pin_generation(a->visit.pin), pin_generation(b->visit.pin));
}

/* A request waits for its generation's earlier replies to be saved, so that a repeat is warm. */
static bool awaits_save(const pool *p, const request *r) {
    for (size_t i = 0; i < p->seat_count; i++) {
        const request *other = p->seats[i].request;
        if (other && other->phase == SETTLING && other->turn < r->turn &&
            other->ticket->end == CALL_COMPLETE && same_generation(other, r))
            return true;
    }
    return false;
}

/* The seat that holds the most of the prompt, if that is half of what it holds or half the prompt;
 * else the one that has been unused longest. */
static seat *choose_seat(pool *p, const request *r) {
    seat *best = NULL;
    size_t most = 0;
    for (seat *s = p->seats; s < p->seats + p->seat_count; s++) {
        if (!seat_is_free(s) || (s->kept_until_ms && !r->visit.is_proof))
            continue;
        size_t held = slot_holds(&s->slot, &r->visit), twice = 2 * held * TOKEN_BYTES;
        if (twice < s->slot.tokens.len && twice < r->visit.prompt.tokens.len)
            held = 0;
        if (!best || held > most || (held == most && s->last_turn < best->last_turn)) {
            best = s;
            most = held;
        }
    }
    return best;
}

static bool can_be_seated(fair_entry *entry, void *context) {
    request *r = request_of(entry);
    return r->phase == READY && !pool_holds_back(context, r) && !awaits_save(context, r) &&
           choose_seat(context, r);
}

static bool is_waiting_proof(fair_entry *entry, void *context) {
    return request_of(entry)->visit.is_proof && can_be_seated(entry, context);
}

static size_t count_seats(const pool *p, bool (*test)(const seat *)) {
    size_t count = 0;
    for (size_t i = 0; i < p->seat_count; i++)
        count += test(&p->seats[i]);
    return count;
}

void pool_dispatch(pool *p) {
    while (p->open && count_seats(p, seat_is_free)) {
        fair_entry *next = fair_next(&p->queue, is_waiting_proof, p);
        request *r = request_of(next ? next : fair_next(&p->queue, can_be_seated, p));
        if (!r)
            return;
        fair_remove(&r->entry, true);
        seat_assign(choose_seat(p, r), r);
    }
}

static kvs_status check_open(const pool *p) {
    return p->open ? KVS_OK : FAIL(KVS_UNAVAILABLE, "%s", p->cause);
}

static bool is_serving(const seat *s) {
    return s->request && s->request->phase != SETTLING;
}

static kvs_status enqueue(pool *p, ticket *t, request *r, ticket **refused) {
    LOCKED(&p->mutex);
    /* A held request meets its gate in pool_resume. */
    if (!p->hold && !t->prove)
        TRY(replica_admits(t->replica, t->route));
    if (!p->hold)
        TRY(check_open(p));
    TRY(fair_push(&p->queue, pin_org(t->pin), pin_user(t->pin), &r->entry));
    t->adapter_state = r;
    r->turn = ++p->turn;
    r->due_ms = clock_ms() + p->limits.wait_ms;
    pthread_cond_signal(&p->unread);
    if (!r->visit.is_proof &&
        p->queue.count + count_seats(p, is_serving) > p->limits.waiting + p->seat_count)
        *refused = pool_refuse(request_of(fair_excess(&r->entry)),
                               FAIL(KVS_BUSY,
                                    "all %zu slots are busy and the queue of %zu is full; try "
                                    "again shortly",
                                    p->seat_count, p->limits.waiting));
    return KVS_OK;
}

/* It holds its pins itself, as a cancelled ticket may be gone before it is. */
static request *request_new(ticket *t) {
    request *r = calloc(1, sizeof *r);
    if (!r)
        return NULL;
    *r = (request){.ticket = t, .visit = {pin_retain(t->pin), t->prove != NULL}};
    for (stash_publics *to = &r->visit.publics; to->count < t->public_count; to->count++)
        to->pins[to->count] = pin_retain(t->public_pins[to->count]);
    return r;
}

void pool_acquire(pool *p, ticket *t) {
    ticket *refused = NULL;
    request *r = request_new(t);
    kvs_status status = r ? enqueue(p, t, r, &refused) : FAIL_NO_MEMORY();
    if (status != KVS_OK) {
        outcome_save(&t->result, status);
        refused = t;
        if (r)
            pool_free_request(r);
    }
    pool_answer(refused);
}

static ticket *withdraw(pool *p, const ticket *t) {
    LOCKED(&p->mutex);
    request *r = t->adapter_state;
    return r && r->phase < GRANTED
               ? pool_refuse(r, FAIL(KVS_CANCELLED, "the request was cancelled"))
               : NULL;
}

void pool_cancel(pool *p, ticket *t) {
    pool_answer(withdraw(p, t));
}

void pool_release(pool *p, ticket *t) {
    LOCKED(&p->mutex);
    request *r = TAKE(t->adapter_state);
    r->phase = SETTLING;
    r->turn = ++p->turn;
    pthread_cond_signal(&r->seat->wake);
}

void pool_open(pool *p) {
    LOCKED(&p->mutex);
    p->open = true;
}

static bool close_one(pool *p, const char *cause, ticket **refused) {
    LOCKED(&p->mutex);
    if (p->open || p->hold)
        (void)snprintf(p->cause, sizeof p->cause, "%s", cause);
    p->hold = HOLD_NONE;
    p->open = false;
    request *r = request_of(fair_next(&p->queue, NULL, NULL));
    *refused = r ? pool_refuse(r, check_open(p)) : NULL;
    return r != NULL;
}

void pool_close(pool *p, const char *cause) {
    for (ticket *refused; close_one(p, cause, &refused);)
        pool_answer(refused);
}

kvs_status pool_check(pool *p) {
    LOCKED(&p->mutex);
    return check_open(p);
}

kvs_status pool_traits(pool *p, saving *saves, size_t *context) {
    LOCKED(&p->mutex);
    TRY(check_open(p));
    *saves = p->host->traits.saves;
    *context = p->host->traits.context;
    return KVS_OK;
}

tray *pool_tray(pool *p, size_t slot_id) {
    return &p->seats[slot_id].slot.tray;
}

void pool_describe(pool *p, buf *out) {
    static const char *const saves[] = {
        [SAVES_NOTHING] = "nothing", [SAVES_SNAPSHOTS] = "snapshots", [SAVES_BLOCKS] = "blocks"};
    LOCKED(&p->mutex);
    jwrite_u64(out, "slots", p->seat_count);
    jwrite_u64(out, "busy", p->seat_count - count_seats(p, seat_is_free));
    jwrite_u64(out, "waiting", p->queue.count);
    if (p->open) {
        jwrite_u64(out, "context", p->host->traits.context);
        jwrite_text(out, "saves", saves[p->host->traits.saves]);
    }
}

DEFINE_OWNED(pool, pool_free)

kvs_status pool_new(const slot_host *host, const http_endpoint *endpoint, size_t slots,
                    pool_limits limits, pool **out) {
    OWNED(pool) p = calloc(1, sizeof *p + slots * sizeof *p->seats);
    if (!p)
        return FAIL_NO_MEMORY();
    *p = (pool){.host = host,
                .endpoint = endpoint,
                .limits = limits,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .unread = PTHREAD_COND_INITIALIZER,
                .seat_freed = PTHREAD_COND_INITIALIZER,
                .ended = PTHREAD_COND_INITIALIZER,
                .cause = "llama-server is starting"};
    fair_init(&p->queue);
    while (p->seat_count < slots) {
        seat *s = &p->seats[p->seat_count];
        *s = (seat){.pool = p, .slot = {host, p->seat_count++}, .wake = PTHREAD_COND_INITIALIZER};
        TRY(tray_open(&s->slot.tray));
    }
    for (seat *s = p->seats; s < p->seats + slots; s++, p->seats_started++)
        TRY(thread_start(&s->thread, "llama-slot", seat_run, s));
    for (; p->readers_started < POOL_READERS; p->readers_started++)
        TRY(thread_start(&p->readers[p->readers_started], "llama-prompt", reader_run, p));
    TRY(thread_start(&p->timekeeper, "llama-overdue", overdue_run, p));
    p->keeps_time = true;
    *out = TAKE(p);
    return KVS_OK;
}

static void end_threads(pool *p) {
    LOCKED(&p->mutex);
    p->ending = true;
    pthread_cond_broadcast(&p->unread);
    pthread_cond_signal(&p->ended);
    for (size_t i = 0; i < p->seat_count; i++)
        pthread_cond_signal(&p->seats[i].wake);
}

void pool_free(pool *p) {
    if (!p)
        return;
    end_threads(p);
    if (p->keeps_time)
        pthread_join(p->timekeeper, NULL);
    for (size_t i = 0; i < p->readers_started; i++)
        pthread_join(p->readers[i], NULL);
    for (size_t i = 0; i < p->seats_started; i++)
        pthread_join(p->seats[i].thread, NULL);
    for (size_t i = 0; i < p->seat_count; i++)
        tray_cleanup(&p->seats[i].slot.tray);
    free(p);
}
