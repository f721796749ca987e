#include "keys/destroy.h"

#include "keys/member.h"

/* A target's slots, for as long as the keyring's mutex is held. */
typedef struct {
    lineage line;
    scope_level level;
    slot *victims[SCOPE_LEVELS];
    destroy_plan plan;
} sighting;

static void identify_user(const keyring *k, const slot *user, sighting *s) {
    secret_key key;
    slot_key(user, &key);
    s->plan.user_id = user->id;
    s->plan.user_pseudonym = slot_pseudonym(&key, (slice){0});
    if (s->level == SCOPE_SESSION)
        s->plan.session_pseudonym = slot_pseudonym(&key, s->line.names[SCOPE_SESSION].text);
    explicit_bzero(&key, sizeof key);
    s->line.names[SCOPE_USER].tag = slots_name(&k->slots, slot_text(user)).tag;
}

/* Under the keyring's mutex. */
static sighting aim(const keyring *k, const destroy_target *t) {
    sighting s = {keyring_lineage(k, &t->who.path), t->level};
    keyring_resolve(k, &s.line, &t->who.user_id);
    for (size_t level = 0; level <= s.level; level++) {
        slot *scope = s.line.scopes[level < SCOPE_SESSION ? level : SCOPE_USER], *victim = scope;
        if (scope && level == SCOPE_SESSION)
            victim = slots_find(&k->slots, scope, SLOT_GENERATION, s.line.names[level]);
        else if (scope && level < s.level)
            victim = slots_find(&k->slots, scope, SLOT_GENERATION, (slot_name){0});
        s.plan.known_depth += scope && level < SCOPE_SESSION;
        if ((s.victims[level] = victim))
            s.plan.slot_ids[level] = victim->id;
    }
    s.plan.generations = s.victims[s.level] ? s.victims[s.level]->generations : 0;
    s.plan.user_id = t->who.user_id;
    if (s.line.scopes[SCOPE_USER])
        identify_user(k, s.line.scopes[SCOPE_USER], &s);
    return s;
}

/* Every caller without a user's name has the tag 0, so that one matches nobody. */
static bool caller_is_inside(const pin *p, const sighting *s) {
    for (size_t level = 0; level <= s->level; level++) {
        uint64_t tag = s->line.names[level].tag;
        if (!(tag && p->tags[level] == tag) &&
            !(level == SCOPE_USER && opaque_id_equal(&p->user, &s->plan.user_id)))
            return false;
    }
    return true;
}

/* A generation inside the scope is pinned only by callers inside it, so none needs visiting. */
static pin_fate judge_by_scope(const pin *p, const void *context) {
    const sighting *s = context;
    if (caller_is_inside(p, s))
        return PIN_CALLER_ERASED;
    for (size_t level = 0; level < s->level; level++)
        if (opaque_id_equal(&p->generation, &s->plan.slot_ids[level]))
            return PIN_GENERATION_DESTROYED;
    return PIN_SPARED;
}

static bool is_found(keyring *k, const sighting *s) {
    if (s->victims[s->level])
        return true;
    for (size_t level = 0; level < SCOPE_SESSION; level++)
        if (s->level == SCOPE_SESSION && s->line.scopes[SCOPE_USER] && s->victims[level])
            return true;
    return pin_set_has_caller(&k->pins, judge_by_scope, s); /* one that runs uncached */
}

kvs_status destroy_survey(keyring *k, destroy_target *target) {
    LOCKED(&k->mutex);
    if (k->lost)
        return outcome_restore(&k->problem);
    if (k->member && k->member->adrift)
        return FAIL(KVS_UNAVAILABLE, "this node has yet to catch up with the key tree; try again");
    sighting s = aim(k, target);
    target->plan = s.plan;
    target->plan.found = is_found(k, &s);
    return KVS_OK;
}

/* Under the keyring's mutex. */
static void destroy_slot(keyring *k, slot *victim) {
    k->has_orphans |= victim->children > 0;
    slots_destroy(&k->slots, victim);
}

/* The same, and the old slot is destroyed whatever the result. */
static kvs_status renew_user(keyring *k, slot *victim) {
    uint8_t name[SCOPE_NAME_MAX];
    memcpy(name, victim->name, victim->name_length);
    slot_name same_name = slots_name(&k->slots, slice_make(name, victim->name_length));
    opaque_id same_id = victim->id;
    slot *project = victim->parent, *renewed;
    destroy_slot(k, victim);
    return slots_create(&k->slots, project, SLOT_USER, same_name, &same_id, &renewed);
}

/* Aims anew, as requests may have made generations since the plan. None of those is durable. */
static kvs_status fence(keyring *k, const destroy_target *t) {
    LOCKED(&k->mutex);
    sighting s = aim(k, t);
    kvs_status status = KVS_OK;
    promoted_fence(k, s.line.scopes[SCOPE_ORG]);
    for (size_t level = 0; level <= s.level; level++) {
        if (s.victims[level] && t->renew && s.victims[level]->kind == SLOT_USER)
            status = renew_user(k, s.victims[level]);
        else if (s.victims[level])
            destroy_slot(k, s.victims[level]);
    }
    pin_set_kill(&k->pins, judge_by_scope, &s);
    pthread_cond_signal(&k->wake);
    return status;
}

static kvs_status commit_erasure(keyring *k) {
    k->must_shred = true;
    if (k->member)
        k->member->erasing = true;
    return keyring_commit(k);
}

kvs_status destroy_scopes(keyring *k, destroy_target *targets, size_t count, destroy_record *record,
                          void *context) {
    WRITING(k);
    TRY(keyring_require_tree(k));
    for (size_t i = 0; i < count; i++)
        TRY(destroy_survey(k, &targets[i]));
    TRY(record(context));
    kvs_status status = KVS_OK;
    for (size_t i = 0; i < count; i++) {
        kvs_status fenced = fence(k, &targets[i]);
        status = fenced != KVS_OK ? fenced : status;
    }
    TRY(commit_erasure(k));
    return status;
}

static bool is_listed(const slot *it, const opaque_id *slot_ids, size_t count) {
    for (size_t i = 0; it && i < count; i++)
        if (opaque_id_equal(&it->id, &slot_ids[i]))
            return true;
    return false;
}

static pin_fate judge_by_generation(const pin *p, const void *id) {
    return opaque_id_equal(&p->generation, id) ? PIN_GENERATION_DESTROYED : PIN_SPARED;
}

static pin_fate judge_by_public(const pin *p, const void *id) {
    return p->is_public && opaque_id_equal(&p->user, id) ? PIN_CALLER_ERASED : PIN_SPARED;
}

void destroy_kill_pins(keyring *k, const slot *victim) {
    if (victim->kind == SLOT_PUBLIC) {
        pin_set_kill(&k->pins, judge_by_public, &victim->id);
        return;
    }
    if (victim->kind < SLOT_ORG || victim->kind > SLOT_USER) {
        pin_set_kill(&k->pins, judge_by_generation, &victim->id);
        return;
    }
    sighting s = {.level = (scope_level)(victim->kind - SLOT_ORG), .plan.user_id = victim->id};
    for (const slot *it = victim; it; it = it->parent)
        s.line.names[it->kind - SLOT_ORG] = slots_name(&k->slots, slot_text(it));
    pin_set_kill(&k->pins, judge_by_scope, &s);
}

/* In a fleet the scope stayed in use, perhaps under a generation that the plan does not know. */
static void destroy_around(keyring *k, const slot *listed) {
    if (listed->kind == SLOT_GENERATION && !listed->name_length)
        return;
    for (const slot *scope = listed->parent; scope; scope = scope->parent) {
        slot *around = slots_find(&k->slots, scope, SLOT_GENERATION, (slot_name){0});
        if (around) {
            destroy_kill_pins(k, around);
            destroy_slot(k, around);
        }
    }
}

/* The one user to renew comes last, or the scan would meet its new slot. */
static kvs_status destroy_listed(keyring *k, const opaque_id *slot_ids, size_t count, bool renew) {
    LOCKED(&k->mutex);
    pthread_cond_signal(&k->wake);
    slot *user = NULL;
    for (uint32_t index = 0; index < k->slots.leaf_count * SLOTS_PER_LEAF; index++) {
        slot *it = slots_at(&k->slots, index);
        if (!is_listed(it, slot_ids, count))
            continue;
        destroy_kill_pins(k, it); /* where the root came late, requests have been admitted */
        if (k->member && slot_is_live(it))
            destroy_around(k, it);
        promoted_fence(k, it);
        if (renew && !user && it->kind == SLOT_USER && slot_is_live(it))
            user = it;
        else
            destroy_slot(k, it);
    }
    return user ? renew_user(k, user) : KVS_OK;
}

kvs_status destroy_resume(keyring *k, const opaque_id *slot_ids, size_t count, bool renew) {
    WRITING(k);
    TRY(keyring_require_tree(k));
    kvs_status status = destroy_listed(k, slot_ids, count, renew);
    TRY(commit_erasure(k));
    return status;
}

/* One that still has a generation came after the erasure. */
static pin_fate judge_by_session(const pin *p, const void *context) {
    const opaque_id *pseudonyms = context;
    return opaque_id_equal(&p->pseudonym, &pseudonyms[0]) &&
                   opaque_id_equal(&p->session, &pseudonyms[1]) && !(p->stores && pin_alive(p))
               ? PIN_CALLER_ERASED
               : PIN_SPARED;
}

void destroy_cancel(keyring *k, const opaque_id *user_pseudonym,
                    const opaque_id *session_pseudonym) {
    if (opaque_id_is_set(session_pseudonym))
        pin_set_kill(&k->pins, judge_by_session,
                     (opaque_id[]){*user_pseudonym, *session_pseudonym});
}

kvs_status destroy_settle(keyring *k) {
    WRITING(k);
    return k->must_shred || k->member ? keyring_commit(k) : KVS_OK;
}

const root_provider *destroy_root(const keyring *k) {
    return k->options.root;
}
