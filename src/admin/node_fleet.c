#include "admin/node_fleet.h"

#include "admin/route_rotate.h"
#include "erase/crew.h"
#include "erase/notice.h"

static erase_context borrow(void *lender) {
    node *n = lender;
    pthread_rwlock_rdlock(&n->lock);
    return node_erase_context(n);
}

static void give_back(void *lender) {
    pthread_rwlock_unlock(&((node *)lender)->lock);
}

static kvs_status apply_unknown(node *n) {
    node_forget(n, (slice){0}, (slice){0}, &(opaque_id){0});
    TRY(catalog_reload(n->preambles));
    return crew_tell(n->crew, NULL);
}

static kvs_status apply_erasure(node *n, slice body) {
    erase_notice notice;
    if (notice_read(body, &notice) != KVS_OK)
        return apply_unknown(n);
    if (opaque_id_is_set(&notice.session))
        destroy_cancel(n->keyring, &notice.user, &notice.session);
    node_forget(n, notice.org, notice.project, &notice.user);
    return crew_tell(n->crew, &notice.erasure);
}

/* A node that cannot write its keys goes on signing with the old ones, which stay trusted. */
static void apply_rotation(node *n, slice origin) {
    if (!n->gateway || slice_equal(origin, SLICE_OF(fleet_self(n->fleet)->run)))
        return;
    if (route_rotate_follow(n) != KVS_OK)
        audit_alert(n->log, "rotation-failed", "run `kvseal rotate` again: %s", status_message());
}

static kvs_status apply(void *context, const change_row *change) {
    node *n = context;
    switch (change->kind) {
    case CHANGE_UNKNOWN:
        return apply_unknown(n);
    case CHANGE_PREAMBLES:
        return catalog_reload(n->preambles);
    case CHANGE_ERASURE:
        return apply_erasure(n, change->body);
    case CHANGE_ROTATION:
        apply_rotation(n, change->body);
        return KVS_OK;
    default:
        return KVS_OK;
    }
}

static bool settled(void *context) {
    return crew_is_idle(((node *)context)->crew);
}

kvs_status node_join_fleet(node *n) {
    if (!n->fleet)
        return KVS_OK;
    TRY(crew_new(&(crew_source){borrow, give_back, n}, &n->crew));
    TRY(fleet_join(n->fleet, &(fleet_parts){n->log, n->keyring, n->credentials, n->policies,
                                            n->gateway != NULL, apply, settled, n}));
    return crew_start(n->crew);
}
