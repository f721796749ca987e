/* The admin route that lists projects. It names no user. */
#include "admin/routes.h"
#include "keys/projects.h"
#include "watch/plan.h"
#include "json/write.h"

enum { MOST_PROJECTS = 20000 };

static void write_project(const admin_call *call, const policy_snapshot *rules, slice org,
                          slice project) {
    const rule_value *reuse = policy_value(policy_find(rules, org, project).project, RULE_REUSE);
    project_size size = projects_size(call->node->keyring, org, project);
    buf *out = call->reply;
    jwrite_open(out, NULL, '{');
    route_write_scope(out, &(scope_path){{org, project}});
    jwrite_text(out, "reuse", scope_level_name((scope_level)reuse->number));
    jwrite_u64(out, "scopes", size.scopes);
    jwrite_u64(out, "generations", size.generations);
    buf_u8(out, '}');
}

static kvs_status list_projects(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    if (scope_depth(&path) > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "users are not listed; write ORG or ORG/PROJECT");
    SCOPED(plan) all = {0};
    TRY(plan_list(call->node->keyring, &path, &all));
    OWNED(policy_snapshot) held = NULL;
    const policy_snapshot *rules = policies_follow(call->node->policies, &held);
    jwrite_open(call->reply, "projects", '[');
    for (size_t i = 0; i < all.count && i < MOST_PROJECTS; i++)
        write_project(call, rules, slice_text(all.entries[i].org),
                      slice_text(all.entries[i].project));
    buf_u8(call->reply, ']');
    jwrite_u64(call->reply, "projects_total", all.count);
    return KVS_OK;
}

static const admin_field returns[] = {
    {"projects", ADMIN_LIST, true,
     "up to 20,000, by name: scope, reuse, scopes (users and sessions), generations"},
    {"projects_total", ADMIN_NUMBER, true, "how many there are"},
    {0},
};

const admin_route route_tenant_list = {
    "POST",
    "/v1/tenants/list",
    "List the projects in the key tree",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "ORG[/PROJECT]"}, {0}},
    returns,
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = list_projects};
