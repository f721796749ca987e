/* The admin routes for API keys and the key tree. */
#include "admin/routes.h"
#include "base/clock.h"
#include "base/encode.h"
#include "json/write.h"

#define LONGEST_LIFE_S (100ULL * 366 * 86400)

static const char *kind_name(credential_kind kind) {
    static const char *const names[] = {[CREDENTIAL_USER] = "user",
                                        [CREDENTIAL_PROJECT] = "project",
                                        [CREDENTIAL_GATEWAY] = "gateway",
                                        [CREDENTIAL_ADMIN] = "admin"};
    return (size_t)kind < COUNT_OF(names) ? names[kind] : "unknown";
}

static scope_path path_of(const credential *key) {
    return (scope_path){{slice_text(key->org), slice_text(key->project)}};
}

static kvs_status log_act(const admin_call *call, const char *kind, const credential *key) {
    SCOPED(buf) details = {0};
    jwrite_hex(&details, "key_id", SLICE_OF(key->id));
    jwrite_text(&details, "key_kind", kind_name(key->kind));
    jwrite_text(&details, "key_role", role_name(key->role));
    if (key->expires_ms)
        jwrite_time(&details, "expires", key->expires_ms);
    scope_path path = path_of(key);
    return route_log(call, kind, &path, &details);
}

static void write_key(buf *out, const credential_row *row, slice user) {
    jwrite_hex(out, "id", SLICE_OF(row->id));
    jwrite_text(out, "kind", kind_name(row->kind));
    jwrite_text(out, "role", role_name(row->role));
    route_write_scope(out, &(scope_path){{row->org, row->project, user}});
    if (row->expires_ms)
        jwrite_time(out, "expires", row->expires_ms);
}

/* A key that the log does not know of must not stay in force. */
static kvs_status log_or_withdraw(const admin_call *call, const credential *made) {
    outcome logged;
    outcome_save(&logged, log_act(call, "key-create", made));
    if (logged.status != KVS_OK)
        TRY(credentials_revoke(call->node->credentials, &made->id, NULL));
    return outcome_restore(&logged);
}

static kvs_status read_terms(const admin_call *call, credential_terms *out) {
    *out = (credential_terms){.gateway = route_flag(call, "gateway")};
    if (json_object_get(call->input, "role"))
        TRY(role_parse(route_text(call, "role"), &out->role));
    if (out->role > call->caller->role)
        return FAIL(KVS_DENIED, "only an operator may make an operator's key");
    if (!json_object_get(call->input, "expires_in_s"))
        return KVS_OK;
    uint64_t life_s = route_number(call, "expires_in_s", 0);
    if (!life_s || life_s > LONGEST_LIFE_S)
        return FAIL(KVS_INVALID, "a key that expires lasts from 1 second to 100 years");
    out->expires_ms = clock_wall_ms() + life_s * 1000;
    return KVS_OK;
}

static kvs_status create(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    credential_terms terms;
    TRY(route_scope(call, "scope", &names, &path));
    TRY(read_terms(call, &terms));
    TRY_IN(audit_writable(call->node->log), "no key was made");
    credential made;
    char key[CREDENTIAL_KEY_LENGTH + 1];
    TRY(credentials_create(call->node->credentials, &path, &terms, &made, key));
    jwrite_text(call->reply, "key", key);
    explicit_bzero(key, sizeof key);
    credential_row row = {made.id,
                          .kind = made.kind,
                          .role = made.role,
                          .org = path.names[SCOPE_ORG],
                          .project = path.names[SCOPE_PROJECT],
                          .expires_ms = made.expires_ms};
    write_key(call->reply, &row, path.names[SCOPE_USER]);
    TRY_IN(log_or_withdraw(call, &made), "no key was made");
    return KVS_OK;
}

static kvs_status write_row(void *context, const credential_row *row, slice user) {
    buf *out = context;
    jwrite_open(out, NULL, '{');
    write_key(out, row, user);
    jwrite_time(out, "created", row->created_ms);
    if (row->expires_ms && row->expires_ms <= clock_wall_ms())
        jwrite_bool(out, "expired", true);
    buf_u8(out, '}');
    return buf_status(out);
}

static kvs_status list_keys(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    jwrite_open(call->reply, "keys", '[');
    TRY(credentials_list(call->node->credentials, &path, write_row, call->reply));
    buf_u8(call->reply, ']');
    return KVS_OK;
}

static bool may_revoke(const admin_call *call, const credential *key) {
    scope_path path = path_of(key);
    return call->caller->role >= ROLE_ORG_ADMIN ? route_reaches(call, &path)
                                                : opaque_id_equal(&call->caller->id, &key->id);
}

/* Someone who finds a leaked key has the key, not its id. The message never repeats `text`, and is
 * the same for a key of another org as for none. */
static kvs_status identify(const admin_call *call, slice text, credential *out) {
    credentials *all = call->node->credentials;
    SCOPED(buf) bytes = {0};
    opaque_id id;
    bool is_id = decode_hex(&bytes, text) && bytes.len == sizeof id;
    if (is_id)
        memcpy(&id, bytes.ptr, sizeof id);
    kvs_status status = is_id ? credentials_find(all, &id, out) : credentials_check(all, text, out);
    if (status != KVS_OK || out->kind == CREDENTIAL_TOKEN || !may_revoke(call, out))
        return FAIL(KVS_NOT_FOUND, "that is neither a key in force nor the id of one; `kvseal key "
                                   "list` shows the ids");
    return KVS_OK;
}

/* It goes ahead even when the log is down: a leaked key must not wait for a disk. */
static kvs_status revoke_key(admin_call *call) {
    credential key;
    TRY(identify(call, slice_trim(route_text(call, "key")), &key));
    TRY(credentials_revoke(call->node->credentials, &key.id, NULL));
    TRY_IN(log_act(call, "key-revoke", &key), "the key is revoked, but that is not logged");
    jwrite_hex(call->reply, "id", SLICE_OF(key.id));
    jwrite_bool(call->reply, "revoked", true);
    return KVS_OK;
}

static kvs_status reset_tree(admin_call *call) {
    TRY_IN(route_log(call, "keys-reset-request", &(scope_path){0}, NULL), "nothing was reset");
    TRY(keyring_reset(call->node->keyring));
    /* The keyring's own event is the record. */
    TRY_IN(audit_sync(call->node->log), "the tree is reset, but that is not logged");
    jwrite_bool(call->reply, "reset", true);
    return KVS_OK;
}

static const admin_field create_fields[] = {
    {"scope", ADMIN_TEXT, false,
     "ORG/PROJECT[/USER] for a member, ORG for an org admin, at most ORG for an auditor, and at "
     "most ORG/PROJECT for a gateway; by default the caller's org, if it has one"},
    {"role", ADMIN_TEXT, false, "member (the default), auditor, org-admin or operator"},
    {"gateway", ADMIN_FLAG, false, "make a key for a proxy that names its callers in headers"},
    {"expires_in_s", ADMIN_NUMBER, false, "how long the key lasts; by default for ever"},
    {0},
};

static const admin_field create_returns[] = {
    {"key", ADMIN_TEXT, true, "shown only this once"},
    {"id", ADMIN_TEXT, true, "names the key in lists and in the log"},
    {"kind", ADMIN_TEXT, true, "user, project, gateway or admin"},
    {"role", ADMIN_TEXT, true, "its role"},
    {"scope", ADMIN_TEXT, true, "empty if it reaches every org"},
    {"expires", ADMIN_TEXT, false, "an RFC 3339 time"},
    {0},
};

const admin_route route_key_create = {"POST",          "/v1/keys/create", "Make an API key",
                                      create_fields,   create_returns,    .roles = FOR_ORG_ADMIN,
                                      .spreads = true, .handle = create};

const admin_route route_key_list = {
    "POST",
    "/v1/keys/list",
    "List the API keys that are not revoked",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "ORG[/PROJECT[/USER]]"}, {0}},
    (const admin_field[]){
        {"keys", ADMIN_LIST, true, "id, kind, role, scope, created, and any expires and expired"},
        {0}},
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = list_keys};

const admin_route route_key_revoke = {
    "POST",
    "/v1/keys/revoke",
    "Revoke an API key; members and auditors only the one they call with",
    (const admin_field[]){{"key", ADMIN_TEXT, true, "the key's id, or the key itself"}, {0}},
    (const admin_field[]){
        {"id", ADMIN_TEXT, true, "the key's id"}, {"revoked", ADMIN_FLAG, true, "true"}, {0}},
    .roles = FOR_ALL,
    .spreads = true,
    .handle = revoke_key};

const admin_route route_key_reset = {
    "POST",
    "/v1/keys/reset",
    "Replace a key tree that its root no longer opens",
    .returns = (const admin_field[]){{"reset", ADMIN_FLAG, true, "true"}, {0}},
    .spreads = true,
    .handle = reset_tree};
