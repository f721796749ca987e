/* Brings other writers' leaves into memory, a leaf at a time, while requests go on. */
#include "keys/member.h"

#include <stdlib.h>

#include "keys/leaf.h"

static bool is_draft(const keyring *k, const slot *it) {
    return it->change > k->pins.durable;
}

static pin_fate judge_by_draft(const pin *p, const void *change) {
    for (size_t i = 0; i < COUNT_OF(p->changes); i++)
        if (p->changes[i] == *(const uint64_t *)change)
            return PIN_GENERATION_DESTROYED;
    return PIN_SPARED;
}

static void drop_draft(keyring *k, slot *draft) {
    pin_set_kill(&k->pins, judge_by_draft, &draft->change);
    slots_destroy(&k->slots, draft);
}

static bool exceeds(uint64_t count, uint64_t limit) {
    return limit && count > limit;
}

/* Other nodes may have taken the room that it was admitted to. */
static bool is_over_quota(const keyring *k, const slot *it) {
    const cache_settings *c = &k->options.cache;
    if (it->kind == SLOT_ORG)
        return exceeds(k->slots.orgs, c->max_orgs);
    if (it->kind == SLOT_PROJECT)
        return exceeds(it->parent->projects, c->max_projects);
    if (it->kind == SLOT_USER)
        return exceeds(it->parent->scopes, c->max_scopes);
    return it->kind == SLOT_GENERATION && it->name_length &&
           exceeds(it->parent->parent->scopes, c->max_scopes);
}

/* Says whether it dropped any. Every draft is in a dirty leaf. */
static bool weed_once(keyring *k, bool all) {
    bool dropped = false;
    LIST_EACH(link, &k->slots.dirty) {
        slot_leaf *leaf = CONTAINER_OF(link, slot_leaf, dirty);
        for (size_t i = SLOTS_PER_LEAF; i-- > 0;) {
            slot *it = leaf->slots[i];
            if (!it || !is_draft(k, it) || it->kind == SLOT_STORE ||
                (!all && slot_is_live(it) && !is_over_quota(k, it)))
                continue;
            drop_draft(k, it);
            dropped = true;
        }
    }
    return dropped;
}

void merge_weed_drafts(keyring *k, bool all) {
    LOCKED(&k->mutex);
    while (weed_once(k, all))
        continue;
}

static kvs_status forget_destroyed(keyring *k, uint32_t leaf, leaf_contents contents) {
    leaf_entry entries[SLOTS_PER_LEAF];
    TRY(leaf_parse(leaf, contents, entries));
    LOCKED(&k->mutex);
    for (uint32_t i = 0; i < SLOTS_PER_LEAF; i++) {
        slot *it = slots_at(&k->slots, leaf * SLOTS_PER_LEAF + i);
        if (!it || is_draft(k, it) || (slot_is_live(it) && leaf_entry_is(&entries[i], it)))
            continue;
        if (slot_is_live(it))
            destroy_kill_pins(k, it);
        slots_forget(&k->slots, it);
    }
    return KVS_OK;
}

static void give_way(void *k, slot *loser) {
    drop_draft(k, loser);
}

static kvs_status restore_kind(keyring *k, uint32_t leaf, slot_kind kind, uint8_t *kinds) {
    leaf_contents contents;
    TRY(pages_read(k->pages, leaf, &contents));
    LOCKED(&k->mutex);
    return leaf_merge(&k->slots, leaf, contents, kind, kinds, &(leaf_rivalry){give_way, k});
}

static kvs_status reserve(keyring *k) {
    LOCKED(&k->mutex);
    return slots_reserve(&k->slots, pages_leaf_count(k->pages));
}

/* All that was destroyed goes before anything new comes, so that no erased scope is ever served by
 * a later generation. Then parents come before their children, as in a load. */
static kvs_status merge_passes(keyring *k, const uint32_t *leaves, size_t count, uint8_t *kinds) {
    TRY(reserve(k));
    for (size_t i = 0; i < count; i++) {
        leaf_contents contents;
        TRY(pages_read(k->pages, leaves[i], &contents));
        TRY(forget_destroyed(k, leaves[i], contents));
    }
    for (slot_kind kind = SLOT_ORG; kind < SLOT_KINDS; kind++)
        for (size_t i = 0; i < count; i++)
            if (kind == SLOT_ORG || kinds[i] & 1U << kind)
                TRY(restore_kind(k, leaves[i], kind, &kinds[i]));
    return KVS_OK;
}

kvs_status merge_leaves(keyring *k, slice leaves) {
    size_t count = leaves.len / sizeof(uint32_t);
    uint8_t *kinds = calloc(count + 1, 1);
    if (!kinds)
        return FAIL_NO_MEMORY();
    kvs_status status = merge_passes(k, (const void *)leaves.ptr, count, kinds);
    pages_forget(k->pages);
    free(kinds);
    return status;
}
