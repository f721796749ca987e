/* Passes over the whole tree, in batches: retention, changes of policy, and orphans. */
#include "keys/keyring_state.h"

#include <stdlib.h>

#include "base/cursor.h"

/* A batch bounds how long an erasure or a new generation waits behind a sweep. */
enum { BATCH_LEAVES = 512, BATCH_DIRTY = 32, BATCH_VICTIMS = BATCH_DIRTY * SLOTS_PER_LEAF };

/* A time of last use is saved once it is this fraction of the retention behind. A crash can thus
 * make a generation expire a little early, and never late. */
enum { SAVES_PER_RETENTION = 16 };

typedef struct {
    keyring *keyring;
    sweep_goal goal;
    uint32_t next_leaf;
    uint64_t destroyed;
    opaque_id victims[BATCH_VICTIMS]; /* of this batch */
    size_t victim_count;
} sweep;

/* The rule of the project that a slot lies in, or of its org. */
static keyring_rule rule_over(const keyring *k, const slot *it) {
    slice project = {0};
    for (; it->parent; it = it->parent)
        if (it->kind == SLOT_PROJECT)
            project = slot_text(it);
    return keyring_rule_of(k, slot_text(it), project);
}

static bool has_passed(uint64_t limit_ms, uint64_t since_ms, uint64_t now_ms) {
    return limit_ms && now_ms > since_ms && now_ms - since_ms >= limit_ms;
}

/* The last period between sweeps is kept for finding the generation. Its random id picks a point in
 * the one before, so that scopes made together do not go cold together. */
static uint64_t lifetime_of(const slot *generation, uint64_t max_age_ms) {
    uint64_t period_ms = max_age_ms / SWEEPS_PER_LIFETIME;
    uint64_t jitter_ms = cursor_u64(&(cursor){SLICE_OF(generation->id)}) % (period_ms + 1);
    return max_age_ms - period_ms - jitter_ms;
}

static bool has_expired(const slot *generation, const keyring_rule *rule, uint64_t now_ms) {
    return has_passed(rule->retention_ms, generation->used_ms, now_ms) ||
           has_passed(lifetime_of(generation, rule->max_age_ms), generation->born_ms, now_ms);
}

bool sweep_use_is_unsaved(const slot *generation, uint64_t retention_ms) {
    return retention_ms &&
           generation->used_ms - generation->saved_ms > retention_ms / SAVES_PER_RETENTION;
}

static bool needs_saving(const sweep *s, const slot *generation, uint64_t retention_ms) {
    if (s->goal == SWEEP_CLOSE)
        return generation->used_ms != generation->saved_ms;
    return sweep_use_is_unsaved(generation, retention_ms);
}

/* `holder` is the generation itself, or a project's share in it. An org's generation answers to the
 * reuse scope of each project that has a share, and to the shortest retention and maximum age of
 * them and the org. */
static void judge(sweep *s, const slot *holder, slot *generation, uint64_t now_ms) {
    keyring *k = s->keyring;
    keyring_rule rule = rule_over(k, holder);
    bool misplaced = holder->parent->kind != SLOT_ORG && slot_reuse(generation) != rule.reuse;
    if ((s->goal == SWEEP_POLICY && misplaced) ||
        (s->goal == SWEEP_EXPIRED && has_expired(generation, &rule, now_ms))) {
        s->victims[s->victim_count++] = generation->id;
        slots_destroy(&k->slots, generation);
        k->must_shred = true;
    } else if (needs_saving(s, generation, rule.retention_ms)) {
        slots_mark_dirty(&k->slots, generation->index / SLOTS_PER_LEAF);
    }
}

static void sweep_share(sweep *s, slot *share, uint64_t now_ms) {
    slots *all = &s->keyring->slots;
    slot *generation = slots_find(all, share->parent->parent, SLOT_GENERATION, (slot_name){0});
    if (generation && slice_equal(slot_text(share), SLICE_OF(generation->id)))
        judge(s, share, generation, now_ms);
    else
        slots_destroy(all, share);
}

/* Whether the batch may go on. */
static bool sweep_leaf(sweep *s, uint64_t now_ms, bool *finished) {
    keyring *k = s->keyring;
    LOCKED(&k->mutex);
    *finished = s->next_leaf >= k->slots.leaf_count || (k->stopping && s->goal != SWEEP_CLOSE);
    if (*finished)
        return false;
    uint32_t leaf = s->next_leaf++;
    for (size_t i = 0; i < SLOTS_PER_LEAF; i++) {
        slot *it = k->slots.leaves[leaf]->slots[i];
        if (it && !slot_is_live(it))
            slots_destroy(&k->slots, it);
        else if (it && it->kind == SLOT_GENERATION)
            judge(s, it, it, now_ms);
        else if (it && it->kind == SLOT_SHARE)
            sweep_share(s, it, now_ms);
    }
    return k->slots.dirty_count < BATCH_DIRTY && s->victim_count + SLOTS_PER_LEAF <= BATCH_VICTIMS;
}

static int compare_ids(const void *a, const void *b) {
    return memcmp(a, b, sizeof(opaque_id));
}

static pin_fate judge_by_generation(const pin *p, const void *context) {
    const sweep *s = context;
    return bsearch(&p->generation, s->victims, s->victim_count, sizeof(opaque_id), compare_ids)
               ? PIN_GENERATION_DESTROYED
               : PIN_SPARED;
}

static kvs_status sweep_batch(sweep *s, bool *finished) {
    keyring *k = s->keyring;
    WRITING(k);
    *finished = k->lost;
    if (*finished)
        return KVS_OK;
    TRY(keyring_require_tree(k));
    uint64_t now_ms = k->options.now_ms();
    s->victim_count = 0;
    for (size_t i = 0; i < BATCH_LEAVES; i++)
        if (!sweep_leaf(s, now_ms, finished))
            break;
    if (s->victim_count) {
        qsort(s->victims, s->victim_count, sizeof(opaque_id), compare_ids);
        pin_set_kill(&k->pins, judge_by_generation, s);
    }
    k->unreported[s->goal] += s->victim_count;
    TRY(keyring_commit(k));
    s->destroyed += k->unreported[s->goal];
    k->unreported[s->goal] = 0;
    return KVS_OK;
}

kvs_status sweep_run(keyring *k, sweep_goal goal) {
    sweep s = {k, goal};
    kvs_status status = KVS_OK;
    for (bool finished = false; !finished && status == KVS_OK;)
        status = sweep_batch(&s, &finished);
    outcome result;
    outcome_save(&result, status);
    if (s.destroyed)
        keyring_emit(
            k, &(keyring_event){goal == SWEEP_EXPIRED ? "expiry" : "policy-change", s.destroyed});
    return outcome_restore(&result);
}

static bool take_unswept(keyring *k) {
    LOCKED(&k->mutex);
    bool before = k->policy_unswept;
    k->policy_unswept = false;
    return before;
}

kvs_status keyring_sweep_policy(keyring *k) {
    kvs_status status = sweep_run(k, SWEEP_POLICY);
    if (status != KVS_OK)
        keyring_sweep_policy_later(k);
    return status;
}

void keyring_sweep_policy_later(keyring *k) {
    LOCKED(&k->mutex);
    k->policy_unswept = true;
    pthread_cond_signal(&k->wake);
}

kvs_status keyring_sweep(keyring *k) {
    if (take_unswept(k))
        TRY(keyring_sweep_policy(k));
    return sweep_run(k, SWEEP_EXPIRED);
}

void keyring_set_policy(keyring *k, const cache_settings *cache, const keyring_rules *rules) {
    SCOPED(writer_lock) held = keyring_lock_here(k);
    LOCKED(&k->mutex);
    k->options.cache = *cache;
    k->options.rules = rules;
    k->quotas_alerted = 0;
    pthread_cond_signal(&k->wake);
}

kvs_status keyring_configure(keyring *k, const cache_settings *cache, const keyring_rules *rules) {
    keyring_set_policy(k, cache, rules);
    return keyring_sweep_policy(k);
}
