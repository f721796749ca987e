/* The policy in force, and changes to it. Any thread may call; only policies_follow never blocks.
 */
#pragma once

#include "identity/policy.h"

typedef struct policies policies;

enum { POLICIES_MAX_SCOPES = 100000, POLICIES_MAX_PER_ORG = 2000 };

/* `d` must outlive it, and it must outlive any keyring that follows its rules. */
KVS_MUST_USE kvs_status policies_open(db *d, const settings *s, policies **out);
void policies_free(policies *p);
DEFINE_OWNED(policies, policies_free)

/* Makes *held, which starts as NULL and which the caller releases in the end, the snapshot in
 * force. Takes a lock only after a change. */
const policy_snapshot *policies_follow(policies *p, policy_snapshot **held);

typedef struct {
    slice org, project;
    policy_author author;
    bool named[RULE_COUNT];   /* the rules that change */
    slice values[RULE_COUNT]; /* as text; empty to unset. An operator unsets for org admins too */
} policy_change;

/* Stores all of the change or none, and puts it in force. KVS_DENIED if an org admin asks for more
 * than the operator allows. `destroyed` then says whether the generations that it affects are gone;
 * if not, the keyring keeps trying. */
KVS_MUST_USE kvs_status policies_change(policies *p, keyring *k, const policy_change *change,
                                        outcome *destroyed);

/* Takes the defaults of new settings, and destroys the generations that they affect. */
KVS_MUST_USE kvs_status policies_configure(policies *p, keyring *k, const settings *s);

/* Puts in force what another node has stored. A lease depends on it, so it waits for no sweep: the
 * keyring's thread destroys what it affects. */
KVS_MUST_USE kvs_status policies_reload(policies *p, keyring *k);
