/* Who may reuse whose state, and for how long. Declared in about.h. */
#include "base/encode.h"
#include "config/quantity.h"
#include "report/about.h"

static const char *rule_text(dossier *d, const policy *of, rule_id id) {
    buf text = {0};
    rule_format(id, policy_value(of, id), &text);
    return dossier_take(d, &text);
}

static bool is_wide(const policy *of) {
    return policy_value(of, RULE_REUSE)->number < SCOPE_USER;
}

static void add_reuse(dossier *d, const policy *of, const char *subject) {
    static const char *const meanings[] = {
        [SCOPE_ORG] = "All users of an org share cached state, and can probe for each other's "
                      "prompts.",
        [SCOPE_PROJECT] = "All users of a project share cached state, and can probe for each "
                          "other's prompts.",
        [SCOPE_USER] = "A request reuses only state of the same user.",
        [SCOPE_SESSION] = "A request reuses only state of the same session.",
        [SCOPE_REQUEST] = "No request reuses the state of another, and kvseal stores none.",
    };
    DOSSIER_ADD(d, "reuse", "Reuse scope", BASIS_CONFIGURED, rule_text(d, of, RULE_REUSE),
                meanings[policy_value(of, RULE_REUSE)->number], subject, is_wide(of));
}

static void add_retention(dossier *d, const policy *of, const char *subject) {
    DOSSIER_ADD(
        d, "retention", "Retention when idle", BASIS_CONFIGURED, rule_text(d, of, RULE_RETENTION),
        subject ? NULL : "A cache key that goes unused for this long is destroyed.", subject);
}

static void add_max_age(dossier *d, const policy *of, const char *subject) {
    DOSSIER_ADD(d, "max_age", "Maximum age", BASIS_CONFIGURED, rule_text(d, of, RULE_MAX_AGE),
                subject ? NULL : "A cache key is destroyed by this age, however busy it is.",
                subject);
}

static void add_responses(dossier *d, const policy *of, const char *subject) {
    static const char *const meanings[] = {
        [RESPONSES_OFF] = "Every request is answered by the engine.",
        [RESPONSES_EXACT] = "Answers are stored, sealed, and serve the same user's exact repeats. "
                            "All who share a key that names no user count as one user.",
        [RESPONSES_SEMANTIC] =
            "Questions, their vectors and answers are stored, sealed, and serve "
            "the same user's repeats and paraphrases. Questions also go to the embeddings model. "
            "A user can get the answer to an earlier question of theirs that was similar but not "
            "the same.",
    };
    uint64_t reuse = policy_value(of, RULE_RESPONSES)->number;
    DOSSIER_ADD(d, "responses", "Response cache", BASIS_CONFIGURED,
                rule_text(d, of, RULE_RESPONSES), meanings[reuse], subject,
                reuse == RESPONSES_SEMANTIC);
}

static bool is_risky(const policy *of, rule_id id) {
    uint64_t value = policy_value(of, id)->number;
    return (id == RULE_REUSE && is_wide(of)) || (id == RULE_SHARING && value) ||
           (id == RULE_RESPONSES && value == RESPONSES_SEMANTIC);
}

bool about_rule(const inquiry *q, dossier *d, rule_id id, about_value *add) {
    const policy *usual = policy_find(q->policy, q->org, (slice){0}).project;
    add(d, usual, NULL);
    size_t found = 0;
    bool risky = is_risky(usual, id), risky_unlisted = false;
    scope_path scope;
    for (size_t i = 0; policy_scope_at(q->policy, i, &scope); i++) {
        slice org = scope.names[SCOPE_ORG], project = scope.names[SCOPE_PROJECT];
        const policy *own = policy_find(q->policy, org, project).project;
        const policy *around =
            policy_find(q->policy, project.len ? org : q->org, (slice){0}).project;
        if (!about_concerns(q, org) ||
            policy_value(own, id)->number == policy_value(around, id)->number)
            continue;
        risky |= is_risky(own, id);
        if (found++ < DOSSIER_MAX_LISTED)
            add(d, own, about_scope(d, org, project));
        else
            risky_unlisted |= is_risky(own, id);
    }
    if (found > DOSSIER_MAX_LISTED)
        DOSSIER_ADD(d, "unlisted", "Further exceptions", BASIS_CONFIGURED,
                    dossier_count(d, found - DOSSIER_MAX_LISTED, "scope"),
                    "See kvseal policy show.", rule_name(id), risky_unlisted);
    return risky;
}

static bool shows_preamble(const inquiry *q, const preamble *p) {
    slice org = p->row.owner.names[SCOPE_ORG];
    if (preamble_is_gone(p) || (org.len && !about_concerns(q, org)))
        return false;
    if (!q->org.len || org.len || !p->row.model.len)
        return true;
    const model_settings *model = about_model_named(q, p->row.model);
    return model && about_shows_model(q, model);
}

static void add_preamble(dossier *d, const preamble_row *row) {
    const slice *owner = row->owner.names;
    const char *readers =
        owner[SCOPE_ORG].len ? about_scope(d, owner[SCOPE_ORG], owner[SCOPE_PROJECT]) : "every org";
    buf detail = {0};
    buf_printf(&detail, "Added %s for %s%.*s. Id ", about_time(d, row->created_ms),
               row->model.len ? "model " : "every model", SLICE_ARG(row->model));
    encode_hex(&detail, SLICE_OF(row->id));
    buf_u8(&detail, '.');
    DOSSIER_ADD(d, "preamble", "Preamble", BASIS_CONFIGURED,
                dossier_text(d, "shared by %s", readers), dossier_take(d, &detail),
                dossier_text(d, "%.*s", SLICE_ARG(row->name)));
}

static void add_preambles(const inquiry *q, dossier *d) {
    SCOPED(catalog_listing) all = {0};
    catalog_list(q->preambles, &all);
    const preamble *shown[CATALOG_MAX];
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (shows_preamble(q, all.items[i]))
            shown[count++] = all.items[i];
    DOSSIER_ADD(d, "preambles", "Public preambles", BASIS_CONFIGURED,
                count ? dossier_count(d, count, "preamble") : "none",
                "Registered text, such as a system prompt, whose state is shared on purpose across "
                "reuse scopes. kvseal computes it itself; all that follows it stays private.");
    for (size_t i = 0; i < count; i++)
        add_preamble(d, &shown[i]->row);
}

void about_isolation(const inquiry *q, dossier *d) {
    dossier_section(d, "isolation", "Isolation", NULL);
    about_rule(q, d, RULE_REUSE, add_reuse);
    DOSSIER_ADD(d, "salt_policy", "Salt policy", BASIS_CONFIGURED, "set by kvseal",
                "The salt is an HMAC-SHA256 of the model under a random secret of the caller's "
                "authenticated reuse scope. A client's own salt or slot is dropped. llama-server "
                "has no salt, so there kvseal assigns every slot.");
    DOSSIER_ADD(d, "without_salt", "A request without a salt", BASIS_CONFIGURED,
                "isolated like any other",
                "Clients need send none. If no key can be had for its scope, a request runs "
                "uncached, under a random salt. Without a valid credential it is refused.");
    DOSSIER_ADD(d, "without_user", "A request that names no user", BASIS_CONFIGURED,
                "counts as a user of its API key",
                "All such requests under one project key are one user. Under a gateway key they "
                "are refused.");
    add_preambles(q, d);
    about_promotion(q, d);
    about_rule(q, d, RULE_RESPONSES, add_responses);
}

static const char *eviction_of(dossier *d, const tier_settings *tier) {
    if (!tier_is_remote(tier->type))
        return tier->type == TIER_MEMORY ? "least recently used block" : "oldest segment";
    buf text = {0};
    buf_text(&text, "least recently used block, and any older than ");
    quantity_write_duration(&text, tier->max_age_ms);
    return dossier_take(d, &text);
}

void about_retention(const inquiry *q, dossier *d) {
    dossier_section(d, "retention", "Retention and eviction", NULL);
    about_rule(q, d, RULE_RETENTION, add_retention);
    about_rule(q, d, RULE_MAX_AGE, add_max_age);
    const settings *s = policy_settings(q->policy);
    for (const tier_settings *tier = s->tiers; tier < s->tiers + s->tier_count; tier++) {
        buf detail = {0};
        buf_text(&detail, "The tier holds up to ");
        quantity_write_size(&detail, tier->size);
        buf_text(&detail, " for all orgs together.");
        DOSSIER_ADD(d, "eviction", "Eviction", BASIS_CONFIGURED, eviction_of(d, tier),
                    dossier_take(d, &detail), tier_kind_names[tier->type]);
    }
    if (!s->tier_count)
        DOSSIER_ADD(d, "eviction", "Eviction", BASIS_CONFIGURED, "no tier is configured");
}
