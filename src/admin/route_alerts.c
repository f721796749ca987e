/* The admin routes for alerts and the responses to them. */
#include "admin/routes.h"
#include "base/clock.h"
#include "watch/alert.h"
#include "json/write.h"

enum { USUAL_LIMIT = 100, MOST_LIMIT = 10000 };

/* The node's own alerts name no org, so a caller who is confined to one sees none of them. */
static kvs_status list_alerts(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    if (scope_depth(&path) > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "alerts are listed by org or project; write ORG or ORG/PROJECT");
    uint64_t limit = route_number(call, "limit", USUAL_LIMIT);
    if (!limit || limit > MOST_LIMIT)
        return FAIL(KVS_INVALID, "the limit must be from 1 to %d", MOST_LIMIT);
    watch_settle(call->node->watch);
    uint64_t now_ms = clock_wall_ms();
    alert_filter filter = {.org = path.names[SCOPE_ORG],
                           .project = path.names[SCOPE_PROJECT],
                           .kind = route_text(call, "kind"),
                           .in_force_at_ms = route_flag(call, "in_force") ? now_ms : 0,
                           .limit = limit + 1};
    SCOPED(buf) rows = {0};
    TRY(alert_rows_read(call->node->db, &filter, &rows));
    jwrite_open(call->reply, "alerts", '[');
    for (size_t i = 0; i < alert_rows_in(&rows) && i < limit; i++) {
        jwrite_open(call->reply, NULL, '{');
        alert_write(call->reply, alert_rows_at(&rows, i), now_ms);
        buf_u8(call->reply, '}');
    }
    buf_u8(call->reply, ']');
    jwrite_bool(call->reply, "more", alert_rows_in(&rows) > limit);
    return KVS_OK;
}

/* A response that the operator's policy asks for is not the org's to end. */
static kvs_status check_may_lift(const admin_call *call, const alert_row *row) {
    if (call->caller->role == ROLE_OPERATOR)
        return KVS_OK;
    OWNED(policy_snapshot) held = NULL;
    const policy *rules = policy_find(policies_follow(call->node->policies, &held),
                                      slice_text(row->org), slice_text(row->project))
                              .project;
    bool probing = strcmp(row->kind, alert_kind(FOUND_PROBING)) == 0;
    if (rules->rules[probing ? RULE_ON_PROBING : RULE_ON_ANOMALY].operators->number == ACTION_ALERT)
        return KVS_OK;
    return FAIL(KVS_DENIED, "the operator's policy asks for a response, so only an operator may "
                            "lift it");
}

static kvs_status end_response(db *d, void *context) {
    const alert_row *row = context;
    return alert_rows_lift(d, &row->id, row->until_ms);
}

static kvs_status lift(admin_call *call) {
    opaque_id id = {0};
    TRY(route_id(call, "id", &id));
    watch_settle(call->node->watch);
    alert_filter filter = {.id = SLICE_OF(id),
                           .org = call->caller->reach.names[SCOPE_ORG],
                           .in_force_at_ms = clock_wall_ms(),
                           .limit = 1};
    SCOPED(buf) rows = {0};
    TRY(alert_rows_read(call->node->db, &filter, &rows));
    if (!rows.ptr)
        return FAIL(KVS_NOT_FOUND, "no alert with that id has a response in force; see `kvseal "
                                   "alerts --in-force`");
    alert_row *row = alert_rows_at(&rows, 0);
    TRY(check_may_lift(call, row));
    SCOPED(buf) details = {0};
    jwrite_hex(&details, "id", SLICE_OF(id));
    jwrite_text(&details, "action", alert_action_name(row->action));
    scope_path path = {{slice_text(row->org), slice_text(row->project)}};
    TRY_IN(route_log(call, "response-lift", &path, &details), "the response stays");
    row->until_ms = filter.in_force_at_ms;
    TRY_IN(db_write(call->node->db, end_response, row), "that is logged, but the response stays");
    watch_settle(call->node->watch);
    alert_write(call->reply, row, row->until_ms);
    return KVS_OK;
}

const admin_route route_alerts = {
    "POST",
    "/v1/alerts",
    "List alerts, the latest first",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "ORG[/PROJECT]"},
                          {"kind", ADMIN_TEXT, false, "such as probing"},
                          {"in_force", ADMIN_FLAG, false, "only those whose response is in force"},
                          {"limit", ADMIN_NUMBER, false, "1 to 10,000; by default 100"},
                          {0}},
    (const admin_field[]){{"alerts", ADMIN_LIST, true, "see docs/watch.md"},
                          {"more", ADMIN_FLAG, true, "whether the limit left some out"},
                          {0}},
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = list_alerts};

const admin_route route_alerts_lift = {
    "POST",
    "/v1/alerts/lift",
    "End the response to an alert",
    (const admin_field[]){{"id", ADMIN_TEXT, true, "the alert's"}, {0}},
    (const admin_field[]){{"id", ADMIN_TEXT, true, "with the rest of the alert, as it is listed"},
                          {"response", ADMIN_OBJECT, true, "action, until, in_force"},
                          {0}},
    .roles = FOR_ORG_ADMIN,
    .handle = lift};
