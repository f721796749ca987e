/* From the leaves that are dirty in memory to a commit, and what its result means. */
#include <stdlib.h>

#include "keys/leaf.h"
#include "keys/member.h"

typedef struct {
    keyring *keyring;
    uint32_t *leaves;
    size_t count;
    uint64_t change;
} unsaved;

/* A slot that came after the commit began waits for the next, as its parent may. */
static kvs_status encode_leaf(void *context, uint32_t leaf, buf *out) {
    const unsaved *u = context;
    keyring *k = u->keyring;
    slot *live[SLOTS_PER_LEAF];
    {
        LOCKED(&k->mutex);
        for (size_t i = 0; i < SLOTS_PER_LEAF; i++) {
            slot *it = k->slots.leaves[leaf]->slots[i];
            live[i] = it && it->change <= u->change && slot_is_live(it) ? it : NULL;
        }
    }
    return leaf_encode(live, out);
}

static void unsaved_cleanup(unsaved *u) {
    free(u->leaves);
}

static kvs_status take_unsaved(keyring *k, unsaved *out) {
    LOCKED(&k->mutex);
    if (!(out->leaves = calloc(k->slots.dirty_count + 1, sizeof *out->leaves)))
        return FAIL_NO_MEMORY();
    for (list *link; (link = list_pop(&k->slots.dirty));)
        out->leaves[out->count++] = CONTAINER_OF(link, slot_leaf, dirty)->number;
    k->slots.dirty_count = 0;
    out->change = k->slots.changes;
    return KVS_OK;
}

/* Says whether this is the first of a run of failures. */
static bool note_commit(keyring *k, const unsaved *u, kvs_status status) {
    LOCKED(&k->mutex);
    bool was_working = k->problem.status == KVS_OK;
    outcome_save(&k->problem, status);
    pin_set_committed(&k->pins, u->change, status == KVS_OK);
    if (status == KVS_OK)
        return false;
    for (size_t i = 0; i < u->count; i++)
        slots_mark_dirty(&k->slots, u->leaves[i]);
    pthread_cond_signal(&k->wake);
    return was_working;
}

static void report_commit(keyring *k, const unsaved *u, kvs_status status) {
    if (note_commit(k, u, status))
        keyring_emit(k, &(keyring_event){"keys-unwritable", .alert = k->problem.message});
    if (status != KVS_OK && k->member)
        merge_weed_drafts(k, true); /* requests are waiting for them */
}

void keyring_note_failure(keyring *k, kvs_status status) {
    report_commit(k, &(unsaved){k}, status);
}

kvs_status keyring_commit(keyring *k) {
    TRY(keyring_require_tree(k));
    SCOPED(unsaved) u = {k};
    kvs_status status = take_unsaved(k, &u);
    /* Or a database that went back in time could be sealed afresh, erased keys and all. */
    if (status == KVS_OK && k->member && k->must_shred && !pages_is_new(k->pages))
        status = pages_check_root(k->pages);
    if (status == KVS_OK)
        status = pages_commit(k->pages,
                              &(pages_change){u.leaves, u.count, encode_leaf, &u, k->must_shred});
    if (status == KVS_OK)
        k->must_shred = false;
    else
        status_prefix("cannot write the key tree");
    if (status != KVS_OK && k->member)
        member_abandon(k->member, status);
    report_commit(k, &u, status);
    return outcome_restore(&k->problem);
}
