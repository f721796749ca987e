#include "engine/salted/purge.h"

#include "base/clock.h"
#include "engine/adapter.h"
#include "engine/salted/canary.h"
#include "engine/salted/scrub.h"
#include "offload/listener.h"

enum { IDLE_POLL_MS = 20, FLUSH_RETRY_MS = 100, FLUSH_RETRIES_MS = 5000, FLUSH_MS = 30000 };

/* The replicas that a purge works on, each kept by its load from passing to another address. */
typedef struct {
    canary canaries[ENGINE_MAX_REPLICAS];
    size_t count;
    bool some_down;
} purging;

static void purging_cleanup(purging *run) {
    for (canary *c = run->canaries; c < run->canaries + run->count; c++) {
        c->member->load--;
        canary_cleanup(c);
    }
}

static void enlist(crew *c, purging *run) {
    for (member *m = c->members, *end = m + c->count; m < end; m++) {
        m->load++;
        if (replica_epoch(m->replica)) {
            run->canaries[run->count++].member = m;
        } else {
            m->load--;
            run->some_down |= !m->stop;
        }
    }
}

static uint64_t drain_ms(const crew *c) {
    return c->options->settings->timeouts.drain_ms;
}

static kvs_status await_idle(member *m) {
    for (uint64_t until_ms = clock_ms() + drain_ms(m->crew); m->load > 1;)
        if (clock_ms() >= until_ms || latch_wait_for(&m->crew->stop, IDLE_POLL_MS))
            return FAIL(KVS_BUSY, PURGE_STILL_BUSY);
    return KVS_OK;
}

/* SGLang refuses with 400 until it is idle, which is a moment after its last reply. */
static kvs_status request_flush(member *m) {
    for (uint64_t until_ms = clock_ms() + FLUSH_RETRIES_MS;;) {
        SCOPED(fetch_reply) reply = {0};
        TRY(site_post(&m->site, &m->stop, "/flush_cache", SLICE("{}"), FLUSH_MS, &reply));
        if (reply.status == 200)
            return KVS_OK;
        if (reply.status != 400)
            return FAIL(KVS_DENIED, "it answers /flush_cache with %d", reply.status);
        if (clock_ms() >= until_ms || latch_wait_for(&m->crew->stop, FLUSH_RETRY_MS))
            return FAIL(KVS_BUSY, "it refuses to flush, as it is busy with others' requests");
    }
}

/* The canary goes in once the replica is idle, so that nothing but the flush can evict it. */
static kvs_status flush_held(canary *c) {
    member *m = c->member;
    TRY(await_idle(m));
    TRY(canary_plant(c, m));
    TRY(request_flush(m));
    return canary_check_cold(c);
}

static kvs_status flush(canary *c) {
    member *m = c->member;
    crew_hold(m->crew, m);
    outcome result;
    outcome_save(&result, flush_held(c));
    /* A flush between the halves of a pair could hide a leak. */
    replica_doubt(m->replica);
    crew_resume(m->crew);
    TRY_IN(outcome_restore(&result), "%s", m->site.address);
    return KVS_OK;
}

/* One at a time, so that the others serve. A canary that survives is the failure to report. */
static kvs_status flush_all(purging *run) {
    outcome worst = {KVS_OK};
    for (size_t i = 0; i < run->count; i++) {
        kvs_status status = flush(&run->canaries[i]);
        if (status != KVS_OK && worst.status != KVS_TAMPERED)
            outcome_save(&worst, status);
    }
    return outcome_restore(&worst);
}

/* A canary's salt is unknown to the registry, so the connector treats it as it does an erased one.
 */
static kvs_status clear_all(crew *c, purging *run) {
    for (canary *each = run->canaries; each < run->canaries + run->count; each++)
        TRY_IN(canary_plant(each, each->member), "%s", each->member->site.address);
    TRY(scrub_pages(c, drain_ms(c)));
    for (canary *each = run->canaries; each < run->canaries + run->count; each++)
        TRY_IN(canary_check_cold(each), "%s", each->member->site.address);
    return KVS_OK;
}

static purge_reach reach_of(crew *c) {
    engine_kind kind = c->options->model->engine;
    /* A router would pass the flush and the canary to some of its processes only. */
    if (c->options->model->proof == PROOFS_SAMPLED)
        return PURGE_NOTHING;
    if (kind == ENGINE_SGLANG)
        return PURGE_FLUSHED;
    return kind == ENGINE_VLLM && c->offload && listeners_count(offload_registry(c->offload))
               ? PURGE_CLEARED
               : PURGE_NOTHING;
}

kvs_status purge_replicas(crew *c, purge_reach *out) {
    LOCKED(&c->purging);
    SCOPED(purging) run = {0};
    enlist(c, &run);
    *out = reach_of(c);
    for (size_t i = 0; i < run.count; i++)
        if (!canary_suits(run.canaries[i].member))
            *out = PURGE_NOTHING;
    if (*out == PURGE_NOTHING)
        return KVS_OK;
    TRY(*out == PURGE_FLUSHED ? flush_all(&run) : clear_all(c, &run));
    return run.some_down || !run.count ? FAIL(KVS_UNAVAILABLE, "a replica is down") : KVS_OK;
}
