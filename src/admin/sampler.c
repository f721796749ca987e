#include "admin/sampler.h"

#include <stdlib.h>

#include "admin/history.h"
#include "base/clock.h"
#include "base/thread.h"
#include "gateway/totals.h"
#include "json/scan.h"

/* Several to a step, so that one which comes late moves little into the next. */
enum { READING_MS = 2000 };

struct sampler {
    gateway *gateway;
    store *store;
    uint64_t started_ms;
    pthread_t thread;
    latch stop;
    pthread_mutex_t mutex; /* held across a reading, so that they are noted in order */
    history spans[SPAN_COUNT];
};

static kvs_status read_tiers(store *blocks, history_point *out) {
    SCOPED(buf) text = {0};
    SCOPED(jdoc) doc = {0};
    store_describe(blocks, &text);
    TRY(buf_status(&text));
    TRY(jdoc_scan(&doc, buf_slice(&text)));
    JNODE_EACH(item, doc.root) {
        size_t at = out->tier_count++;
        out->tiers[at].used = jnode_u64_or(jnode_get(item, "used"), 0);
        out->tiers[at].hits = jnode_u64_or(jnode_get(item, "hits"), 0);
        out->tiers[at].misses = jnode_u64_or(jnode_get(item, "misses"), 0);
    }
    return KVS_OK;
}

static kvs_status take_reading(sampler *s) {
    LOCKED(&s->mutex);
    traffic_totals sum = gateway_totals(s->gateway);
    history_point reading = {clock_wall_ms(), sum.requests, sum.prompt_tokens, sum.cached_tokens};
    TRY(read_tiers(s->store, &reading));
    for (size_t i = 0; i < SPAN_COUNT; i++)
        history_note(&s->spans[i], &reading, clock_ms() - s->started_ms);
    return KVS_OK;
}

static void *run(void *context) {
    sampler *s = context;
    do {
        if (take_reading(s) != KVS_OK)
            continue; /* the next one makes up for it */
    } while (!latch_wait_for(&s->stop, READING_MS));
    return NULL;
}

kvs_status sampler_start(gateway *g, store *blocks, sampler **out) {
    sampler *s = calloc(1, sizeof *s);
    if (!s)
        return FAIL_NO_MEMORY();
    s->gateway = g;
    s->store = blocks;
    s->started_ms = clock_ms();
    s->stop = LATCH_INIT;
    pthread_mutex_init(&s->mutex, NULL);
    s->spans[SPAN_HOUR].step_ms = CALENDAR_DAY_MS / 24 / HISTORY_STEPS;
    s->spans[SPAN_DAY].step_ms = CALENDAR_DAY_MS / HISTORY_STEPS;
    kvs_status status = thread_start(&s->thread, "sampler", run, s);
    if (status == KVS_OK)
        *out = s;
    else
        free(s);
    return status;
}

void sampler_free(sampler *s) {
    if (!s)
        return;
    latch_open(&s->stop);
    pthread_join(s->thread, NULL);
    free(s);
}

kvs_status sampler_write(sampler *s, sampler_span which, buf *out) {
    TRY(take_reading(s));
    LOCKED(&s->mutex);
    history_write(&s->spans[which], out);
    return KVS_OK;
}
