/* An immutable snapshot of every org's and project's policy. Counted; any thread may call.
 *
 * The operator's rules run from the settings to the org to the project, and the nearest wins. An
 * org admin's run from the org to the project in the same way. What is in force is what both
 * allow, so an org admin can never loosen. Limits are not handed down: an org's own limit bounds
 * the sum of its projects. */
#pragma once

#include "db/policy_rows.h"
#include "keys/keyring.h"

typedef enum { FROM_SETTINGS, FROM_ORG, FROM_PROJECT } policy_origin;

typedef struct {
    const rule_value *value;
    const rule_value *operators; /* what would be in force without the org's admins */
    policy_origin origin;
    policy_author author;
} policy_rule;

typedef struct {
    policy_rule rules[RULE_COUNT];
} policy;

/* Both last as long as the snapshot. The limits in `project` are the project's alone. */
typedef struct {
    const policy *org, *project;
} policy_pair;

typedef struct policy_snapshot policy_snapshot;

/* Reads the database. The snapshot retains `s`. */
KVS_MUST_USE kvs_status policy_load(db *d, const settings *s, policy_snapshot **out);
policy_snapshot *policy_retain(policy_snapshot *p);
void policy_release(policy_snapshot *p);
DEFINE_OWNED(policy_snapshot, policy_release)

/* Any names will do: those without rules inherit. An empty project stands for one with none. */
policy_pair policy_find(const policy_snapshot *p, slice org, slice project);

static inline const rule_value *policy_value(const policy *of, rule_id id) {
    return of->rules[id].value;
}

/* Differs once any of `rules` does, and after each change to the org's policy, even one that is
 * undone. */
digest policy_digest(const policy_snapshot *p, slice org, const policy *rules);

/* Whether a rule that chooses a word is other than `off` for the org, or any of its projects. */
bool policy_is_on_within(const policy_snapshot *p, slice org, rule_id id);

const settings *policy_settings(const policy_snapshot *p);
/* Reuse and retention, as the keyring asks for them. They last as long as the snapshot. */
const keyring_rules *policy_keyring_rules(const policy_snapshot *p);

/* How many scopes have rules of their own: in that org, or in all if it is empty. */
size_t policy_count(const policy_snapshot *p, slice org);
/* Those scopes, in order. False past the last. */
bool policy_scope_at(const policy_snapshot *p, size_t index, scope_path *out);
