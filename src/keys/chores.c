/* The keyring's own thread: it commits what requests made, sweeps, and retries what failed. */
#include "keys/keyring_state.h"

#include <sys/param.h>

#include "base/clock.h"
#include "keys/member.h"

enum { RETRY_MS = 1000, SWEEP_MIN_MS = 100, SWEEP_MAX_MS = 60000 };

static uint64_t period_within(uint64_t lifetime_ms) {
    return lifetime_ms ? MIN(lifetime_ms / SWEEPS_PER_LIFETIME, SWEEP_MAX_MS) : SWEEP_MAX_MS;
}

static uint64_t next_sweep_ms(const keyring *k) {
    const keyring_options *o = &k->options;
    uint64_t period =
        o->rules ? period_within(o->rules->shortest_ms)
                 : MIN(period_within(o->cache.retention_ms), period_within(o->cache.max_age_ms));
    return clock_ms() + MAX(period, SWEEP_MIN_MS);
}

/* Collecting what an erasure orphaned would hold up the writes of its certificate. */
enum { ORPHAN_WAIT_MS = 200 };

typedef enum { CHORE_COMMIT, CHORE_SWEEP, CHORE_STOP } chore;

static chore await_chore(keyring *k, uint64_t *sweep_ms) {
    LOCKED(&k->mutex);
    uint64_t retry_ms = clock_ms() + RETRY_MS;
    while (!k->stopping) {
        uint64_t now = clock_ms(), latest = next_sweep_ms(k);
        if (k->has_orphans)
            latest = MIN(latest, now + ORPHAN_WAIT_MS);
        *sweep_ms = MIN(*sweep_ms, latest);
        uint64_t lease_ms = k->member ? lease_watch(k->member) : 0;
        if (k->lost) {
            pthread_cond_wait(&k->wake, &k->mutex);
        } else if (k->problem.status != KVS_OK) {
            if (!thread_wait_until(&k->wake, &k->mutex, retry_ms))
                return CHORE_COMMIT;
        } else if (k->policy_unswept || now >= *sweep_ms) {
            k->has_orphans = false;
            *sweep_ms = UINT64_MAX;
            return CHORE_SWEEP;
        } else if (k->slots.dirty_count) {
            return CHORE_COMMIT;
        } else if (k->member && k->member->unfinished) {
            k->member->unfinished = false;
            return CHORE_COMMIT;
        } else {
            thread_wait_until(&k->wake, &k->mutex,
                              lease_ms ? MIN(*sweep_ms, now + lease_ms) : *sweep_ms);
        }
    }
    return CHORE_STOP;
}

static kvs_status commit_now(keyring *k) {
    WRITING(k);
    return keyring_commit(k);
}

/* For a failure that no caller waits for: keyring_commit has raised the alert. */
static void already_reported(kvs_status status) {
    (void)status;
}

static void *run_chores(void *context) {
    keyring *k = context;
    uint64_t sweep_ms = UINT64_MAX;
    for (chore next; (next = await_chore(k, &sweep_ms)) != CHORE_STOP;)
        already_reported(next == CHORE_SWEEP ? keyring_sweep(k) : commit_now(k));
    return NULL;
}

kvs_status chores_start(keyring *k) {
    TRY(thread_start(&k->thread, "keys", run_chores, k));
    k->started = true;
    return KVS_OK;
}

static void request_stop(keyring *k) {
    LOCKED(&k->mutex);
    k->stopping = true;
    pthread_cond_signal(&k->wake);
}

void chores_stop(keyring *k) {
    if (!k->started)
        return;
    request_stop(k);
    pthread_join(k->thread, NULL);
    already_reported(sweep_run(k, SWEEP_CLOSE));
}
