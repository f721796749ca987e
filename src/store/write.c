/* Puts, and the movement of blocks between tiers. A block is sealed once, and every tier gets the
 * same bytes. */
#include "base/clock.h"
#include "store/block.h"
#include "store/stack.h"

typedef struct {
    store *store;
    store_batch *batch;
    /* Tiers are waited for until half the time is up, which paces a large batch. The other half is
     * kept for sealing, so that a slow tier cannot cost the fast ones their copy. */
    uint64_t patience_ms;
    lane_call *calls[STORE_MAX_TIERS];
    size_t slots[TIER_BATCH], count; /* of the items in those calls */
    uint32_t written;
} saving;

/* For a remote tier, as far as this node knows. */
static bool holds(lane *l, const digest *name, size_t sealed_size) {
    tier_item item = {*name};
    return lane_finish(lane_start(l, LANE_PEEK, (tier_batch){&item, 1}), 0, &item) &&
           item.size == sealed_size;
}

void write_move(lane *to, lane_op op, const tier_item *item) {
    tier_item copy = *item;
    if (!holds(to, &item->name, item->value->len))
        lane_detach(lane_start(to, op, (tier_batch){&copy, 1, UINT64_MAX}));
}

static bool needed(store *s, store_item *item) {
    bool lacking = false;
    for (size_t at = 0; at < s->count; at++) {
        lane *l = &s->levels[at].lane;
        if (holds(l, &item->name, item->data.len + BLOCK_OVERHEAD))
            item->done = true;
        else if (lane_is_up(l))
            lacking = true;
    }
    return lacking;
}

static kvs_status seal(const saving *run, size_t slot, stack_chunk *chunk) {
    const pin *p = run->batch->pin;
    const store_item *item = &run->batch->items[slot];
    block_owner owner = {*pin_org(p), *pin_generation(p)};
    tier_item sealed = {item->name, owner.org, .slot = slot};
    secret_key key;
    TRY(pin_block_key(p, &item->name, &key));
    kvs_status status = block_seal(&key, &run->store->label->key, &item->name, &owner,
                                   slice_make(item->data.ptr, item->data.len), &sealed.value);
    explicit_bzero(&key, sizeof key);
    TRY(status);
    if (run->batch->sealed)
        run->batch->sealed(run->batch, slot);
    chunk->items[chunk->count++] = sealed;
    chunk->bytes += item->data.len;
    return KVS_OK;
}

static bool all_done(const saving *run) {
    for (size_t i = 0; i < run->count; i++)
        if (!run->batch->items[run->slots[i]].done)
            return false;
    return true;
}

static void collect(saving *run, size_t at) {
    /* A remote tier is waited for only where the blocks would otherwise be in no tier. */
    if (tier_is_remote(run->store->levels[at].lane.type) && all_done(run))
        lane_detach(TAKE(run->calls[at]));
    tier_item results[TIER_BATCH];
    size_t count = lane_finish(TAKE(run->calls[at]), run->patience_ms, results);
    for (size_t i = 0; i < count; i++) {
        store_item *item = &run->batch->items[results[i].slot];
        run->written += results[i].written && !item->done;
        item->done |= results[i].written || results[i].size == item->data.len + BLOCK_OVERHEAD;
    }
}

/* Hands this chunk to every tier, then collects the results of the previous one. In that order, a
 * tier's writer finds its next chunk waiting. */
static void flush(saving *run, stack_chunk *chunk) {
    lane_call *next[STORE_MAX_TIERS] = {0};
    for (size_t at = 0; at < run->store->count && pin_alive(run->batch->pin); at++)
        next[at] = lane_start(&run->store->levels[at].lane, LANE_WRITE,
                              (tier_batch){chunk->items, chunk->count, UINT64_MAX});
    for (size_t at = 0; at < run->store->count; at++)
        collect(run, at);
    memcpy(run->calls, next, sizeof next);
    for (run->count = 0; run->count < chunk->count; run->count++)
        run->slots[run->count] = chunk->items[run->count].slot;
    stack_chunk_release(chunk);
}

/* Tail first, so that where a chain outgrows a tier it is the head that stays. */
static void save(saving *run) {
    store_batch *batch = run->batch;
    stack_chunk chunk;
    chunk.count = chunk.bytes = 0;
    read_refresh(run->store, batch, false);
    for (size_t slot = batch->count; slot-- && clock_ms() < batch->deadline_ms;) {
        store_item *item = &batch->items[slot];
        if (!item->data.len || item->data.len > STORE_MAX_BLOCK || !needed(run->store, item))
            continue;
        if (seal(run, slot, &chunk) != KVS_OK)
            break;
        if (stack_chunk_full(&chunk))
            flush(run, &chunk);
    }
    flush(run, &chunk);
    flush(run, &chunk); /* now empty: this one only collects */
    read_refresh(run->store, batch, false);
}

void write_blocks(store *s, store_batch *batch) {
    saving run = {s, batch};
    if (s->count && pin_stores(batch->pin) && pin_alive(batch->pin) &&
        pin_wait_durable(batch->pin, batch->deadline_ms) == KVS_OK) {
        uint64_t now = clock_ms();
        run.patience_ms = now < batch->deadline_ms ? now + (batch->deadline_ms - now) / 2 : 0;
        save(&run);
    }
    if (batch->tally)
        batch->tally->written += run.written;
}
