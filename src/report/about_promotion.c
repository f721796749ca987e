/* Where selective sharing is on, what guards it, and the risk that remains. Declared in about.h. */
#include <inttypes.h>

#include "report/about.h"

static bool shares(const inquiry *q, slice org, slice project) {
    return policy_value(policy_find(q->policy, org, project).project, RULE_SHARING)->number;
}

static void add_setting(dossier *d, bool on, const char *subject) {
    DOSSIER_ADD(d, "sharing", "Selective sharing", BASIS_CONFIGURED, on ? "selective" : "off",
                on ? "A prefix that passes the checks becomes reusable by all who share in the "
                     "org. Any erasure in the org, retention or a probing alert destroys it."
                   : "No tenant's prompt is promoted beyond its reuse scope.",
                subject, on);
}

/* The rule for the report's subject, and then each scope that departs from the one around it. */
static bool add_settings(const inquiry *q, dossier *d) {
    bool anywhere = shares(q, q->org, (slice){0});
    add_setting(d, anywhere, NULL);
    size_t found = 0;
    scope_path scope;
    for (size_t i = 0; policy_scope_at(q->policy, i, &scope); i++) {
        slice org = scope.names[SCOPE_ORG], project = scope.names[SCOPE_PROJECT];
        bool on = shares(q, org, project);
        if (!about_concerns(q, org) || on == shares(q, project.len ? org : q->org, (slice){0}))
            continue;
        anywhere |= on;
        if (found++ < DOSSIER_MAX_LISTED)
            add_setting(d, on, about_scope(d, org, project));
    }
    if (found > DOSSIER_MAX_LISTED)
        DOSSIER_ADD(d, "unlisted", "Further exceptions", BASIS_CONFIGURED,
                    dossier_count(d, found - DOSSIER_MAX_LISTED, "scope"),
                    "See kvseal policy show.", rule_name(RULE_SHARING), true);
    return anywhere;
}

void about_promotion(const inquiry *q, dossier *d) {
    if (!add_settings(q, d))
        return;
    const sharing_settings *s = &policy_settings(q->policy)->sharing;
    DOSSIER_ADD(
        d, "sharing_checks", "Checks before a promotion", BASIS_CONFIGURED,
        dossier_text(d, "sent by %s", dossier_count(d, s->min_users, "user")),
        dossier_text(d, "It must also pass the built-in patterns, %s, %s and %s.",
                     dossier_count(d, s->patterns.count, "further pattern"),
                     dossier_count(d, s->deny_lists.count, "deny-list"),
                     s->classifier.url ? "a classifier, which sees the text" : "no classifier"));
    DOSSIER_ADD(d, "sharing_risk", "Secrets that the checks miss", BASIS_UNKNOWN,
                .detail = dossier_text(
                    d,
                    "No check recognises every secret. Once one that they miss has been sent by "
                    "%s, anyone who shares in the org can confirm a guess at it. Someone who "
                    "commands %s can confirm a guess at what one other user sent.",
                    dossier_count(d, s->min_users, "user"),
                    dossier_count(d, s->min_users, "user name")),
                .attention = true);
}
