/* The admin route that replaces the signing keys. */
#include "admin/route_rotate.h"

#include "admin/routes.h"
#include "audit/signer.h"

/* The new public keys are logged first, so that a checkpoint by the old key vouches for them. */
static kvs_status rotate_here(const admin_call *call) {
    const node *n = call->node;
    SCOPED(jwk_set) fresh = {0};
    TRY(signer_generate(&fresh));
    SCOPED(buf) details = {0};
    jwk_set_write(&fresh, JWK_PUBLIC, &details);
    TRY_IN(route_log(call, "trust-rotate-request", &(scope_path){0}, &details),
           "nothing was rotated");
    TRY_IN(shipper_publish(n->shipper, &fresh), "nothing was rotated");
    TRY_IN(signer_extend(n->settings->state, audit_keys(n->log), &fresh), "nothing was rotated");
    TRY_IN(route_log(call, "trust-rotate", &(scope_path){0}, &details),
           "the new keys are in use, but that is not logged");
    return KVS_OK;
}

kvs_status route_rotate_follow(node *n) {
    pthread_rwlock_rdlock(&n->lock);
    kvs_status status =
        rotate_here(&(admin_call){n, .caller = &(admin_caller){ROLE_OPERATOR, .through = "fleet"}});
    pthread_rwlock_unlock(&n->lock);
    return status;
}

static kvs_status rotate(admin_call *call) {
    const node *n = call->node;
    TRY_IN(fleet_catch_up(n->fleet), "nothing was rotated");
    TRY(rotate_here(call));
    if (n->fleet)
        TRY_IN(change_rows_publish(n->db, CHANGE_ROTATION, SLICE_OF(fleet_self(n->fleet)->run)),
               "only this node has new keys");
    jwk_set_write(audit_keys(n->log), JWK_PUBLIC, call->reply);
    return KVS_OK;
}

const admin_route route_trust_rotate = {
    "POST",
    "/v1/trust/rotate",
    "Sign with new keys from now on; the old ones still verify",
    .returns =
        (const admin_field[]){{"keys", ADMIN_LIST, true, "all JSON Web Keys, newest last"}, {0}},
    .spreads = true,
    .handle = rotate};
