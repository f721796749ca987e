/* The admin route that issues a signed evidence report. */
#include "admin/routes.h"
#include "base/clock.h"
#include "db/certificate_rows.h"
#include "keys/names.h"
#include "report/inquiry.h"
#include "report/report.h"
#include "json/tree.h"
#include "json/write.h"

typedef struct {
    slice org;
    bool found;
} org_search;

static kvs_status see_credential(void *context, const credential_row *row) {
    org_search *search = context;
    search->found |= slice_equal(row->org, search->org);
    return KVS_OK;
}

static kvs_status see_certificate(void *context, const certificate_row *row) {
    (void)row;
    ((org_search *)context)->found = true;
    return KVS_OK;
}

/* A typo must not give a clean report. An org that was erased still has its certificate. */
static kvs_status require_org(const node *n, const policy_snapshot *rules, slice org) {
    SCOPED(buf) projects = {0};
    TRY(names_of_projects(n->keyring, org, &projects));
    org_search search = {org, projects.len || policy_count(rules, org)};
    if (!search.found) {
        TRY(credential_rows_each(n->db, see_credential, &search));
        TRY(certificate_rows_list(n->db, &(certificate_filter){org, .limit = 1}, see_certificate,
                                  &search));
    }
    return search.found ? KVS_OK
                        : names_refuse_unknown(n->keyring, &(scope_path){{org}}, SCOPE_ORG);
}

/* During a reload, the roster also has engines that are starting or finishing their requests. */
static kvs_status describe_parts(const node *n, const settings *s, json_t **out) {
    SCOPED(buf) text = {0};
    buf_u8(&text, '{');
    jwrite_open(&text, "models", '[');
    for (const model_settings *model = s->models; model < s->models + s->model_count; model++)
        for (size_t i = 0; i < n->roster.count; i++)
            if (digest_equal(&engine_model(n->roster.engines[i])->written, &model->written))
                engine_describe(n->roster.engines[i], &text);
    buf_u8(&text, ']');
    jwrite_key(&text, "tiers");
    store_describe(n->store, &text);
    jwrite_key(&text, "keys");
    keyring_describe(n->keyring, &text);
    buf_u8(&text, '}');
    TRY(buf_status(&text));
    return jtree_parse(buf_slice(&text), out);
}

static kvs_status gather_facts(const admin_call *call, slice org, dossier *d) {
    const node *n = call->node;
    OWNED(policy_snapshot) held = NULL;
    const policy_snapshot *rules = policies_follow(n->policies, &held);
    if (org.len && !scope_depth(&call->caller->reach))
        TRY(require_org(n, rules, org));
    TRY(meter_flush(n->meter));
    OWNED(json_t) parts = NULL;
    TRY(describe_parts(n, policy_settings(rules), &parts));
    return inquiry_run(&(inquiry){org, clock_wall_ms(), rules, n->db, n->log, n->keyring,
                                  n->preambles, json_object_get(parts, "models"),
                                  json_object_get(parts, "tiers"), json_object_get(parts, "keys"),
                                  .auditor = n->auditor},
                       d);
}

static kvs_status issue(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    if (scope_depth(&path) > SCOPE_ORG + 1)
        return FAIL(KVS_INVALID, "a report covers one org or all; give ORG alone");
    report_format format = REPORT_JSON;
    if (json_object_get(call->input, "format"))
        TRY(report_format_parse(route_text(call, "format"), &format));

    SCOPED(dossier) facts = {0};
    TRY(gather_facts(call, path.names[SCOPE_ORG], &facts));
    SCOPED(buf) by = {0};
    const admin_caller *who = call->caller;
    order_write_actor(&by, "by", &(erase_actor){who->role, who->through, who->id});
    TRY(buf_status(&by));
    SCOPED(buf) file = {0};
    TRY(report_issue(call->node->log, &facts, path.names[SCOPE_ORG], format, buf_slice(&by),
                     &file));
    jwrite_slice(call->reply, "id", jtree_text(facts.root, "id"));
    jwrite_text(call->reply, "format", report_format_name(format));
    jwrite_u64(call->reply, "attention", facts.attention);
    jwrite_slice(call->reply, "report", buf_slice(&file));
    return KVS_OK;
}

const admin_route route_report = {
    "POST",
    "/v1/report",
    "Issue a signed evidence report",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "ORG; by default all that the caller sees"},
                          {"format", ADMIN_TEXT, false, "html, markdown or json (the default)"},
                          {0}},
    (const admin_field[]){{"id", ADMIN_TEXT, true, "as the report and the log have it"},
                          {"format", ADMIN_TEXT, true, "html, markdown or json"},
                          {"attention", ADMIN_NUMBER, true, "how many facts are marked"},
                          {"report", ADMIN_TEXT, true, "the text of the file"},
                          {0}},
    .needs_server = true,
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = issue};
