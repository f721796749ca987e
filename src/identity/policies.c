#include "identity/policies.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/thread.h"
#include "db/change_rows.h"

struct policies {
    db *db;
    pthread_mutex_t changing; /* taken before any lock of the keyring, and not held for a sweep */
    pthread_mutex_t swapping; /* held to retain or replace `current` */
    policy_snapshot *_Atomic current;
};

kvs_status policies_open(db *d, const settings *s, policies **out) {
    OWNED(policy_snapshot) first = NULL;
    TRY(policy_load(d, s, &first));
    if (!(*out = malloc(sizeof **out)))
        return FAIL_NO_MEMORY();
    **out = (policies){d, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, TAKE(first)};
    return KVS_OK;
}

void policies_free(policies *p) {
    if (!p)
        return;
    policy_release(p->current);
    free(p);
}

const policy_snapshot *policies_follow(policies *p, policy_snapshot **held) {
    if (*held != p->current) {
        policy_release(*held);
        LOCKED(&p->swapping);
        *held = policy_retain(p->current);
    }
    return *held;
}

/* The keyring decides each request's reuse scope under its own lock, so no request that raced with
 * this can make a generation of the old policy after the keyring has swept. */
static void publish(policies *p, keyring *k, policy_snapshot *next) {
    OWNED(policy_snapshot) before = p->current; /* the keyring reads it until it has the next */
    {
        LOCKED(&p->swapping);
        p->current = next;
    }
    keyring_set_policy(k, &policy_settings(next)->cache, policy_keyring_rules(next));
}

static kvs_status check_models(const settings *s, const rule_value *listed) {
    for (size_t i = 0; i < listed->items.count; i++) {
        size_t at = 0;
        while (at < s->model_count && strcmp(s->models[at].name, listed->items.items[i]) != 0)
            at++;
        if (at == s->model_count)
            return FAIL(KVS_INVALID, "the settings have no model \"%s\"", listed->items.items[i]);
    }
    return KVS_OK;
}

static kvs_status check_within(rule_id id, const rule_value *value, const policy *around) {
    const rule_value *bound = around->rules[id].operators;
    if (rule_within(id, value, bound))
        return KVS_OK;
    SCOPED(buf) text = {0};
    rule_format(id, bound, &text);
    return FAIL(KVS_DENIED, "an org admin can only tighten what the operator allows, which is %s",
                buf_cstr(&text));
}

static kvs_status check_value(const policy_snapshot *now, const policy_change *change, rule_id id) {
    SCOPED(arena) memory = {0};
    rule_value value;
    TRY(rule_parse(id, change->values[id], &memory, &value));
    policy_pair pair = policy_find(now, change->org, change->project);
    if (change->author == AUTHOR_ORG_ADMIN) {
        if (rule_is_estimate(id))
            return FAIL(KVS_DENIED, "only an operator may set it");
        if (change->project.len)
            TRY(check_within(id, &value, pair.project));
        if (!change->project.len ||
            (rule_kind_of(id) == RULE_LIMIT && value.number != RULE_UNLIMITED))
            TRY(check_within(id, &value, pair.org));
    }
    if (id == RULE_RESPONSES && value.number == RESPONSES_SEMANTIC &&
        !policy_settings(now)->cache.embeddings_model)
        return FAIL(KVS_INVALID, "`semantic` needs cache.embeddings_model in the settings");
    return id == RULE_MODELS ? check_models(policy_settings(now), &value) : KVS_OK;
}

typedef struct {
    const policy_change *change;
    const policy_snapshot *now;
    policy_snapshot *next;
} amendment;

static kvs_status check_room(const amendment *a, slice org, size_t most) {
    size_t count = policy_count(a->next, org);
    if (count <= most || count <= policy_count(a->now, org))
        return KVS_OK;
    return FAIL(KVS_TOO_LARGE, "at most %d scopes of one org, and %d in all, can have rules",
                POLICIES_MAX_PER_ORG, POLICIES_MAX_SCOPES);
}

/* Loads inside the transaction, so that nothing can fail between the commit and its effect. */
static kvs_status amend(db *d, void *context) {
    amendment *a = context;
    const policy_change *c = a->change;
    for (rule_id id = 0; id < RULE_COUNT; id++) {
        policy_row row = {c->org, c->project, c->author, slice_text(rule_name(id)), c->values[id]};
        if (!c->named[id])
            continue;
        TRY(policy_rows_put(d, &row));
        row.author = AUTHOR_ORG_ADMIN;
        if (!row.value.len)
            TRY(policy_rows_put(d, &row));
    }
    TRY(policy_rows_count_change(d, c->org));
    TRY(change_rows_append(d, CHANGE_POLICY, (slice){0}));
    TRY(policy_load(d, policy_settings(a->now), &a->next));
    TRY(check_room(a, c->org, POLICIES_MAX_PER_ORG));
    return check_room(a, (slice){0}, POLICIES_MAX_SCOPES);
}

static kvs_status store_change(policies *p, keyring *k, const policy_change *change) {
    LOCKED(&p->changing);
    amendment a = {change, p->current};
    for (rule_id id = 0; id < RULE_COUNT; id++)
        if (change->values[id].len)
            TRY_IN(check_value(a.now, change, id), "%s", rule_name(id));
    kvs_status status = db_write(p->db, amend, &a);
    if (status == KVS_OK)
        publish(p, k, a.next);
    else
        policy_release(a.next);
    return status;
}

kvs_status policies_change(policies *p, keyring *k, const policy_change *change,
                           outcome *destroyed) {
    TRY(store_change(p, k, change));
    outcome_save(destroyed, keyring_sweep_policy(k));
    return KVS_OK;
}

/* With NULL, under the settings in force. */
static kvs_status load(policies *p, keyring *k, const settings *s) {
    LOCKED(&p->changing);
    policy_snapshot *next;
    TRY(policy_load(p->db, s ? s : policy_settings(p->current), &next));
    publish(p, k, next);
    return KVS_OK;
}

kvs_status policies_configure(policies *p, keyring *k, const settings *s) {
    TRY(load(p, k, s));
    return keyring_sweep_policy(k);
}

kvs_status policies_reload(policies *p, keyring *k) {
    TRY(load(p, k, NULL));
    keyring_sweep_policy_later(k);
    return KVS_OK;
}
