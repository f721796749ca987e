#include "store/pull.h"

#include "base/clock.h"
#include "store/block.h"

/* A remote tier always gets this part of its timeout, for the round trip and for jitter. */
enum { GRACE_DIVISOR = 8 };
/* Reads at a time, so that the device does not idle while a thread wakes. */
enum { DISK_WINDOW = 2 };

bool pull_is_wanted(const store_batch *batch) {
    return pin_stores(batch->pin) && pin_alive(batch->pin) && clock_ms() < batch->deadline_ms;
}

static uint64_t weight(const pull *p, const store_item *item) {
    return p->op == LANE_GET ? item->data.len : 1;
}

pull pull_start(lane *l, lane_op op, const store_batch *batch) {
    pull p = {l, op, batch, .began_ms = clock_ms()};
    for (size_t i = 0; i < batch->count; i++)
        p.total += weight(&p, &batch->items[i]);
    return p;
}

/* By when the engine would have computed that much of the batch. */
static uint64_t due_ms(const pull *p, uint64_t part) {
    if (!tier_is_remote(p->lane->type) || !p->batch->recompute_ms || !p->total)
        return p->batch->deadline_ms;
    uint64_t due = p->began_ms + p->lane->config->timeout_ms / GRACE_DIVISOR +
                   (uint64_t)((double)p->batch->recompute_ms * (double)part / (double)p->total);
    return due < p->batch->deadline_ms ? due : p->batch->deadline_ms;
}

static bool ask(pull *p) {
    const store_batch *batch = p->batch;
    /* A find counts as a use, so it goes tail first, unless time might run out before the head. */
    bool backwards = p->op == LANE_FIND && !tier_is_remote(p->lane->type);
    stack_chunk chunk;
    chunk.count = chunk.bytes = 0;
    for (; p->next < batch->count && !stack_chunk_full(&chunk); p->next++) {
        size_t slot = backwards ? batch->count - 1 - p->next : p->next;
        const store_item *item = &batch->items[slot];
        if (p->op == LANE_GET ? item->done || !item->data.len : item->size > 0)
            continue;
        chunk.items[chunk.count++] =
            (tier_item){item->name, .size = item->data.len + BLOCK_OVERHEAD, .slot = slot};
        chunk.bytes += weight(p, item);
    }
    tier_batch call = {chunk.items, chunk.count, due_ms(p, p->total),
                       batch->probing && p->op == LANE_FIND && !p->insists};
    if (!(p->calls[p->started % LANE_REMOTE_READERS] = lane_start(p->lane, p->op, call)))
        return false;
    p->started++;
    p->asked += chunk.bytes;
    p->awaited += chunk.count;
    return true;
}

static void fill_window(pull *p) {
    size_t local = lane_waits(p->lane, p->op) ? DISK_WINDOW : 1;
    size_t window = tier_is_remote(p->lane->type) ? LANE_REMOTE_READERS : local;
    while (p->started - p->finished < window && p->next < p->batch->count)
        if (!pull_is_wanted(p->batch) || !ask(p))
            p->next = p->batch->count;
}

static lane_call *take_oldest(pull *p) {
    return p->calls[p->finished++ % LANE_REMOTE_READERS];
}

bool pull_next(pull *p, stack_chunk *out) {
    fill_window(p);
    if (p->finished == p->started)
        return false;
    out->count = lane_finish(take_oldest(p), due_ms(p, p->asked), out->items);
    if (!out->count) {
        p->lane->counters[LANE_ABANDONED] += p->batch->probing ? 0 : p->awaited;
        return false;
    }
    p->awaited -= out->count;
    /* So that the tier works on the next part while the caller opens this one. */
    fill_window(p);
    return true;
}

void pull_cleanup(pull *p) {
    while (p->finished < p->started)
        lane_detach(take_oldest(p));
}
