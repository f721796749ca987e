/* Lookups and gets: each tier in turn is asked for what is still missing. */
#include <sys/param.h>

#include "base/clock.h"
#include "store/block.h"
#include "store/pull.h"

void read_refresh(store *s, const store_batch *batch, bool reused) {
    for (size_t left = batch->count; left;) {
        tier_item items[TIER_BATCH];
        size_t count = 0;
        for (; left && count < TIER_BATCH; count++) {
            const store_item *item = &batch->items[--left];
            items[count] = (tier_item){item->name, .reused = reused && item->done};
        }
        for (size_t at = 0; at < s->count; at++)
            lane_detach(lane_start(&s->levels[at].lane, LANE_PEEK, (tier_batch){items, count}));
    }
}

/* As many as the partial blocks that can follow a whole one. */
enum { GUESSES_ASKED_MAX = 32 };

/* Each guess costs a bucket a request. That is worth it only for what another node may have stored,
 * and only if no faster tier has it or would have it. */
static bool is_worth_asking(store *s, size_t at, const store_batch *batch) {
    if (!s->in_fleet || !batch->guessing || batch->count > GUESSES_ASKED_MAX)
        return false;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->items[i].size)
            return false;
    for (size_t above = 0; above < at; above++)
        if (tier_is_remote(s->levels[above].lane.type) && lane_is_up(&s->levels[above].lane))
            return false;
    return true;
}

void read_sizes(store *s, store_batch *batch) {
    for (size_t at = 0; at < s->count; at++) {
        SCOPED(pull) p = pull_start(&s->levels[at].lane, LANE_FIND, batch);
        p.insists = is_worth_asking(s, at, batch);
        for (stack_chunk got; pull_next(&p, &got);) {
            for (size_t i = 0; i < got.count; i++) {
                size_t size = got.items[i].size;
                if (size > BLOCK_OVERHEAD && size - BLOCK_OVERHEAD <= STORE_MAX_BLOCK)
                    batch->items[got.items[i].slot].size = size - BLOCK_OVERHEAD;
            }
        }
    }
}

/* A caller that expects another size is no evidence of damage, so the block is tried on its own. */
static kvs_status judge_misfit(const secret_key *key, const tier_item *found) {
    size_t size = found->value->len > BLOCK_OVERHEAD ? found->value->len - BLOCK_OVERHEAD : 0;
    OWNED(blob) scratch = blob_new(size);
    if (!scratch)
        return FAIL_NO_MEMORY();
    TRY(block_open(key, &found->name, blob_slice(found->value), (span){scratch->bytes, size}));
    explicit_bzero(scratch->bytes, size);
    return FAIL(KVS_NOT_FOUND, "the block has another size");
}

static kvs_status unseal(const pin *p, const tier_item *found, span out) {
    if (found->damaged) {
        explicit_bzero(out.ptr, out.len);
        return FAIL(KVS_TAMPERED, "a block is cut short, out of place or missing");
    }
    if (!found->value)
        return KVS_NOT_FOUND;
    secret_key key;
    TRY(pin_block_key(p, &found->name, &key));
    kvs_status status = found->value->len == out.len + BLOCK_OVERHEAD
                            ? block_open(&key, &found->name, blob_slice(found->value), out)
                            : judge_misfit(&key, found);
    explicit_bzero(&key, sizeof key);
    return status;
}

static uint32_t *source_count(store_tally *tally, tier_kind type) {
    uint32_t *const counts[TIER_KINDS] = {[TIER_MEMORY] = &tally->from_memory,
                                          [TIER_DISK] = &tally->from_disk,
                                          [TIER_VALKEY] = &tally->from_valkey,
                                          [TIER_S3] = &tally->from_s3};
    return counts[type];
}

/* The memory tier holds only what this process sealed or has authenticated, so its blocks need no
 * quarantine. Their tags are checked all the same. *soiled is how much of it has been used. */
static kvs_status deliver(store *s, size_t at, store_batch *batch, tier_item *found,
                          size_t *soiled) {
    store_item *item = &batch->items[found->slot];
    if (batch->quarantine && s->levels[at].lane.type != TIER_MEMORY) {
        *soiled = MAX(*soiled, found->value ? item->data.len : 0);
        TRY(unseal(batch->pin, found, (span){batch->quarantine, item->data.len}));
        memcpy(item->data.ptr, batch->quarantine, item->data.len);
    } else {
        TRY(unseal(batch->pin, found, item->data));
    }
    item->done = true;
    s->levels[at].lane.counters[LANE_HITS]++;
    found->org = *pin_org(batch->pin);
    for (size_t above = 0; above < at; above++)
        write_move(&s->levels[above].lane, LANE_PROMOTE, found);
    return KVS_OK;
}

static void get_from(store *s, size_t at, store_batch *batch, store_tally *tally) {
    lane *l = &s->levels[at].lane;
    size_t soiled = 0;
    SCOPED(pull) p = pull_start(l, LANE_GET, batch);
    for (stack_chunk got; pull_next(&p, &got); stack_chunk_release(&got)) {
        tier_item damaged[TIER_BATCH];
        size_t count = 0;
        for (size_t i = 0; i < got.count && pull_is_wanted(batch); i++) {
            kvs_status status = deliver(s, at, batch, &got.items[i], &soiled);
            *source_count(tally, l->type) += status == KVS_OK;
            if (status == KVS_TAMPERED) {
                l->host.damaged(&l->host, status_message());
                damaged[count++] = (tier_item){got.items[i].name};
            }
        }
        tally->damaged += count;
        /* Waited for, or the save that follows could still find them and not write them again. */
        lane_finish(lane_start(l, LANE_REMOVE, (tier_batch){damaged, count, UINT64_MAX}),
                    batch->deadline_ms, damaged);
    }
    if (soiled)
        explicit_bzero(batch->quarantine, soiled);
}

void read_blocks(store *s, store_batch *batch) {
    store_tally unwatched = {0};
    for (size_t at = 0; at < s->count; at++)
        get_from(s, at, batch, batch->tally ? batch->tally : &unwatched);
    if (pin_alive(batch->pin)) {
        read_refresh(s, batch, true);
        return;
    }
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->items[i].done)
            explicit_bzero(batch->items[i].data.ptr, batch->items[i].data.len);
        batch->items[i].done = false;
    }
}
