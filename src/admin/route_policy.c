/* The admin routes for policy. Each answers with the policy that is then in force. */
#include "admin/routes.h"
#include "json/write.h"

static kvs_status read_scope(const admin_call *call, size_t least, buf *names, scope_path *path) {
    TRY(route_scope(call, "scope", names, path));
    if (scope_depth(path) < least || scope_depth(path) > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "policy belongs to an org or a project; write ORG or ORG/PROJECT");
    return KVS_OK;
}

static void write_scope(buf *out, const char *key, const scope_path *path) {
    SCOPED(buf) text = {0};
    scope_format(&text, path);
    jwrite_slice(out, key, buf_slice(&text));
    out->failed |= text.failed;
}

static void write_rule(buf *out, rule_id id, const policy_rule *rule) {
    static const char *const origins[] = {"settings", "org", "project"};
    SCOPED(buf) text = {0};
    rule_format(id, rule->value, &text);
    jwrite_slice(out, "value", buf_slice(&text));
    jwrite_text(out, "from", origins[rule->origin]);
    jwrite_text(out, "set_by", rule->author == AUTHOR_OPERATOR ? "operator" : "org-admin");
    out->failed |= text.failed;
}

/* A project without a limit of its own shows its org's. One with both shows the org's too. */
static void write_in_force(buf *out, rule_id id, policy_pair rules, bool of_project) {
    const policy_rule *org = &rules.org->rules[id], *own = &rules.project->rules[id];
    bool limit = rule_kind_of(id) == RULE_LIMIT;
    if (!of_project || (limit && own->origin != FROM_PROJECT))
        own = org;
    jwrite_open(out, rule_name(id), '{');
    write_rule(out, id, own);
    if (limit && own != org && org->value->number != RULE_UNLIMITED) {
        jwrite_open(out, "org_limit", '{');
        write_rule(out, id, org);
        buf_u8(out, '}');
    }
    buf_u8(out, '}');
}

static void write_policy(const admin_call *call, const scope_path *path) {
    OWNED(policy_snapshot) held = NULL;
    const policy_snapshot *now = policies_follow(call->node->policies, &held);
    policy_pair rules = policy_find(now, path->names[SCOPE_ORG], path->names[SCOPE_PROJECT]);
    buf *out = call->reply;
    size_t depth = scope_depth(path);
    write_scope(out, "scope", path);
    jwrite_open(out, "policy", '{');
    for (rule_id id = 0; id < RULE_COUNT; id++)
        write_in_force(out, id, rules, depth > SCOPE_PROJECT);
    buf_u8(out, '}');
    jwrite_open(out, "scopes_with_rules", '[');
    scope_path inner;
    for (size_t i = 0; depth <= SCOPE_PROJECT && policy_scope_at(now, i, &inner); i++)
        if (scope_depth(&inner) > depth &&
            (!depth || slice_equal(inner.names[SCOPE_ORG], path->names[SCOPE_ORG])))
            write_scope(out, NULL, &inner);
    buf_u8(out, ']');
}

static kvs_status show(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(read_scope(call, 0, &names, &path));
    write_policy(call, &path);
    return KVS_OK;
}

static kvs_status log_change(const admin_call *call, const char *kind, const scope_path *path,
                             const policy_change *change) {
    SCOPED(buf) details = {0};
    jwrite_open(&details, "rules", '{');
    for (rule_id id = 0; id < RULE_COUNT; id++) {
        if (change->values[id].len)
            jwrite_slice(&details, rule_name(id), change->values[id]);
        else if (change->named[id])
            jwrite_raw(&details, rule_name(id), SLICE("null"));
    }
    buf_u8(&details, '}');
    return route_log(call, kind, path, &details);
}

typedef kvs_status change_reader(const admin_call *call, policy_change *change);

static kvs_status apply(admin_call *call, const char *kind, change_reader *read_change) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(read_scope(call, 1, &names, &path));
    policy_change change = {path.names[SCOPE_ORG], path.names[SCOPE_PROJECT],
                            call->caller->role == ROLE_OPERATOR ? AUTHOR_OPERATOR
                                                                : AUTHOR_ORG_ADMIN};
    TRY(read_change(call, &change));
    if (!memchr(change.named, true, sizeof change.named))
        return FAIL(KVS_INVALID, "name at least one rule");
    const node *n = call->node;
    outcome destroyed;
    TRY_IN(audit_writable(n->log), "nothing was changed");
    TRY(policies_change(n->policies, n->keyring, &change, &destroyed));
    TRY_IN(log_change(call, kind, &path, &change), "the policy is changed, but that is not logged");
    TRY_IN(outcome_restore(&destroyed), "the policy is changed, but its old keys are not yet gone");
    write_policy(call, &path);
    return KVS_OK;
}

static kvs_status read_values(const admin_call *call, policy_change *change) {
    for (rule_id id = 0; id < RULE_COUNT; id++) {
        change->named[id] = json_object_get(call->input, rule_name(id)) != NULL;
        change->values[id] = slice_trim(route_text(call, rule_name(id)));
        if (change->named[id] && !change->values[id].len)
            return FAIL(KVS_INVALID, "%s has no value; to inherit one, unset it", rule_name(id));
    }
    return KVS_OK;
}

static kvs_status read_names(const admin_call *call, policy_change *change) {
    for (slice rest = route_text(call, "rules"); rest.len;) {
        rule_id id;
        TRY(rule_find(slice_trim(slice_split(&rest, ',')), &id));
        change->named[id] = true;
    }
    return KVS_OK;
}

static kvs_status set(admin_call *call) {
    return apply(call, "policy-set", read_values);
}

static kvs_status unset(admin_call *call) {
    return apply(call, "policy-unset", read_names);
}

#define RULE_FIELD(id, name, kind, help) {name, ADMIN_TEXT, false, help},

static const admin_field returns[] = {
    {"scope", ADMIN_TEXT, true, "empty for the defaults"},
    {"policy", ADMIN_OBJECT, true, "for each rule: value, from, set_by, and any org_limit"},
    {"scopes_with_rules", ADMIN_LIST, true, "those inside it that have rules of their own"},
    {0},
};

const admin_route route_policy_show = {
    "POST",
    "/v1/policy/show",
    "Show the policy in force, and where each value comes from",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "ORG[/PROJECT]"}, {0}},
    returns,
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = show};

const admin_route route_policy_set = {
    "POST",
    "/v1/policy/set",
    "Set rules of an org or a project",
    (const admin_field[]){{"scope", ADMIN_TEXT, true, "ORG[/PROJECT]"}, RULES(RULE_FIELD){0}},
    returns,
    .roles = FOR_ORG_ADMIN,
    .spreads = true,
    .handle = set};

const admin_route route_policy_unset = {
    "POST",
    "/v1/policy/unset",
    "Let an org or a project inherit rules again",
    (const admin_field[]){{"scope", ADMIN_TEXT, true, "ORG[/PROJECT]"},
                          {"rules", ADMIN_TEXT, true, "their names, separated by commas"},
                          {0}},
    returns,
    .roles = FOR_ORG_ADMIN,
    .spreads = true,
    .handle = unset};
