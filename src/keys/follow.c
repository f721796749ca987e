/* Catching up with the database, and noticing when it has gone back in time. */
#include "keys/member.h"

#include "keys/root_outage.h"

enum { ATTEMPTS = 16 };

/* Under `mutex`. */
static kvs_status forget_tree(member *m) {
    keyring *k = m->keyring;
    lease_kill_pins(k);
    slots_clear(&k->slots);
    pages_reset(k->pages);
    m->adrift = true;
    return keyring_ensure_store_slot(k);
}

/* `head` stays, so that the tree is taken up again only if its history comes back. */
static kvs_status lose_tree(member *m) {
    keyring *k = m->keyring;
    bool is_news = !k->lost || k->unloaded;
    {
        LOCKED(&k->mutex);
        outcome_save(&k->problem,
                     FAIL(KVS_UNAVAILABLE,
                          "the key tree cannot be opened, so requests run uncached: %s; bring back "
                          "the latest database and its root, or run `kvseal key reset` on one node",
                          status_message()));
        k->lost = true;
        k->unloaded = false;
        TRY(forget_tree(m));
    }
    if (is_news)
        keyring_emit(k, &(keyring_event){"keys-lost", .alert = k->problem.message});
    return KVS_OK;
}

static bool went_back(const tree_head *mine, const tree_snapshot *now) {
    if (now->head.tree != mine->tree && now->head.number)
        return false; /* a reset, or else its root is gone */
    return now->head.number < mine->number || now->head.erasures < mine->erasures ||
           (now->known_stamp && now->known_stamp != mine->stamp);
}

static kvs_status put_broken(db *d, void *tree) {
    return tree_rows_mark_broken(d, *(uint64_t *)tree);
}

/* Nodes that never saw what is missing learn of it from the mark. */
static kvs_status refuse_past(member *m) {
    status_set("the database has gone back in time, as after an asynchronous failover");
    TRY(lose_tree(m));
    return m->seen.broken ? KVS_OK : db_write(m->keyring->options.db, put_broken, &m->seen.tree);
}

static kvs_status adopt_names(member *m, slice names) {
    if (m->names_known && slice_equal(names, buf_slice(&m->root_names)))
        return KVS_OK;
    root_provider *root = m->keyring->options.root;
    m->names_known = false;
    TRY(root->adopt(root, names, &m->recorder, &m->two_roots));
    buf_cleanup(&m->root_names);
    buf_add(&m->root_names, names);
    m->names_known = !m->root_names.failed;
    return KVS_OK;
}

static void hear_of_erasure(member *m) {
    LOCKED(&m->keyring->mutex);
    m->erasures_heard++;
    m->keyring->pins.credentials_stale = true;
}

static kvs_status list_every_leaf(keyring *k, buf *out) {
    LOCKED(&k->mutex);
    TRY(slots_reserve(&k->slots, pages_leaf_count(k->pages)));
    for (uint32_t leaf = 0; leaf < k->slots.leaf_count; leaf++)
        buf_add(out, SLICE_OF(leaf));
    return buf_status(out);
}

static kvs_status conclude(member *m, kvs_status status) {
    keyring *k = m->keyring;
    LOCKED(&k->mutex);
    m->adrift = status != KVS_OK;
    if (m->adrift)
        return status;
    m->head = m->seen;
    if (k->lost) {
        m->loaded_late = k->policy_unswept = k->started;
        k->lost = k->unloaded = false;
        outcome_save(&k->problem, KVS_OK);
    }
    pthread_cond_signal(&k->wake);
    return keyring_ensure_store_slot(k);
}

/* A draft may hold state of a scope that was erased meanwhile, and the eraser could not see it.
 * After a commit of unknown result it may even be a key that others have since destroyed. */
static kvs_status apply(member *m, bool whole) {
    keyring *k = m->keyring;
    SCOPED(buf) leaves = {0};
    if (whole)
        pages_reset(k->pages);
    TRY(whole ? pages_load(k->pages) : pages_follow(k->pages, &leaves));
    bool erased = whole || m->seen.erasures != m->head.erasures;
    if (erased)
        hear_of_erasure(m);
    if (whole)
        merge_weed_drafts(k, true);
    kvs_status status = whole ? list_every_leaf(k, &leaves) : KVS_OK;
    if (status == KVS_OK)
        status = merge_leaves(k, buf_slice(&leaves));
    merge_weed_drafts(k, erased);
    return conclude(m, status);
}

static kvs_status start_afresh(member *m) {
    LOCKED(&m->keyring->mutex);
    if (m->seen.tree == m->head.tree) {
        m->adrift = true;
        return KVS_OK;
    }
    m->head = (tree_head){.tree = m->seen.tree};
    return forget_tree(m);
}

/* Sets *again if it has to be repeated with every page. */
static kvs_status attempt(member *m, follow_depth depth, bool *again) {
    keyring *k = m->keyring;
    bool whole = m->adrift || k->lost || pages_is_new(k->pages);
    SCOPED(tree_snapshot) now = {0};
    TRY(tree_rows_read(k->options.db, m->head.number, whole ? 0 : m->head.number + 1, &now));
    m->seen = now.head;
    TRY(adopt_names(m, buf_slice(&now.root_names)));
    if (now.head.broken || went_back(&m->head, &now))
        return refuse_past(m);
    /* Where the history is too short to vouch for memory, only the keeper's root is believed. */
    if (now.head.tree != m->head.tree || (!whole && m->head.number && !now.known_stamp)) {
        *again = true;
        return start_afresh(m);
    }
    m->snapshot = &now;
    kvs_status status = whole || now.head.number != m->head.number ? apply(m, whole) : KVS_OK;
    m->snapshot = NULL;
    if (status == KVS_OK && !whole && depth == FOLLOW_AND_CHECK)
        status = pages_check_root(k->pages);
    return status == KVS_UNAVAILABLE ? root_outage_begin(k) : status;
}

/* Spares reading every page. */
static kvs_status is_still_lost(member *m, follow_depth depth, bool *out) {
    SCOPED(tree_snapshot) now = {0};
    TRY(tree_rows_read(m->keyring->options.db, 0, TREE_NO_PAGES, &now));
    *out = now.head.broken || (depth == FOLLOW_CHANGES && now.head.stamp == m->seen.stamp &&
                               !m->seen.broken && !m->retry_lost);
    if (!*out)
        return KVS_OK;
    m->seen = now.head;
    return adopt_names(m, buf_slice(&now.root_names));
}

/* A root is also missing when a writer has just replaced it. Then the head has moved on. */
static kvs_status catch_up(member *m, follow_depth depth) {
    bool failed = false;
    uint64_t failed_stamp = 0;
    for (int i = 0; i < ATTEMPTS; i++) {
        bool again = false;
        kvs_status status = attempt(m, depth, &again);
        if (status == KVS_TAMPERED && failed && failed_stamp == m->seen.stamp)
            return lose_tree(m);
        if (status == KVS_TAMPERED) {
            failed = true;
            failed_stamp = m->seen.stamp;
        } else if (status != KVS_OK || !again) {
            return status;
        }
    }
    return FAIL(KVS_BUSY, "the root changes faster than this node can follow; try again");
}

kvs_status follow_run(member *m, follow_depth depth) {
    keyring *k = m->keyring;
    bool still_lost = false;
    if (k->lost && !k->unloaded)
        TRY(is_still_lost(m, depth, &still_lost));
    if (still_lost)
        return KVS_OK;
    kvs_status status = catch_up(m, depth);
    m->retry_lost = status != KVS_OK;
    return status;
}

static void note_unfinished(member *m) {
    LOCKED(&m->keyring->mutex);
    m->unfinished = true;
    pthread_cond_signal(&m->keyring->wake);
}

kvs_status follow_now(member *m, follow_depth depth) {
    keyring *k = m->keyring;
    LOCKED(&k->writer);
    TRY_IN(follow_run(m, depth), "cannot follow the key tree");
    if (!k->lost && m->two_roots && (!m->seen.writer || member_silent_beat(m, &m->seen)))
        note_unfinished(m);
    return KVS_OK;
}
