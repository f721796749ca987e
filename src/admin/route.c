#include "admin/route.h"

#include "base/clock.h"
#include "base/diag.h"
#include "base/encode.h"
#include "base/thread.h"
#include "config/spelling.h"
#include "json/write.h"

static const char *const codes[] = {
    [KVS_INVALID] = "invalid",
    [KVS_TOO_LARGE] = "too-large",
    [KVS_NOT_FOUND] = "not-found",
    [KVS_CONFLICT] = "conflict",
    [KVS_UNKNOWN_KEY] = "unknown-key",
    [KVS_DENIED] = "denied",
    [KVS_BUSY] = "busy",
    [KVS_UNAVAILABLE] = "unavailable",
    [KVS_TIMEOUT] = "timeout",
    [KVS_CANCELLED] = "cancelled",
    [KVS_ERASED] = "erased",
    [KVS_TAMPERED] = "tampered",
    [KVS_NEWER] = "newer",
    [KVS_IO] = "io",
    [KVS_NO_MEMORY] = "no-memory",
};

static kvs_status check_type(const admin_field *field, const json_t *value) {
    if (field->type == ADMIN_TEXT && !json_is_string(value))
        return FAIL(KVS_INVALID, "\"%s\" must be a string", field->name);
    if (field->type == ADMIN_NUMBER && (!json_is_integer(value) || json_integer_value(value) < 0))
        return FAIL(KVS_INVALID, "\"%s\" must be a whole number, zero or more", field->name);
    if (field->type == ADMIN_FLAG && !json_is_boolean(value))
        return FAIL(KVS_INVALID, "\"%s\" must be true or false", field->name);
    if (field->type == ADMIN_LIST && !json_is_array(value))
        return FAIL(KVS_INVALID, "\"%s\" must be a list", field->name);
    if (field->type == ADMIN_OBJECT && !json_is_object(value))
        return FAIL(KVS_INVALID, "\"%s\" must be an object", field->name);
    return KVS_OK;
}

/* An unknown member is refused, not skipped: a newer client's "dry_run" must not erase. */
static kvs_status check_member(const admin_route *route, const char *name, const json_t *value) {
    SCOPED(spelling) guess = {.typed = name};
    for (const admin_field *field = route->fields; field && field->name; field++) {
        if (strcmp(field->name, name) == 0)
            return check_type(field, value);
        spelling_offer(&guess, field->name);
    }
    return FAIL(KVS_INVALID, "unknown member \"%.64s\"; %s", name,
                guess.known.len ? spelling_advice(&guess) : "this route takes none");
}

static kvs_status read_input(const admin_route *route, slice body, json_t **out) {
    json_error_t error;
    if (!body.len)
        body = SLICE("{}");
    *out = json_loadb((const char *)body.ptr, body.len, JSON_REJECT_DUPLICATES, &error);
    if (!*out)
        return FAIL(KVS_INVALID, "the body is not valid JSON: %s", error.text);
    if (!json_is_object(*out))
        return FAIL(KVS_INVALID, "the body must be a JSON object");
    for (void *at = json_object_iter(*out); at; at = json_object_iter_next(*out, at))
        TRY(check_member(route, json_object_iter_key(at), json_object_iter_value(at)));
    for (const admin_field *field = route->fields; field && field->name; field++)
        if (field->required && !json_object_get(*out, field->name))
            return FAIL(KVS_INVALID, "\"%s\" is missing: %s", field->name, field->help);
    return KVS_OK;
}

const admin_caller route_local_caller = {ROLE_OPERATOR, .through = "state-folder"};

static kvs_status check_role(const admin_route *route, const admin_caller *who) {
    bool has_org = scope_depth(&who->reach) > 0;
    unsigned is = who->role == ROLE_ORG_ADMIN && has_org ? FOR_ORG_ADMIN
                  : who->role == ROLE_MEMBER && has_org  ? FOR_MEMBER
                  : who->role != ROLE_AUDITOR            ? 0
                  : has_org                              ? FOR_ORG_AUDITOR
                                                         : FOR_NODE_AUDITOR;
    if (who->role == ROLE_OPERATOR || (route->roles & is))
        return KVS_OK;
    return FAIL(KVS_DENIED, "the role %s%s may not call %s", role_name(who->role),
                is == FOR_ORG_AUDITOR ? ", of one org," : "", route->path);
}

static kvs_status run_checked(const admin_route *route, admin_call *call, slice body) {
    TRY(check_role(route, call->caller));
    /* The caller's key may have been revoked since, so it gets no more than status and metrics. */
    if (opaque_id_is_set(&call->caller->id) && strcmp(route->method, "GET") != 0)
        TRY(fleet_admits(call->node->fleet));
    OWNED(json_t) input = NULL;
    TRY(read_input(route, body, &input));
    call->input = input;
    pthread_rwlock_rdlock(&call->node->lock);
    kvs_status status = route->handle(call);
    pthread_rwlock_unlock(&call->node->lock);
    if (status == KVS_OK && route->spreads)
        TRY_IN(fleet_spread(call->node->fleet), "it is done, but other nodes may not have it yet");
    return status;
}

/* Any tenant's key can be refused here, and no policy limits how often, so the log is spared. A
 * caller that takes another's place in the table only makes more get logged. */
static bool is_worth_logging(const opaque_id *id) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static struct tally {
        opaque_id id;
        uint64_t since_ms, count;
    } tallies[1 << 12];
    struct tally *t = &tallies[(size_t)(id->bytes[0] << 8 | id->bytes[1]) % COUNT_OF(tallies)];
    LOCKED(&mutex);
    if (!opaque_id_equal(&t->id, id) || clock_ms() - t->since_ms >= 60000)
        *t = (struct tally){*id, clock_ms()};
    return t->count++ < ADMIN_REFUSALS_PER_MINUTE;
}

/* Under the caller's own scope: the one that it asked for is text of its choosing. */
static void log_refusal(const admin_route *route, const admin_call *call) {
    SCOPED(buf) details = {0};
    jwrite_text(&details, "route", route->path);
    outcome refused;
    outcome_save(&refused, KVS_DENIED);
    if (route_log(call, "admin-denied", &call->caller->reach, &details) != KVS_OK)
        diag(DIAG_WARNING, "cannot log a refused call of %s: %s", route->path, status_message());
    status_set("%s", refused.message);
}

kvs_status route_run(const admin_route *route, node *n, const admin_caller *who, slice body,
                     buf *reply) {
    admin_call call = {n, .reply = reply, .caller = who};
    buf_clear(reply);
    if (!route->content_type)
        buf_u8(reply, '{');
    kvs_status status = run_checked(route, &call, body);
    if (status == KVS_DENIED && opaque_id_is_set(&who->id) && is_worth_logging(&who->id))
        log_refusal(route, &call);
    TRY(status);
    if (!route->content_type)
        buf_u8(reply, '}');
    if (reply->len > ADMIN_MAX_REPLY)
        return FAIL(KVS_TOO_LARGE, "the reply is larger than %d MiB; ask for a narrower scope",
                    ADMIN_MAX_REPLY >> 20);
    return buf_status(reply);
}

slice route_text(const admin_call *call, const char *name) {
    return slice_text(json_string_value(json_object_get(call->input, name)));
}

uint64_t route_number(const admin_call *call, const char *name, uint64_t fallback) {
    const json_t *value = json_object_get(call->input, name);
    return value ? (uint64_t)json_integer_value(value) : fallback;
}

bool route_flag(const admin_call *call, const char *name) {
    return json_is_true(json_object_get(call->input, name));
}

kvs_status route_id(const admin_call *call, const char *name, opaque_id *out) {
    if (!json_object_get(call->input, name))
        return KVS_OK;
    SCOPED(buf) bytes = {0};
    if (!decode_hex(&bytes, route_text(call, name)) || bytes.len != sizeof *out)
        return FAIL(KVS_INVALID, "an id is %zu lower-case hex digits", 2 * sizeof *out);
    memcpy(out, bytes.ptr, sizeof *out);
    return KVS_OK;
}

kvs_status route_scope(const admin_call *call, const char *name, buf *storage, scope_path *out) {
    *out = call->caller->reach;
    if (!json_object_get(call->input, name))
        return KVS_OK;
    TRY(scope_parse(route_text(call, name), storage, out));
    if (!route_reaches(call, out))
        return FAIL(KVS_DENIED, "that scope is outside the caller's own %s",
                    scope_level_name((scope_level)(scope_depth(&call->caller->reach) - 1)));
    return KVS_OK;
}

void route_write_scope(buf *out, const scope_path *path) {
    SCOPED(buf) text = {0};
    scope_format(&text, path);
    jwrite_slice(out, "scope", buf_slice(&text));
    out->failed |= text.failed;
}

bool route_reaches(const admin_call *call, const scope_path *path) {
    const scope_path *reach = &call->caller->reach;
    for (size_t level = 0; level < scope_depth(reach); level++)
        if (!slice_equal(reach->names[level], path->names[level]))
            return false;
    return true;
}

kvs_status route_log(const admin_call *call, const char *kind, const scope_path *path,
                     const buf *details) {
    SCOPED(buf) all = {0};
    if (details) {
        TRY(buf_status(details));
        buf_add(&all, buf_slice(details));
    }
    jwrite_open(&all, "by", '{');
    jwrite_text(&all, "role", role_name(call->caller->role));
    jwrite_text(&all, "through", call->caller->through);
    if (opaque_id_is_set(&call->caller->id))
        jwrite_hex(&all, "id", SLICE_OF(call->caller->id));
    buf_u8(&all, '}');
    TRY(buf_status(&all));
    audit_record record = {kind, path->names[SCOPE_ORG], path->names[SCOPE_PROJECT],
                           .details = buf_slice(&all)};
    return audit_append_synced(call->node->log, &record, NULL);
}

void route_write_error(buf *out, kvs_status status, const char *message) {
    jwrite_open(out, NULL, '{');
    jwrite_open(out, "error", '{');
    jwrite_text(out, "code", (size_t)status < COUNT_OF(codes) ? codes[status] : codes[KVS_IO]);
    jwrite_text(out, "message", message);
    buf_text(out, "}}");
}

kvs_status route_read_error(int http_status, slice body) {
    OWNED(json_t) reply = body.len ? json_loadb((const char *)body.ptr, body.len, 0, NULL) : NULL;
    const char *code = NULL;
    const char *message = NULL;
    if (json_unpack(reply, "{s{ssss}}", "error", "code", &code, "message", &message) != 0)
        return FAIL(KVS_IO, "the server answered with HTTP status %d", http_status);
    for (size_t status = KVS_INVALID; status < COUNT_OF(codes); status++)
        if (slice_is(slice_text(codes[status]), code))
            return FAIL((kvs_status)status, "%s", message);
    return FAIL(KVS_IO, "%s", message);
}
