/* The report's section on deep audits. */
#include <inttypes.h>

#include "config/quantity.h"
#include "report/about.h"
#include "watch/auditor.h"

typedef struct {
    dossier *dossier;
    json_t *listed;
} listing;

/* A project's latest audit, and its latest that found something. */
static void add_audit(void *context, const deep_audit *audit) {
    const listing *l = context;
    dossier *d = l->dossier;
    bool attention =
        audit->verdict == PROOF_LEAKS || audit->verdict == PROOF_INCONCLUSIVE || audit->alerts;
    const char *scope = about_scope(d, slice_text(audit->org), slice_text(audit->project));
    const json_t *before = json_object_get(l->listed, scope);
    if (before && (json_is_true(before) || !attention))
        return;
    d->failed |= json_object_set_new(l->listed, scope, json_boolean(attention)) != 0;
    const char *alerts = audit->alerts == UINT64_MAX ? "an unknown number of alerts"
                                                     : dossier_count(d, audit->alerts, "alert");
    DOSSIER_ADD(
        d, "audit", "Deep audit", BASIS_MEASURED, auditor_verdict_name(audit->verdict),
        dossier_text(d, "Ended %s, with %s of %s, and %s under closer analysis: %s.",
                     about_time(d, audit->wall_ms), dossier_count(d, audit->proofs, "proof"),
                     dossier_count(d, audit->routes, "open route"), alerts, audit->evidence),
        scope, attention);
}

void about_audits(const inquiry *q, dossier *d) {
    const audit_plan_settings *s = &policy_settings(q->policy)->audit_plan;
    buf period = {0};
    quantity_write_duration(&period, s->period_ms);
    dossier_section(d, "audits", "Deep audits", NULL);
    DOSSIER_ADD(
        d, "audit_budget", "Projects audited", BASIS_CONFIGURED,
        dossier_text(d, "at most %" PRIu64 " every %s", s->budget, dossier_take(d, &period)),
        "Each node draws them in secret, by value at risk and recent alerts. The latest "
        "since this node started are listed; the log has them all.");
    json_auto_t *listed = json_object();
    if (q->auditor)
        auditor_each(q->auditor, &(scope_path){{q->org}}, add_audit, &(listing){d, listed});
}
