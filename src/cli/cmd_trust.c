/* `kvseal trust`: the public keys that a verifier needs. */
#include "admin/route_audit.h"
#include "audit/signer.h"
#include "cli/commands.h"
#include "cli/link.h"
#include "cli/output.h"

/* The file is read directly, so that a damaged log does not withhold the keys that examine it. */
static kvs_status load_keys(admin_link *l, jwk_set *keys) {
    const char *state = link_settings(l)->state;
    kvs_status status = signer_load(state, JWK_PUBLIC, keys);
    if (status != KVS_NOT_FOUND)
        return status;
    /* Any call opens the state, which makes the keys. */
    OWNED(json_t) reply = NULL;
    TRY(link_call(l, &route_audit_sync, NULL, &reply));
    return signer_load(state, JWK_PUBLIC, keys);
}

static kvs_status ask_for_keys(admin_link *l) {
    OWNED(json_t) reply = NULL;
    TRY(link_call(l, &route_trust, NULL, &reply));
    output_json(reply);
    return KVS_OK;
}

static kvs_status run(invocation *in) {
    OWNED(admin_link) l = NULL;
    TRY(link_open(in, &l));
    if (in->remote.url || settings_in_fleet(link_settings(l)))
        return ask_for_keys(l);
    SCOPED(jwk_set) keys = {0};
    TRY(load_keys(l, &keys));
    SCOPED(buf) text = {0};
    buf_u8(&text, '{');
    jwk_set_write(&keys, JWK_PUBLIC, &text);
    buf_text(&text, "}\n");
    TRY(buf_status(&text));
    output_raw(buf_slice(&text));
    return KVS_OK;
}

const command cmd_trust = {
    .name = "trust",
    .summary = "Print the public keys that verify certificates and the log, as a JWK set",
    .run = run,
};
