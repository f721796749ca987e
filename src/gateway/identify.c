#include "gateway/identify.h"

#include <stdio.h>

#include "base/clock.h"
#include "identity/bearer.h"
#include "identity/naming.h"

static slice header_of(const void *exchange, const char *name, size_t index) {
    return http_header_at(exchange, name, index);
}

static kvs_status refuse_unnamed(scope_level level, const text_list *sources) {
    SCOPED(buf) places = {0};
    for (size_t i = 0; i < sources->count; i++)
        buf_printf(&places, "%s%s", i ? " or " : "", sources->items[i]);
    return FAIL(KVS_INVALID, "a request with a gateway key must name its %s, in %s",
                scope_level_name(level), buf_cstr(&places));
}

/* `name` is what the key is confined to, or empty. */
static kvs_status take_from_proxy(const http_exchange *x, const text_list *headers,
                                  scope_level level, char name[SCOPE_NAME_MAX + 1]) {
    char room[SCOPE_NAME_MAX];
    SCOPED(buf) given = BUF_ON(room);
    TRY(naming_scope(&(naming_source){header_of, x}, headers, level, &given));
    if (!given.len)
        return name[0] ? KVS_OK : refuse_unnamed(level, headers);
    if (name[0] && !slice_is(buf_slice(&given), name))
        return FAIL(KVS_DENIED, "the gateway key is for another %s than the request names",
                    scope_level_name(level));
    snprintf(name, SCOPE_NAME_MAX + 1, "%.*s", SLICE_ARG(buf_slice(&given)));
    return KVS_OK;
}

kvs_status identify_sender(const lane *l, const http_exchange *x, credential *out) {
    if (!l->lineup->open)
        return FAIL(KVS_UNAVAILABLE, "kvseal is starting; try again soon");
    TRY(fleet_admits(l->gateway->parts.fleet));
    TRY(bearer_check(l->gateway->parts.credentials, x, out));
    if (out->kind == CREDENTIAL_ADMIN)
        return FAIL(KVS_DENIED, "an admin key is for the admin API only; use a tenant's key here");
    if (out->kind == CREDENTIAL_GATEWAY) {
        const gateway_header_settings *headers = &l->lineup->settings->identity.gateway_headers;
        TRY(take_from_proxy(x, &headers->org, SCOPE_ORG, out->org));
        TRY(take_from_proxy(x, &headers->project, SCOPE_PROJECT, out->project));
    }
    if (!out->org[0] || !out->project[0])
        return FAIL(KVS_DENIED, "the token's claims give no %s", out->org[0] ? "project" : "org");
    return KVS_OK;
}

kvs_status identify_recheck(const lane *l, const credential *key) {
    if (key->expires_ms && clock_wall_ms() >= key->expires_ms)
        return FAIL(KVS_UNKNOWN_KEY, "the key or token has expired");
    if (key->kind != CREDENTIAL_TOKEN &&
        !credentials_valid(l->gateway->parts.credentials, &key->id))
        return FAIL(KVS_UNKNOWN_KEY, "the API key was revoked");
    return KVS_OK;
}

/* Appends nothing for a user key, which carries its user's id. */
static kvs_status name_user(const lane *l, const naming_source *from, const credential *key,
                            buf *out) {
    if (key->kind == CREDENTIAL_PROJECT)
        return naming_user(from, NULL, out);
    if (key->kind != CREDENTIAL_GATEWAY) {
        buf_text(out, key->user);
        return buf_status(out);
    }
    const text_list *sources = &l->lineup->settings->identity.gateway_headers.user;
    size_t start = out->len;
    TRY(naming_user(from, sources, out));
    return out->len > start ? KVS_OK : refuse_unnamed(SCOPE_USER, sources);
}

kvs_status identify_caller(const lane *l, const http_exchange *x, const jnode *body,
                           const credential *key, buf *storage, caller *who) {
    naming_source from = {header_of, x, body};
    buf_clear(storage);
    TRY(name_user(l, &from, key, storage));
    size_t user_length = storage->len;
    TRY(naming_session(&from, storage));
    slice names = buf_slice(storage);
    *who = (caller){{{slice_text(key->org), slice_text(key->project),
                      slice_first(names, user_length), slice_after(names, user_length)}},
                    key->user_id};
    if (key->kind == CREDENTIAL_PROJECT && !user_length)
        who->user_id = key->id;
    return KVS_OK;
}
