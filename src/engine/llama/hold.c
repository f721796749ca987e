/* Keeps the pool's queue waiting across a restart of the engine. */
#include <stdio.h>

#include "engine/llama/pool_state.h"
#include "engine/replica.h"

void pool_hold(pool *p) {
    LOCKED(&p->mutex);
    p->hold = p->open ? HOLD_ALL : HOLD_NONE;
}

static bool is_in_phase(fair_entry *entry, void *phase) {
    return request_of(entry)->phase == *(request_phase *)phase;
}

bool pool_suspend(pool *p) {
    LOCKED(&p->mutex);
    if (!p->open || fair_next(&p->queue, is_in_phase, &(request_phase){READING}))
        return false;
    for (const seat *s = p->seats; s < p->seats + p->seat_count; s++)
        if (!seat_is_free(s))
            return false;
    p->open = false;
    (void)snprintf(p->cause, sizeof p->cause, "llama-server is restarting");
    /* The next process may load another file, and make other tokens of them. */
    for (fair_entry *read; (read = fair_next(&p->queue, is_in_phase, &(request_phase){READY}));) {
        request *r = request_of(read);
        prompt_wipe(&r->visit.prompt.tokens);
        r->visit.prompt = (prompt){0};
        r->phase = UNREAD;
    }
    return true;
}

static void relax(pool *p, pool_holding to) {
    p->hold = to;
    pthread_cond_broadcast(&p->unread);
    pool_dispatch(p);
}

void pool_admit_proofs(pool *p) {
    LOCKED(&p->mutex);
    if (p->hold == HOLD_ALL)
        relax(p, HOLD_TENANTS);
}

static bool is_barred(fair_entry *entry, void *context) {
    (void)context;
    const ticket *t = request_of(entry)->ticket;
    return !t->prove && !replica_is_open(t->replica, t->route);
}

/* The hold ends only once no request is left that has yet to pass its gate. */
static bool refuse_one_or_resume(pool *p, ticket **refused) {
    LOCKED(&p->mutex);
    fair_entry *barred = fair_next(&p->queue, is_barred, NULL);
    if (!barred) {
        relax(p, HOLD_NONE);
        return false;
    }
    request *r = request_of(barred);
    kvs_status status = replica_admits(r->ticket->replica, r->ticket->route);
    *refused = status == KVS_OK ? NULL : pool_refuse(r, status);
    return true;
}

void pool_resume(pool *p) {
    for (ticket *refused; refuse_one_or_resume(p, &refused);)
        pool_answer(refused);
}

kvs_status pool_check_queue(pool *p) {
    LOCKED(&p->mutex);
    return p->open || p->hold ? KVS_OK : FAIL(KVS_UNAVAILABLE, "%s", p->cause);
}
