#include "keys/living.h"

#include "keys/member.h"

static kvs_status check_known(const keyring *k) {
    if (k->lost || k->outage.status != KVS_OK)
        return FAIL(KVS_UNAVAILABLE, "the key tree is lost, or its root cannot be reached");
    if (k->member && k->member->adrift)
        return FAIL(KVS_UNAVAILABLE, "this node has yet to catch up with the key tree");
    return KVS_OK;
}

kvs_status living_check(keyring *k) {
    LOCKED(&k->mutex);
    return check_known(k);
}

/* A stored slot never moves, so a walk that lets go between leaves misses none. */
kvs_status living_each(keyring *k, void (*visit)(void *context, const opaque_id *id),
                       void *context) {
    if (k->member)
        TRY(follow_now(k->member, FOLLOW_CHANGES));
    for (uint32_t leaf = 0;; leaf++) {
        LOCKED(&k->mutex);
        TRY(check_known(k));
        if (leaf >= k->slots.leaf_count)
            return KVS_OK;
        for (size_t i = 0; i < SLOTS_PER_LEAF; i++) {
            const slot *it = k->slots.leaves[leaf]->slots[i];
            if (it && it->kind == SLOT_GENERATION && slot_is_live(it))
                visit(context, &it->id);
        }
    }
}

bool living_is_shared(const keyring *k) {
    return k->member != NULL;
}
