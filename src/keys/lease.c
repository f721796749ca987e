/* The lease under which a node of a fleet uses keys. It is extended only after catching up. */
#include "keys/member.h"

#include <time.h>

#include "keys/root_outage.h"

uint64_t keyring_lease_clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static pin_fate judge_by_use_of_keys(const pin *p, const void *unused) {
    (void)unused;
    return p->leased ? PIN_GENERATION_DESTROYED : PIN_SPARED;
}

void lease_kill_pins(keyring *k) {
    pin_set_kill(&k->pins, judge_by_use_of_keys, NULL);
}

uint64_t lease_watch(member *m) {
    pin_set *pins = &m->keyring->pins;
    uint64_t now_ms = pins->lease_clock_ms(), until_ms = pins->lease_until_ms;
    if (now_ms < until_ms)
        return until_ms - now_ms;
    if (!m->lapsed)
        lease_kill_pins(m->keyring);
    m->lapsed = true;
    return 0;
}

static uint64_t erasures_heard(member *m) {
    LOCKED(&m->keyring->mutex);
    return m->erasures_heard;
}

/* An erasure revokes keys before it commits the tree, so a reload that begins now sees that. */
static kvs_status refresh_credentials(member *m) {
    keyring *k = m->keyring;
    while (k->pins.credentials_stale) {
        uint64_t heard = erasures_heard(m);
        if (m->hooks->refresh)
            TRY(m->hooks->refresh(m->hooks));
        LOCKED(&k->mutex);
        k->pins.credentials_stale = heard != m->erasures_heard;
    }
    return KVS_OK;
}

typedef enum { LEASE_KEPT, LEASE_REGAINED, LEASE_RAN_OUT } renewal;

static renewal extend_lease(member *m, uint64_t until_ms, bool may_regain) {
    keyring *k = m->keyring;
    LOCKED(&k->mutex);
    bool over = !lease_watch(m);
    if (until_ms <= k->pins.lease_until_ms || until_ms <= k->pins.lease_clock_ms())
        return LEASE_KEPT;
    if (over && !may_regain)
        return LEASE_RAN_OUT;
    if (over) {
        lease_kill_pins(k); /* public ones, made meanwhile */
        pthread_cond_signal(&k->wake);
    }
    m->lapsed = false;
    k->pins.lease_until_ms = until_ms;
    return over ? LEASE_REGAINED : LEASE_KEPT;
}

/* A node that was away may have missed an erasure which the database has since lost. The keeper
 * alone can tell, by no longer having the root. */
kvs_status keyring_follow(keyring *k, uint64_t until_ms, bool *regained) {
    member *m = k->member;
    renewal result = LEASE_KEPT;
    for (bool go = m; go; go = result == LEASE_RAN_OUT) {
        bool returning = until_ms && !pin_set_has_lease(&k->pins);
        if (returning && root_outage_lasts(k))
            return FAIL(KVS_UNAVAILABLE, "the root cannot be reached, so this node takes no lease");
        TRY(follow_now(m, returning ? FOLLOW_AND_CHECK : FOLLOW_CHANGES));
        TRY(refresh_credentials(m));
        result = extend_lease(m, until_ms, returning);
    }
    if (regained)
        *regained = result == LEASE_REGAINED;
    return KVS_OK;
}
