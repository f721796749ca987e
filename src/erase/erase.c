/* An erasure's first commit records its intent and revokes its credentials. From then on it is
 * bound to happen, and to be logged: the record goes only once the certificate takes its place. */
#include "erase/erase.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/diag.h"
#include "crypto/random.h"
#include "db/certificate_rows.h"
#include "db/erasure_rows.h"
#include "db/preamble_rows.h"
#include "erase/holds.h"
#include "erase/person.h"
#include "erase/places.h"
#include "keys/root_outage.h"
#include "json/write.h"

typedef struct {
    const erase_context *context;
    const erase_order *order;
    erase_result *result;
    erasure_row *row;
    bool recorded;
} erasure;

void erase_result_cleanup(erase_result *r) {
    order_targets_cleanup(&r->targets);
    buf_cleanup(&r->certificate);
    buf_cleanup(&r->unpurged);
}

/* A user that has no slot has no id, and so no keys. */
static uint64_t count_keys(const erasure *e, const destroy_target *t) {
    if (e->order->keeps_keys || t->level == SCOPE_SESSION ||
        (t->level == SCOPE_USER && !opaque_id_is_set(&t->plan.user_id)))
        return 0;
    return credentials_count_inside(e->context->credentials, &t->who.path, &t->plan.user_id);
}

static void count(const erasure *e) {
    erase_result *r = e->result;
    r->generations_destroyed = order_count_generations(&r->targets);
    for (size_t i = 0; i < r->targets.count; i++)
        r->keys_revoked += count_keys(e, &r->targets.items[i]);
}

static kvs_status describe_intent(const erasure *e) {
    const erase_order *order = e->order;
    const order_targets *targets = &e->result->targets;
    const slice *names = order->who.path.names;
    erasure_row *row = e->row;
    *row = (erasure_row){.started_ms = clock_wall_ms(),
                         .level = order->level,
                         .generations = e->result->generations_destroyed,
                         .keys_revoked = e->result->keys_revoked,
                         .keeps_keys = targets->items[0].renew};
    random_fill(SPAN_OF(row->id));
    snprintf(row->org, sizeof row->org, "%.*s", SLICE_ARG(names[SCOPE_ORG]));
    snprintf(row->project, sizeof row->project, "%.*s", SLICE_ARG(names[SCOPE_PROJECT]));
    for (size_t i = 0; i < targets->count; i++)
        buf_add(&row->slot_ids, SLICE_OF(targets->items[i].plan.slot_ids));
    buf_add(&row->ref, order->ref);
    order_write_actor(&row->details, "requested_by", &order->by);
    if (row->keeps_keys)
        jwrite_bool(&row->details, "name_kept", true);
    if (order
            ->name_count) { /* with no pseudonyms, which would tie its projects' records together */
        person_write(&row->details, order, targets);
    } else {
        row->user = targets->items[0].plan.user_pseudonym;
        row->session = targets->items[0].plan.session_pseudonym;
    }
    return row->slot_ids.failed || row->ref.failed ? FAIL_NO_MEMORY() : buf_status(&row->details);
}

/* Synced with the erasure's own record. */
static kvs_status log_request(const erasure *e) {
    const erasure_row *row = e->row;
    SCOPED(buf) details = {0};
    jwrite_text(&details, "level", certificate_level_name(row->level, slice_text(row->project)));
    jwrite_hex(&details, "id", SLICE_OF(row->id));
    order_write_actor(&details, "by", &e->order->by);
    TRY(buf_status(&details));
    return audit_append(e->context->log,
                        &(audit_record){"erase-request", slice_text(row->org),
                                        slice_text(row->project), .details = buf_slice(&details)});
}

static kvs_status insert_intent(db *d, void *intent) {
    const erasure_row *row = intent;
    if (row->level < SCOPE_USER)
        TRY(preamble_rows_delete_inside(d, slice_text(row->org), slice_text(row->project)));
    return erasure_rows_insert(d, row);
}

static kvs_status record_intent(void *context) {
    erasure *e = context;
    count(e);
    TRY(describe_intent(e));
    TRY(log_request(e));
    const destroy_target *first = &e->result->targets.items[0];
    if (count_keys(e, first))
        TRY(credentials_revoke_inside(e->context->credentials, &first->who.path,
                                      &first->plan.user_id, insert_intent, e->row));
    else
        TRY(db_write(e->context->db, insert_intent, e->row));
    e->recorded = true;
    return KVS_OK;
}

static const opaque_id *slot_ids_of(const erasure_row *row, size_t *count) {
    *count = row->slot_ids.len / sizeof(opaque_id);
    return (const opaque_id *)(const void *)row->slot_ids.ptr;
}

/* The intent's commit revoked the keys of its first scope. A person has further ones. */
static kvs_status revoke_others(credentials *c, const erasure_row *row) {
    scope_path org = {{slice_text(row->org)}};
    size_t count;
    const opaque_id *ids = slot_ids_of(row, &count);
    for (size_t i = SCOPE_LEVELS + SCOPE_USER; i < count; i += SCOPE_LEVELS)
        if (opaque_id_is_set(&ids[i]) && credentials_count_inside(c, &org, &ids[i]))
            TRY(credentials_revoke_inside(c, &org, &ids[i], NULL, NULL));
    return KVS_OK;
}

/* Keys go before pins, so that no request can bring a user back. If that fails, the recorded
 * erasure must still go ahead; destroy_keys tries again. */
static kvs_status record_and_revoke(void *context) {
    erasure *e = context;
    TRY(record_intent(e));
    if (revoke_others(e->context->credentials, e->row) != KVS_OK)
        diag(DIAG_WARNING, "cannot revoke the keys of an erased user: %s", status_message());
    return KVS_OK;
}

/* With the credentials held, so no scope, key or hold is added or erased by another. */
static kvs_status destroy_keys(erasure *e) {
    const erase_context *context = e->context;
    order_targets *targets = &e->result->targets;
    scope_level unknown;
    TRY(order_find(context->keyring, context->credentials, e->order, targets, &unknown));
    if (!targets->count)
        return order_refuse_unknown(context->keyring, e->order, unknown);
    TRY(holds_check(context, e->order, targets));
    if (e->order->dry_run) {
        count(e);
        return KVS_OK;
    }
    TRY(destroy_scopes(context->keyring, targets->items, targets->count, record_and_revoke, e));
    return revoke_others(context->credentials, e->row);
}

static kvs_status certify(const erase_context *context, const erasure_row *row, buf *unpurged,
                          buf *certificate) {
    SCOPED(places) observed = {0};
    TRY(places_observe(context, unpurged, &observed));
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
                               .place_count = observed.count};
    return certificate_issue(context->log, &facts, certificate);
}

static kvs_status replace_intent(db *d, void *context) {
    const certificate_row *row = context;
    TRY(certificate_rows_insert(d, row));
    return erasure_rows_delete(d, &row->id);
}

static kvs_status keep_certificate(db *d, const erasure_row *row, const buf *certificate) {
    return db_write(d, replace_intent,
                    &(certificate_row){row->id, row->started_ms, row->level, slice_text(row->org),
                                       slice_text(row->project), buf_slice(&row->ref),
                                       buf_slice(certificate)});
}

kvs_status erase_run(const erase_context *context, const erase_order *order, erase_result *out) {
    TRY_IN(order_check(order), ERASE_REFUSED);
    TRY_IN(audit_writable(context->log), ERASE_REFUSED);
    if (!order->dry_run)
        TRY_IN(root_outage_check(context->keyring), ERASE_REFUSED);
    SCOPED(erasure_row) row = {0};
    erasure e = {context, order, out, &row};
    credentials_hold(context->credentials);
    kvs_status status = destroy_keys(&e);
    credentials_release(context->credentials);
    if (!e.recorded) {
        TRY_IN(status, ERASE_REFUSED);
        return KVS_OK;
    }
    if (context->forget)
        context->forget(context->forgetter, slice_text(row.org), slice_text(row.project));
    buf *unpurged = order->purge_engines ? &out->unpurged : NULL;
    if (status != KVS_OK ||
        (status = certify(context, &row, unpurged, &out->certificate)) != KVS_OK) {
        status_prefix("the scope is out of use, but its erasure is finished and logged only at the "
                      "next start");
        /* Callers read these two as saying that nothing was erased. */
        return status == KVS_NOT_FOUND || status == KVS_CONFLICT ? KVS_IO : status;
    }
    out->id = row.id;
    if (keep_certificate(context->db, &row, &out->certificate) != KVS_OK)
        diag(DIAG_WARNING, "an erasure will be logged again at the next start: %s",
             status_message());
    return KVS_OK;
}

static kvs_status finish(const erase_context *context, const erasure_row *row) {
    credentials_hold(context->credentials);
    kvs_status status = revoke_others(context->credentials, row);
    credentials_release(context->credentials);
    TRY(status);
    size_t count;
    const opaque_id *ids = slot_ids_of(row, &count);
    TRY(destroy_resume(context->keyring, ids, count, row->keeps_keys));
    SCOPED(buf) certificate = {0};
    TRY(certify(context, row, NULL, &certificate));
    return keep_certificate(context->db, row, &certificate);
}

static bool tree_is_lost(keyring *k) {
    return destroy_survey(k, &(destroy_target){0}) == KVS_UNAVAILABLE;
}

kvs_status erase_recover(const erase_context *context) {
    /* With a lost tree, an erasure waits for its root, or for a reset. */
    while (!tree_is_lost(context->keyring)) {
        SCOPED(erasure_row) row = {0};
        TRY(erasure_rows_oldest(context->db, &row));
        if (!opaque_id_is_set(&row.id))
            break;
        TRY_IN(finish(context, &row), "cannot finish an interrupted erasure");
        diag(DIAG_INFO, "finished an erasure that was interrupted; see `kvseal cert list`");
    }
    return KVS_OK;
}

void erase_log_event(void *log, const keyring_event *event) {
    if (event->alert) {
        audit_alert(log, event->kind, "%s", event->alert);
        return;
    }
    char details[64];
    snprintf(details, sizeof details, "\"generations_destroyed\":%" PRIu64, event->generations);
    if (audit_append(log, &(audit_record){event->kind, .details = slice_text(details)}) != KVS_OK)
        diag(DIAG_WARNING, "cannot log the key tree's %s: %s", event->kind, status_message());
}
