/* The thread of one slot, which serves its requests one at a time, and the scrubbing of slots. */
#include <stdio.h>

#include "base/clock.h"
#include "engine/adapter.h"
#include "engine/llama/pool_state.h"

/* A proof's pin stores nothing, so its repeat can hit only if no tenant takes the slot between. */
enum { KEEP_FOR_PROOF_MS = 250, IDLE_WAIT_MS = 60000, SCRUB_POLL_MS = 100 };

bool seat_is_free(const seat *s) {
    return !s->request && !s->scrub_wanted;
}

static void track(seat *s, pin *visitor) {
    for (size_t i = 0; i < s->pin_count; i++)
        if (opaque_id_equal(pin_generation(s->pins[i]), pin_generation(visitor)))
            return;
    /* A pin without an org does not die with its caller. */
    if (s->pin_count == SEAT_MAX_PINS || !opaque_id_is_set(pin_org(visitor)))
        s->untracked = true;
    else
        s->pins[s->pin_count++] = pin_retain(visitor);
}

void seat_assign(seat *s, request *r) {
    r->phase = PREPARING;
    r->seat = s;
    s->request = r;
    s->last_turn = ++s->pool->turn;
    s->kept_until_ms = 0;
    if (!r->visit.is_proof)
        track(s, r->visit.pin);
    pthread_cond_signal(&s->wake);
}

static void announce_free(pool *p) {
    pthread_cond_broadcast(&p->seat_freed);
    pool_dispatch(p);
}

static void close_on_failure(pool *p, kvs_status status) {
    outcome failure;
    outcome_save(&failure, status);
    if (status != KVS_OK)
        pool_close(p, failure.message);
}

/* Returns the ticket to answer, or NULL if it was cancelled meanwhile. */
static ticket *decide(seat *s, request *r, kvs_status *status) {
    *status = pool_check(s->pool);
    if (*status == KVS_OK && pin_caller_erased(r->visit.pin))
        *status = FAIL(KVS_ERASED, "the caller was erased");
    LOCKED(&s->pool->mutex);
    ticket *t = r->ticket;
    if (!t)
        return NULL;
    outcome_save(&t->result, *status);
    if (*status != KVS_OK) {
        t->adapter_state = NULL;
        return TAKE(r->ticket);
    }
    r->phase = GRANTED;
    t->endpoint = s->pool->endpoint;
    t->prompt_tokens = r->visit.prompt.total;
    t->most_cached = r->visit.most_cached;
    (void)snprintf(t->members, sizeof t->members, "\"id_slot\":%zu,\"cache_prompt\":%s", s->slot.id,
                   r->visit.reuses ? "true" : "false");
    return t;
}

static void await_release(seat *s, const request *r) {
    LOCKED(&s->pool->mutex);
    while (r->phase != SETTLING)
        pthread_cond_wait(&s->wake, &s->pool->mutex);
}

static void vacate(seat *s) {
    LOCKED(&s->pool->mutex);
    if (s->request->visit.is_proof && s->pool->queue.count)
        s->kept_until_ms = clock_ms() + KEEP_FOR_PROOF_MS;
    pool_free_request(TAKE(s->request));
    announce_free(s->pool);
}

static void serve(seat *s, request *r) {
    pool *p = s->pool;
    if (!pin_caller_erased(r->visit.pin))
        close_on_failure(p, slot_prepare(&s->slot, &r->visit));
    kvs_status status;
    ticket *t = decide(s, r, &status);
    pool_answer(t);
    bool granted = t && status == KVS_OK;
    if (granted) {
        await_release(s, r);
        /* A reply that used foreign state is not worth keeping. */
        if (t->cached_tokens == TOKENS_UNKNOWN || t->cached_tokens <= t->most_cached)
            close_on_failure(p, slot_settle(&s->slot, &r->visit, t->end));
        t->tally = r->visit.tally;
    }
    vacate(s);
    if (granted)
        t->settled(t);
}

static void end_scrub(seat *s, copy_fate fate) {
    while (s->pin_count)
        pin_release(s->pins[--s->pin_count]);
    s->untracked = fate == COPY_UNREACHABLE; /* their bytes are still there */
    s->scrub_wanted = false;
    s->fate = fate;
    s->scrubs++;
}

static void scrub(seat *s) {
    bool overwritten = false;
    kvs_status status = slot_scrub(&s->slot, &overwritten);
    close_on_failure(s->pool, status);
    LOCKED(&s->pool->mutex);
    s->scrubbing = false;
    s->pool->has_scrubbed |= overwritten;
    if (status == KVS_OK) /* or else the restart ends it */
        end_scrub(s, overwritten ? COPY_OVERWRITTEN : COPY_UNREACHABLE);
    announce_free(s->pool);
}

/* False when the pool ends. *next is NULL if the work is a scrub. */
static bool await_work(seat *s, request **next) {
    pool *p = s->pool;
    LOCKED(&p->mutex);
    while (!s->request && !(s->scrub_wanted && p->open) && !p->ending) {
        if (!s->kept_until_ms) {
            pthread_cond_wait(&s->wake, &p->mutex);
        } else if (!thread_wait_until(&s->wake, &p->mutex, s->kept_until_ms)) {
            s->kept_until_ms = 0;
            pool_dispatch(p);
        }
    }
    *next = s->request;
    s->scrubbing = !s->request && !p->ending;
    return !p->ending;
}

void *seat_run(void *context) {
    seat *s = context;
    for (request *r; await_work(s, &r);) {
        if (r)
            serve(s, r);
        else
            scrub(s);
    }
    return NULL;
}

static bool wait_idle(pool *p, uint64_t deadline_ms) {
    for (const seat *s = p->seats; s < p->seats + p->seat_count; s++)
        while (s->request || s->scrubbing)
            if (!thread_wait_until(&p->seat_freed, &p->mutex, deadline_ms))
                return false;
    return true;
}

bool pool_wait_idle(pool *p, uint64_t deadline_ms) {
    LOCKED(&p->mutex);
    return wait_idle(p, deadline_ms);
}

static void note_restart(pool *p) {
    for (seat *s = p->seats; s < p->seats + p->seat_count; s++)
        end_scrub(s, COPY_ENGINE_RESTARTED);
    p->has_scrubbed = false;
    pthread_cond_broadcast(&p->seat_freed);
}

void pool_reset(pool *p) {
    LOCKED(&p->mutex);
    while (!wait_idle(p, clock_ms() + IDLE_WAIT_MS))
        continue;
    for (size_t i = 0; i < p->seat_count; i++)
        slot_reset(&p->seats[i].slot);
    note_restart(p);
}

static bool has_had_the_dead(const seat *s) {
    bool found = s->untracked;
    for (size_t i = 0; i < s->pin_count; i++)
        found |= !pin_alive(s->pins[i]);
    return found;
}

static bool serves_another(const seat *s) {
    const request *r = s->request;
    return r && r->phase == GRANTED && !pin_caller_erased(r->visit.pin);
}

/* What a scrub is still waiting for. */
typedef struct {
    bool ours;      /* a seat that no tenant is using */
    bool others;    /* a seat that serves another caller */
    bool neighbour; /* one of those, whose request runs in a destroyed generation */
} backlog;

static backlog survey(const pool *p, const uint64_t *awaited) {
    backlog left = {0};
    for (size_t i = 0; i < p->seat_count; i++) {
        const seat *s = &p->seats[i];
        if (s->scrubs >= awaited[i])
            continue;
        left.ours |= !serves_another(s);
        left.others |= serves_another(s);
        left.neighbour |= serves_another(s) && !pin_alive(s->request->visit.pin);
    }
    return left;
}

static backlog await_scrubs(pool *p, const uint64_t *awaited, uint64_t deadline_ms) {
    for (uint64_t patience_ms = clock_ms() + SCRUB_NEIGHBOUR_MS;;) {
        backlog left = survey(p, awaited);
        uint64_t now = clock_ms();
        if (now >= deadline_ms ||
            (!left.ours && (!left.others || (left.neighbour && now >= patience_ms))))
            return left;
        thread_wait_until(&p->seat_freed, &p->mutex, now + SCRUB_POLL_MS);
    }
}

/* A seat that is serving someone is scrubbed when that request ends, even after the deadline. */
copy_fate pool_scrub(pool *p, uint64_t deadline_ms) {
    uint64_t awaited[SLOTFILE_MAX_STREAMS] = {0};
    LOCKED(&p->mutex);
    for (size_t i = 0; i < p->seat_count; i++) {
        seat *s = &p->seats[i];
        if (has_had_the_dead(s)) {
            s->scrub_wanted = true;
            awaited[i] = s->scrubs + 1;
            pthread_cond_signal(&s->wake);
        }
    }
    backlog left = await_scrubs(p, awaited, deadline_ms);
    if (left.ours || (left.others && p->open && p->host->traits.saves != SAVES_BLOCKS))
        return COPY_UNREACHABLE;
    for (size_t i = 0; i < p->seat_count; i++)
        if (awaited[i] && p->seats[i].scrubs >= awaited[i] && p->seats[i].fate == COPY_UNREACHABLE)
            return COPY_UNREACHABLE;
    if (left.others)
        return COPY_IN_USE;
    /* If this process has had nothing overwritten, only an earlier one can have held the state. */
    return p->has_scrubbed ? COPY_OVERWRITTEN : COPY_ENGINE_RESTARTED;
}
