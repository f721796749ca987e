#include "erase/conclude.h"

#include "base/diag.h"
#include "db/certificate_rows.h"
#include "erase/crew.h"
#include "erase/roll_call.h"

static const opaque_id *slot_ids_of(const erasure_row *row, size_t *count) {
    *count = row->slot_ids.len / sizeof(opaque_id);
    return (const opaque_id *)(const void *)row->slot_ids.ptr;
}

/* The intent's commit revoked the keys of its first scope. A person has further ones, and in a
 * fleet another node may have made one since. */
kvs_status conclude_revoke(credentials *c, const erasure_row *row) {
    TRY(credentials_follow_held(c));
    scope_path org = {{slice_text(row->org)}};
    size_t count;
    const opaque_id *ids = slot_ids_of(row, &count);
    for (size_t i = SCOPE_USER; i < count && !row->keeps_keys; i += SCOPE_LEVELS)
        if (opaque_id_is_set(&ids[i]) && credentials_count_inside(c, &org, &ids[i]))
            TRY(credentials_revoke_inside(c, &org, &ids[i], NULL, NULL));
    return KVS_OK;
}

static kvs_status issue(const erase_context *context, const erasure_row *row, buf *unpurged,
                        buf *certificate) {
    SCOPED(places) observed = {0};
    SCOPED(buf) nodes = {0};
    TRY(context->fleet ? roll_call_run(context, row, unpurged, &nodes, &observed)
                       : places_observe(context, unpurged, &observed));
    TRY(places_add_sharing(context, slice_text(row->org), &observed));
    const root_provider *root = destroy_root(context->keyring);
    certificate_facts facts = {.id = row->id,
                               .started_ms = row->started_ms,
                               .level = row->level,
                               .org = slice_text(row->org),
                               .project = slice_text(row->project),
                               .user = row->user,
                               .session = row->session,
                               .ref = buf_slice(&row->ref),
                               .details = buf_slice(&row->details),
                               .generations_destroyed = row->generations,
                               .keys_revoked = row->keys_revoked,
                               .root_location = root->location,
                               .root_assurance = root->assurance,
                               .places = observed.items,
                               .place_count = observed.count,
                               .nodes = context->fleet ? &nodes : NULL};
    return certificate_issue(context->log, &facts, certificate);
}

typedef struct {
    const fleet *fleet;
    certificate_row row;
} replacement;

static kvs_status replace_intent(db *d, void *context) {
    const replacement *r = context;
    if (r->fleet) {
        TRY(ack_rows_claim(d, &(owner_row){r->row.id}, &fleet_self(r->fleet)->run));
        TRY(ack_rows_delete(d, &r->row.id));
    }
    TRY(certificate_rows_insert(d, &r->row));
    return erasure_rows_delete(d, &r->row.id);
}

static kvs_status keep(const erase_context *context, const erasure_row *row, slice certificate) {
    return db_write(context->db, replace_intent,
                    &(replacement){context->fleet,
                                   {row->id, row->started_ms, row->level, slice_text(row->org),
                                    slice_text(row->project), buf_slice(&row->ref), certificate}});
}

/* In a fleet only the certificate that is kept is given out, since another node may issue one. */
kvs_status conclude_certify(const erase_context *context, const erasure_row *row, buf *unpurged,
                            buf *certificate) {
    TRY(issue(context, row, unpurged, certificate));
    kvs_status status = keep(context, row, buf_slice(certificate));
    if (status == KVS_OK || context->fleet)
        return status;
    diag(DIAG_WARNING, "an erasure will be logged again at the next start: %s", status_message());
    return KVS_OK;
}

static kvs_status revoke(credentials *c, const erasure_row *row) {
    credentials_hold(c);
    kvs_status status = conclude_revoke(c, row);
    credentials_release(c);
    return status;
}

static kvs_status finish(const erase_context *context, const erasure_row *row, bool purge) {
    TRY(revoke(context->credentials, row));
    size_t count;
    const opaque_id *ids = slot_ids_of(row, &count);
    TRY(destroy_resume(context->keyring, ids, count, row->keeps_keys));
    TRY(revoke(context->credentials, row));
    SCOPED(buf) unpurged = {0};
    SCOPED(buf) certificate = {0};
    TRY(issue(context, row, purge ? &unpurged : NULL, &certificate));
    TRY(keep(context, row, buf_slice(&certificate)));
    diag(DIAG_INFO, "finished an erasure that was interrupted; see `kvseal cert list`");
    return KVS_OK;
}

static bool tree_is_lost(keyring *k) {
    return destroy_survey(k, &(destroy_target){0}) == KVS_UNAVAILABLE;
}

kvs_status erase_recover(const erase_context *context) {
    /* With a lost tree, an erasure waits for its root, or for a reset. */
    while (!context->fleet && !tree_is_lost(context->keyring)) {
        SCOPED(erasure_row) row = {0};
        TRY(erasure_rows_oldest(context->db, &row));
        if (!opaque_id_is_set(&row.id))
            break;
        TRY_IN(finish(context, &row, false), "cannot finish an interrupted erasure");
    }
    return KVS_OK;
}

typedef struct {
    const opaque_id *run;
    owner_row owner;
    erasure_row *row;
} adoption;

static kvs_status claim(db *d, void *context) {
    adoption *a = context;
    TRY(ack_rows_claim(d, &a->owner, a->run));
    return erasure_rows_find(d, &a->owner.id, a->row);
}

static kvs_status adopt(const erase_context *context, const owner_row *orphan) {
    SCOPED(crew_task) task = {0};
    if (!crew_take(context->crew, &orphan->id, &task))
        return KVS_OK;
    SCOPED(erasure_row) row = {0};
    adoption a = {&fleet_self(context->fleet)->run, *orphan, &row};
    TRY(db_write(context->db, claim, &a));
    return finish(context, &row, a.owner.purge);
}

kvs_status erase_adopt(const erase_context *context) {
    if (!fleet_self(context->fleet)->serves || fleet_check_lease(context->fleet) != KVS_OK ||
        audit_writable(context->log) != KVS_OK || tree_is_lost(context->keyring))
        return KVS_OK;
    SCOPED(buf) rows = {0};
    TRY_IN(ack_rows_claimable(context->db, &fleet_self(context->fleet)->run, &rows),
           "cannot look for interrupted erasures");
    const owner_row *orphans = (const owner_row *)(const void *)rows.ptr;
    for (size_t i = 0; i < rows.len / sizeof *orphans && !crew_is_stopping(context->crew); i++) {
        kvs_status status = adopt(context, &orphans[i]);
        TRY_IN(status == KVS_CONFLICT ? KVS_OK : status, "cannot finish an interrupted erasure");
    }
    return KVS_OK;
}
