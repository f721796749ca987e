/* Where selective sharing is on, what guards it, and the risk that remains. Declared in about.h. */
#include "report/about.h"

static void add_setting(dossier *d, const policy *of, const char *subject) {
    bool on = policy_value(of, RULE_SHARING)->number;
    DOSSIER_ADD(d, "sharing", "Selective sharing", BASIS_CONFIGURED, on ? "selective" : "off",
                on ? "A prefix that passes the checks becomes reusable by all who share in the "
                     "org. Any erasure in the org, retention or a probing alert destroys it."
                   : "No tenant's prompt is promoted beyond its reuse scope.",
                subject, on);
}

void about_promotion(const inquiry *q, dossier *d) {
    if (!about_rule(q, d, RULE_SHARING, add_setting))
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
