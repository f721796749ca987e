/* The admin route that lists projects. It names no user. */
#include "admin/routes.h"
#include "keys/names.h"
#include "json/write.h"

enum { MOST_PROJECTS = 20000 };

typedef struct {
    buf *out;
    const policy_snapshot *rules;
    size_t count;
} listing;

static void write_project(void *context, const project_facts *project) {
    listing *l = context;
    if (l->count++ >= MOST_PROJECTS)
        return;
    const slice *names = project->path.names;
    policy_pair in_force = policy_find(l->rules, names[SCOPE_ORG], names[SCOPE_PROJECT]);
    scope_level reuse = (scope_level)in_force.project->rules[RULE_REUSE].value->number;
    jwrite_open(l->out, NULL, '{');
    route_write_scope(l->out, &project->path);
    jwrite_text(l->out, "reuse", scope_level_name(reuse));
    jwrite_u64(l->out, "scopes", project->scopes);
    jwrite_u64(l->out, "generations", project->generations);
    buf_u8(l->out, '}');
}

static kvs_status list_projects(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    if (scope_depth(&path) > SCOPE_ORG + 1)
        return FAIL(KVS_INVALID, "projects are listed for an org or for all; write ORG or nothing");
    OWNED(policy_snapshot) held = NULL;
    listing l = {call->reply, policies_follow(call->node->policies, &held)};
    jwrite_open(l.out, "projects", '[');
    names_visit_projects(call->node->keyring, path.names[SCOPE_ORG], write_project, &l);
    buf_u8(l.out, ']');
    jwrite_u64(l.out, "total", l.count);
    return KVS_OK;
}

static const admin_field returns[] = {
    {"projects", ADMIN_LIST, true,
     "up to 20,000, in no order: scope, reuse, scopes (users and sessions), generations"},
    {"total", ADMIN_NUMBER, true, "how many there are"},
    {0},
};

const admin_route route_tenant_list = {
    "POST",
    "/v1/tenants/list",
    "List the projects in the key tree",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "ORG"}, {0}},
    returns,
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = list_projects};
