/* The admin routes for legal holds. */
#include <stdio.h>

#include "admin/route_erase.h"
#include "erase/holds.h"
#include "json/write.h"

static scope_path project_of(const hold_row *hold) {
    return (scope_path){{slice_text(hold->org), slice_text(hold->project)}};
}

/* The scope ends at the user, or at the project if the user's name went with a lost key tree. */
static void write_hold(const admin_call *call, const hold_row *hold) {
    buf *out = call->reply;
    scope_path path = project_of(hold);
    char room[SCOPE_NAME_MAX];
    SCOPED(buf) user = BUF_ON(room);
    if (hold->level >= SCOPE_USER)
        keyring_user_name(call->node->keyring, &path, &hold->user_id, &user);
    path.names[SCOPE_USER] = buf_slice(&user);
    jwrite_hex(out, "id", SLICE_OF(hold->id));
    jwrite_time(out, "set", hold->set_ms);
    jwrite_text(out, "level", scope_level_name(hold->level));
    route_write_scope(out, &path);
    jwrite_text(out, "reason", hold->reason);
    jwrite_open(out, "by", '{');
    jwrite_text(out, "name", hold->by_name);
    jwrite_text(out, "role", role_name(hold->by_role));
    if (opaque_id_is_set(&hold->by_id))
        jwrite_hex(out, "id", SLICE_OF(hold->by_id));
    buf_u8(out, '}');
}

/* Without the reason, which may well name the held person. */
static kvs_status log_hold(const admin_call *call, const char *kind, const hold_row *hold) {
    SCOPED(buf) details = {0};
    jwrite_hex(&details, "hold", SLICE_OF(hold->id));
    jwrite_text(&details, "level", scope_level_name(hold->level));
    if (route_text(call, "by").len)
        jwrite_slice(&details, "by_name", route_text(call, "by"));
    scope_path path = project_of(hold);
    return route_log(call, kind, &path, &details);
}

static kvs_status set(admin_call *call) {
    SCOPED(buf) names = {0};
    erase_order order;
    TRY(route_erase_order(call, &names, &order));
    slice reason = route_text(call, "reason"), by = route_text(call, "by");
    TRY(order_check_text("the reason", reason));
    TRY(order_check_text("the name of who sets it", by));
    hold_row hold = {0};
    snprintf(hold.reason, sizeof hold.reason, "%.*s", SLICE_ARG(reason));
    snprintf(hold.by_name, sizeof hold.by_name, "%.*s", SLICE_ARG(by));
    erase_context context = node_erase_context(call->node);
    TRY_IN(audit_writable(context.log), "nothing is held");
    TRY_IN(holds_set(&context, &order, &hold), "nothing is held");
    TRY_IN(log_hold(call, "hold-set", &hold), "the hold is in force, but that is not logged");
    write_hold(call, &hold);
    return KVS_OK;
}

static kvs_status list_holds(admin_call *call) {
    SCOPED(buf) names = {0};
    erase_order order;
    TRY(route_erase_order(call, &names, &order));
    destroy_target within = {order.who, order.level};
    if (order.level >= SCOPE_USER)
        TRY(destroy_survey(call->node->keyring, &within));
    slice org = order.who.path.names[SCOPE_ORG];
    SCOPED(buf) rows = {0};
    TRY(hold_rows_read(call->node->db, org, &rows));
    jwrite_open(call->reply, "holds", '[');
    for (size_t i = 0; i < holds_count(&rows); i++) {
        if (org.len && !holds_overlap(holds_at(&rows, i), &within))
            continue;
        jwrite_open(call->reply, NULL, '{');
        write_hold(call, holds_at(&rows, i));
        buf_u8(call->reply, '}');
    }
    buf_u8(call->reply, ']');
    return KVS_OK;
}

/* Logged first: a release that the log lacks would be worse than one that did not happen. */
static kvs_status release_found(const admin_call *call, const hold_row *hold) {
    if (hold->by_role == ROLE_OPERATOR && call->caller->role != ROLE_OPERATOR)
        return FAIL(KVS_DENIED, "an operator set that hold, and only an operator may release it");
    write_hold(call, hold);
    TRY_IN(log_hold(call, "hold-release", hold), "the hold stays");
    TRY_IN(holds_release(call->node->db, &hold->id), "the release is logged, but the hold stays");
    return KVS_OK;
}

static kvs_status release(admin_call *call) {
    opaque_id id = {0};
    TRY(route_id(call, "id", &id));
    TRY(order_check_text("the name of who releases it", route_text(call, "by")));
    SCOPED(buf) rows = {0};
    TRY(hold_rows_read(call->node->db, call->caller->reach.names[SCOPE_ORG], &rows));
    for (size_t i = 0; i < holds_count(&rows); i++)
        if (opaque_id_equal(&holds_at(&rows, i)->id, &id))
            return release_found(call, holds_at(&rows, i));
    return FAIL(KVS_NOT_FOUND, "no hold in force has that id; see `kvseal hold list`");
}

#define BY_FIELD                                                                                   \
    { "by", ADMIN_TEXT, false, "the name of who does it, which is logged" }

static const admin_field one_hold[] = {
    {"id", ADMIN_TEXT, true, "for its release"},
    {"set", ADMIN_TEXT, true, "when"},
    {"level", ADMIN_TEXT, true, "org, project, user or session"},
    {"scope", ADMIN_TEXT, true, "without the name of a session"},
    {"reason", ADMIN_TEXT, true, "may be empty"},
    {"by", ADMIN_OBJECT, true, "who set it: name, role, id"},
    {0},
};

const admin_route route_hold_set = {
    "POST",
    "/v1/holds/set",
    "Put a scope under a legal hold, which blocks its erasure",
    (const admin_field[]){{"scope", ADMIN_TEXT, true, "ORG[/PROJECT[/USER[/SESSION]]]"},
                          {"reason", ADMIN_TEXT, false, "shown with the hold, and not logged"},
                          BY_FIELD,
                          {0}},
    one_hold,
    .roles = FOR_ORG_ADMIN,
    .handle = set};

const admin_route route_hold_list = {
    "POST",
    "/v1/holds/list",
    "List the legal holds in force",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "only those that block its erasure"}, {0}},
    (const admin_field[]){{"holds", ADMIN_LIST, true, "each as /v1/holds/set gives it"}, {0}},
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = list_holds};

const admin_route route_hold_release = {
    "POST",
    "/v1/holds/release",
    "Release a legal hold",
    (const admin_field[]){{"id", ADMIN_TEXT, true, "from the list"}, BY_FIELD, {0}},
    one_hold,
    .roles = FOR_ORG_ADMIN,
    .handle = release};
