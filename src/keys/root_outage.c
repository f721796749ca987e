#include "keys/root_outage.h"

#include "keys/member.h"

bool root_outage_lasts(keyring *k) {
    LOCKED(&k->mutex);
    return k->outage.status != KVS_OK;
}

/* Says whether that is a change. */
static bool set_outage(keyring *k, kvs_status status) {
    LOCKED(&k->mutex);
    bool changes = k->outage.status != status;
    outcome_save(&k->outage, status);
    return changes;
}

kvs_status root_outage_begin(keyring *k) {
    outcome why;
    outcome_save(&why, FAIL(KVS_UNAVAILABLE,
                            "the root cannot be reached, so requests run uncached and erasures "
                            "are refused until it is back: %s",
                            status_message()));
    if (set_outage(k, why.status))
        keyring_emit(k, &(keyring_event){"root-unreachable", .alert = why.message});
    return outcome_restore(&why);
}

void root_outage_end(keyring *k) {
    if (set_outage(k, KVS_OK))
        keyring_emit(k, &(keyring_event){"root-reachable"});
}

kvs_status root_outage_reach(keyring *k, bool *misplaced) {
    root_provider *root = k->options.root;
    *misplaced = false;
    return !root->reach || root->reach(root, misplaced) == KVS_OK ? KVS_OK : root_outage_begin(k);
}

kvs_status root_outage_check(keyring *k) {
    bool misplaced;
    TRY(root_outage_reach(k, &misplaced));
    if (k->member)
        TRY(follow_now(k->member, FOLLOW_CHANGES));
    LOCKED(&k->mutex);
    return outcome_restore(&k->outage);
}

/* Asks again as the writer, since a change of root may have been under way. */
static kvs_status replace_vanished(keyring *k) {
    WRITING(k);
    bool misplaced;
    TRY(root_outage_reach(k, &misplaced));
    if (!misplaced || k->lost || k->must_shred)
        return KVS_OK;
    keyring_emit(k, &(keyring_event){"root-vanished",
                                     .alert = "the root is gone from its keeper, so a new one is "
                                              "stored; someone deleted it, restored the keeper, or "
                                              "runs a copy of this state folder"});
    k->must_shred = true;
    return keyring_commit(k);
}

static bool is_unloaded(keyring *k) {
    LOCKED(&k->mutex);
    return k->unloaded;
}

static kvs_status load_late(keyring *k) {
    WRITING(k);
    return keyring_load(k);
}

static kvs_status move_root(keyring *k) {
    WRITING(k);
    if (k->lost)
        return KVS_OK;
    TRY(keyring_require_tree(k));
    TRY(root_outage_reach(k, &k->must_shred));
    return keyring_commit(k);
}

/* A root that has vanished is not replaced here: an erasure may have destroyed it, in a part of
 * history that the database has lost. */
static kvs_status mend_shared(keyring *k, bool *loaded) {
    TRY(follow_now(k->member, FOLLOW_AND_CHECK));
    bool misplaced;
    TRY(root_outage_reach(k, &misplaced));
    if (misplaced)
        TRY(move_root(k));
    LOCKED(&k->mutex);
    *loaded |= k->member->loaded_late;
    k->member->loaded_late = false;
    return KVS_OK;
}

kvs_status root_outage_mend(keyring *k, bool *loaded) {
    if (k->member)
        return mend_shared(k, loaded);
    bool misplaced;
    TRY(root_outage_reach(k, &misplaced));
    if (!is_unloaded(k))
        return misplaced ? replace_vanished(k) : KVS_OK;
    *loaded = true;
    TRY(load_late(k));
    return is_unloaded(k) ? KVS_UNAVAILABLE : KVS_OK;
}
