#include "store/store.h"

#include "base/clock.h"
#include "crypto/secret.h"
#include "store/pinned.h"
#include "store/stack.h"
#include "json/write.h"

enum { REPORT_PERIOD_MS = 10000, ALERTS_PER_PERIOD = 8 };

static stack_level *level_of(tier_host *host) {
    return CONTAINER_OF(host, stack_level, lane.host);
}

static void on_damage(tier_host *host, const char *what) {
    stack_level *level = level_of(host);
    level->lane.counters[LANE_DAMAGED]++;
    LOCKED(&level->store->mutex);
    if (level->alerts++ < ALERTS_PER_PERIOD && level->store->log)
        audit_alert(level->store->log, "block-tampered",
                    "damage in the %s tier (%s); what it touched will be recomputed. Check the "
                    "hardware, and who can write to the tier",
                    lane_type_name(&level->lane), what);
}

static void on_eviction(tier_host *host, const tier_item *item) {
    stack_level *level = level_of(host);
    store *s = level->store;
    level->lane.counters[LANE_EVICTIONS]++;
    /* Only to a tier with a writer of its own: another memory tier has evicted it on purpose. */
    for (stack_level *below = level + 1; item->value && below < s->levels + s->count; below++)
        if (lane_waits(&below->lane, LANE_DEMOTE))
            write_move(&below->lane, LANE_DEMOTE, item);
}

/* One record for all that happened in a tier since its last. If the log is down, it adds up. */
static void report(stack_level *level) {
    store *s = level->store;
    unsigned alerts = atomic_exchange(&level->alerts, 0);
    if (alerts > ALERTS_PER_PERIOD)
        audit_alert(s->log, "block-tampered", "%u more cases of damage in the %s tier",
                    alerts - ALERTS_PER_PERIOD, lane_type_name(&level->lane));
    uint64_t now[LANE_COUNTERS];
    SCOPED(buf) details = {0};
    jwrite_u64(&details, "tier", (uint64_t)(level - s->levels));
    jwrite_text(&details, "type", lane_type_name(&level->lane));
    for (size_t i = 0; i < LANE_COUNTERS; i++) {
        now[i] = level->lane.counters[i];
        jwrite_u64(&details, lane_counter_names[i], now[i] - level->logged[i]);
    }
    if (memcmp(now, level->logged, sizeof now) != 0 && buf_status(&details) == KVS_OK &&
        audit_append(s->log, &(audit_record){"tier", .details = buf_slice(&details)}) == KVS_OK)
        memcpy(level->logged, now, sizeof now);
}

static void *keep_reporting(void *context) {
    store *s = context;
    while (!latch_wait_for(&s->closing, REPORT_PERIOD_MS))
        for (size_t at = 0; at < s->count; at++)
            report(&s->levels[at]);
    return NULL;
}

kvs_status stack_relabel(store *s, const secret_key *key) {
    stack_key *former = s->label;
    if (former && slice_equal(SLICE_OF(former->key), SLICE_OF(*key)))
        return KVS_OK;
    stack_key *next = secret_alloc(sizeof *next);
    if (!next)
        return FAIL_NO_MEMORY();
    *next = (stack_key){*key, former};
    s->label = next;
    for (size_t at = 0; at < s->count; at++)
        s->levels[at].lane.host.label_key = &next->key;
    return KVS_OK;
}

kvs_status store_open(const tier_settings *tiers, size_t count, const secret_key *label_key,
                      audit_log *log, store **out) {
    if (count > STORE_MAX_TIERS)
        return FAIL(KVS_TOO_LARGE, "there are %zu tiers; keep at most %d", count, STORE_MAX_TIERS);
    OWNED(store) s = calloc(1, sizeof *s);
    if (!s)
        return FAIL_NO_MEMORY();
    pthread_mutex_init(&s->mutex, NULL);
    s->log = log;
    s->drain_ms = STACK_DRAIN_MS;
    s->closing = LATCH_INIT;
    TRY(stack_relabel(s, label_key));
    for (size_t at = 0; at < count; at++) {
        stack_level *level = &s->levels[s->count++];
        level->store = s;
        level->lane.host = (tier_host){&s->label->key, on_damage, on_eviction};
        TRY(lane_open(&level->lane, &tiers[at]));
    }
    TRY(pinned_new(&s->label->key, log, &s->pinned));
    TRY(thread_start(&s->reporter, "store-report", keep_reporting, s));
    s->reporting = true;
    *out = TAKE(s);
    return KVS_OK;
}

/* A thread that is stuck in a tier may come back at any time, so the store's memory has to stay. */
static void leave_behind(store *s) {
    LOCKED(&s->mutex);
    s->log = NULL;
    for (stack_key *it = s->label; it; it = it->former)
        explicit_bzero(&it->key, sizeof it->key);
}

void store_free(store *s) {
    if (!s)
        return;
    pinned_free(s->pinned);
    latch_open(&s->closing);
    if (s->reporting)
        pthread_join(s->reporter, NULL);
    bool closed = true;
    uint64_t until = clock_ms() + s->drain_ms;
    for (size_t at = 0; at < s->count; at++) {
        closed &= lane_close(&s->levels[at].lane, until);
        report(&s->levels[at]);
    }
    if (!closed) {
        leave_behind(s);
        return;
    }
    for (stack_key *it = s->label, *former; it; it = former) {
        former = it->former;
        secret_free(it, sizeof *it);
    }
    free(s);
}

void store_describe(store *s, buf *out) {
    jwrite_open(out, NULL, '[');
    for (size_t at = 0; at < s->count; at++)
        lane_describe(&s->levels[at].lane, out);
    buf_u8(out, ']');
}

pinned *store_pinned(store *s) {
    return s->pinned;
}

void store_lookup(store *s, store_batch *batch) {
    for (size_t i = 0; i < batch->count; i++)
        batch->items[i].size = 0;
    if (pin_is_public(batch->pin))
        pinned_lookup(s->pinned, batch);
    else
        read_sizes(s, batch);
}

static void mark_undone(store_batch *batch) {
    for (size_t i = 0; i < batch->count; i++)
        batch->items[i].done = false;
}

void store_get(store *s, store_batch *batch) {
    mark_undone(batch);
    if (pin_is_public(batch->pin))
        pinned_get(s->pinned, batch);
    else
        read_blocks(s, batch);
}

void store_put(store *s, store_batch *batch) {
    mark_undone(batch);
    if (pin_is_public(batch->pin)) {
        pinned_put(s->pinned, batch);
        return;
    }
    write_blocks(s, batch);
    if (batch->tally && s->count && pin_stores(batch->pin))
        for (size_t i = 0; i < batch->count; i++)
            batch->tally->dropped += batch->items[i].data.len && !batch->items[i].done;
}
