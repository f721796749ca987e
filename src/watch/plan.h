/* The audit plan: what an attack on each project pays, and so how likely it is to be audited. */
#pragma once

#include "identity/policy.h"
#include "stats/origami.h"

/* Each recent alert adds a project's value to its payoff once more. The cap keeps a tenant from
 * drawing the audits away from others by raising alerts. */
enum { PLAN_HISTORY_DAYS = 7, PLAN_MOST_ALERTS = 4 };

typedef struct {
    const char *org, *project;
    uint64_t value_at_risk, alerts;
    double payoff;
} plan_entry;

/* Zero-initialise it. */
typedef struct {
    audit_plan_settings settings;
    plan_entry *entries;   /* highest payoff first */
    double *probabilities; /* in the same order */
    size_t count;
    origami_outcome outcome;
    arena memory;
} plan;

/* Only the names of the projects inside `within`, in their order. Blocks. */
KVS_MUST_USE kvs_status plan_list(keyring *k, const scope_path *within, plan *out);

/* For every project in the key tree. Blocks. */
KVS_MUST_USE kvs_status plan_make(keyring *k, db *d, const policy_snapshot *rules, uint64_t now_ms,
                                  plan *out);
void plan_cleanup(plan *p);
