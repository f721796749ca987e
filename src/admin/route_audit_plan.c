/* The admin route for the audit plan. It shows the odds and the audits that have ended, and never
 * who is being audited. */
#include "admin/routes.h"
#include "base/clock.h"
#include "config/quantity.h"
#include "watch/auditor.h"
#include "watch/plan.h"
#include "json/write.h"

enum { MOST_LISTED = 1000 };

static void write_projects(buf *out, const plan *p, const scope_path *within) {
    uint64_t total = 0;
    jwrite_open(out, "projects", '[');
    for (size_t i = 0; i < p->count; i++) {
        const plan_entry *e = &p->entries[i];
        if (!scope_covers(within, slice_text(e->org), slice_text(e->project)) ||
            ++total > MOST_LISTED)
            continue;
        jwrite_open(out, NULL, '{');
        jwrite_text(out, "org", e->org);
        jwrite_text(out, "project", e->project);
        jwrite_u64(out, "value_at_risk", e->value_at_risk);
        jwrite_u64(out, "alerts", e->alerts);
        jwrite_double(out, "payoff", e->payoff);
        jwrite_double(out, "probability", p->probabilities[i]);
        buf_u8(out, '}');
    }
    buf_u8(out, ']');
    jwrite_u64(out, "projects_total", total);
}

static void write_summary(buf *out, const origami_outcome *of) {
    jwrite_open(out, "summary", '{');
    jwrite_double(out, "level", of->level);
    jwrite_double(out, "uniform_level", of->uniform_level);
    jwrite_double(out, "gain", of->gain);
    jwrite_double(out, "gini", of->gini);
    buf_u8(out, '}');
}

static void write_audit(void *out, const deep_audit *audit) {
    jwrite_open(out, NULL, '{');
    jwrite_time(out, "time", audit->wall_ms);
    jwrite_text(out, "org", audit->org);
    jwrite_text(out, "project", audit->project);
    auditor_write_outcome(out, audit);
    buf_u8(out, '}');
}

static kvs_status show(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    if (scope_depth(&path) > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "audits are planned by project; write ORG or ORG/PROJECT");
    node *n = call->node;
    OWNED(policy_snapshot) held = NULL;
    SCOPED(plan) p = {0};
    TRY(plan_make(n->keyring, n->db, policies_follow(n->policies, &held), clock_wall_ms(), &p));

    buf *out = call->reply;
    jwrite_u64(out, "budget", p.settings.budget);
    jwrite_u64(out, "period_s", p.settings.period_ms / 1000);
    jwrite_double(out, "catch_rate", (double)p.settings.catch_rate / QUANTITY_WHOLE);
    if (!scope_depth(&call->caller->reach))
        write_summary(out, &p.outcome);
    write_projects(out, &p, &path);
    jwrite_open(out, "audits", '[');
    if (n->auditor)
        auditor_each(n->auditor, &path, write_audit, out);
    buf_u8(out, ']');
    return KVS_OK;
}

const admin_route route_audit_plan = {
    "POST",
    "/v1/audit/plan",
    "Show how likely each project is to get a deep audit, and the latest outcomes",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "ORG[/PROJECT]"}, {0}},
    (const admin_field[]){{"budget", ADMIN_NUMBER, true, "audits a period on each node, at most"},
                          {"period_s", ADMIN_NUMBER, true, "how long one draw lasts"},
                          {"summary", ADMIN_OBJECT, false,
                           "the gain over uniform audits, for those who see all orgs"},
                          {"projects", ADMIN_LIST, true, "highest payoff first; at most 1,000"},
                          {"projects_total", ADMIN_NUMBER, true, "in the scope"},
                          {"audits", ADMIN_LIST, true, "this node's latest, newest first"},
                          {0}},
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = show};
