#include "watch/plan.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/calendar.h"
#include "config/quantity.h"
#include "db/alert_history.h"
#include "keys/projects.h"

typedef struct {
    const scope_path *within;
    arena *memory;
    buf entries;
} listing;

static void add_project(void *context, slice org, slice project) {
    listing *l = context;
    if (!scope_covers(l->within, org, project))
        return;
    plan_entry e = {arena_text(l->memory, org), arena_text(l->memory, project)};
    l->entries.failed |= !e.org || !e.project;
    buf_add(&l->entries, SLICE_OF(e));
}

static int by_name(const void *a, const void *b) {
    const plan_entry *x = a, *y = b;
    int order = strcmp(x->org, y->org);
    return order ? order : strcmp(x->project, y->project);
}

static int by_payoff(const void *a, const void *b) {
    const plan_entry *x = a, *y = b;
    return x->payoff < y->payoff ? 1 : x->payoff > y->payoff ? -1 : by_name(a, b);
}

kvs_status plan_list(keyring *k, const scope_path *within, plan *out) {
    listing l = {within, &out->memory};
    projects_each(k, add_project, &l);
    out->entries = (plan_entry *)(void *)l.entries.ptr;
    TRY(buf_status(&l.entries));
    out->count = l.entries.len / sizeof(plan_entry);
    if (out->count)
        qsort(out->entries, out->count, sizeof(plan_entry), by_name);
    return KVS_OK;
}

static void take_alerts(void *context, slice org, slice project, uint64_t alerts) {
    plan *p = context;
    plan_entry wanted = {arena_text(&p->memory, org), arena_text(&p->memory, project)};
    plan_entry *found = wanted.org && wanted.project
                            ? bsearch(&wanted, p->entries, p->count, sizeof wanted, by_name)
                            : NULL;
    if (found)
        found->alerts = alerts;
}

static kvs_status solve(plan *p) {
    origami_target *targets = arena_alloc(&p->memory, p->count * sizeof *targets);
    if (!targets || !(p->probabilities = arena_alloc(&p->memory, p->count * sizeof(double))))
        return FAIL_NO_MEMORY();
    double escapes = (double)(QUANTITY_WHOLE - p->settings.catch_rate) / QUANTITY_WHOLE;
    for (size_t i = 0; i < p->count; i++)
        targets[i] = (origami_target){p->entries[i].payoff, p->entries[i].payoff * escapes};
    return origami_solve(targets, p->count, (double)p->settings.budget, p->probabilities,
                         &p->outcome);
}

kvs_status plan_make(keyring *k, db *d, const policy_snapshot *rules, uint64_t now_ms, plan *out) {
    out->settings = policy_settings(rules)->audit_plan;
    TRY(plan_list(k, &(scope_path){0}, out));
    if (!out->count)
        return KVS_OK;
    uint64_t history_ms = (uint64_t)PLAN_HISTORY_DAYS * CALENDAR_DAY_MS;
    TRY(alert_history_each(d, now_ms - MIN(now_ms, history_ms), take_alerts, out));
    for (plan_entry *e = out->entries; e < out->entries + out->count; e++) {
        const policy *of = policy_find(rules, slice_text(e->org), slice_text(e->project)).project;
        e->value_at_risk = policy_value(of, RULE_VALUE_AT_RISK)->number;
        e->payoff = (double)e->value_at_risk * (double)(1 + MIN(e->alerts, PLAN_MOST_ALERTS));
    }
    qsort(out->entries, out->count, sizeof(plan_entry), by_payoff);
    return solve(out);
}

void plan_cleanup(plan *p) {
    free(p->entries);
    arena_cleanup(&p->memory);
}
