/* An erasure's first commit records its intent and revokes its credentials. From then on it is
 * bound to happen, and to be logged: the record goes only once the certificate takes its place. */
#include "erase/erase.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/encode.h"
#include "crypto/random.h"
#include "db/preamble_rows.h"
#include "erase/certificate.h"
#include "erase/conclude.h"
#include "erase/crew.h"
#include "erase/holds.h"
#include "erase/person.h"
#include "keys/root_outage.h"
#include "json/write.h"

typedef struct {
    const erase_context *context;
    const erase_order *order;
    erase_result *result;
    erasure_row *row;
    crew_task *task;
    bool written; /* in a transaction whose commit may have failed */
    bool recorded;
    hold_row barred_by;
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

/* Another node may have set a hold since the first look, but not during this transaction. */
static kvs_status claim_in_fleet(db *d, erasure *e) {
    TRY(holds_find(d, e->order, &e->result->targets, &e->barred_by));
    if (opaque_id_is_set(&e->barred_by.id))
        return FAIL(KVS_CONFLICT, "a legal hold bars this erasure");
    return ack_rows_claim(d, &(owner_row){e->row->id, e->order->purge_engines},
                          &fleet_self(e->context->fleet)->run);
}

static kvs_status insert_intent(db *d, void *context) {
    erasure *e = context;
    const erasure_row *row = e->row;
    if (row->level < SCOPE_USER)
        TRY(preamble_rows_delete_inside(d, slice_text(row->org), slice_text(row->project)));
    TRY(erasure_rows_insert(d, row));
    if (e->context->fleet)
        TRY(claim_in_fleet(d, e));
    e->written = true;
    return KVS_OK;
}

static kvs_status record_intent(void *context) {
    erasure *e = context;
    credentials *keys = e->context->credentials;
    TRY(credentials_follow_held(keys));
    count(e);
    TRY(describe_intent(e));
    TRY(log_request(e));
    crew_take(e->context->crew, &e->row->id, e->task);
    const destroy_target *first = &e->result->targets.items[0];
    if (count_keys(e, first))
        TRY(credentials_revoke_inside(keys, &first->who.path, &first->plan.user_id, insert_intent,
                                      e));
    else
        TRY(db_write(e->context->db, insert_intent, e));
    e->recorded = true;
    return KVS_OK;
}

/* Keys go before pins, so that no request can bring a user back. If that fails, the recorded
 * erasure must still go ahead; destroy_keys tries again. */
static kvs_status record_and_revoke(void *context) {
    erasure *e = context;
    TRY(record_intent(e));
    if (conclude_revoke(e->context->credentials, e->row) != KVS_OK)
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
    kvs_status status =
        destroy_scopes(context->keyring, targets->items, targets->count, record_and_revoke, e);
    if (opaque_id_is_set(&e->barred_by.id))
        return holds_refuse(context->log, e->order, &e->barred_by);
    TRY(status);
    return conclude_revoke(context->credentials, e->row);
}

/* Callers read KVS_NOT_FOUND and KVS_CONFLICT as saying that nothing was erased. */
static kvs_status report_unfinished(const erasure *e, kvs_status status) {
    SCOPED(buf) id = {0};
    encode_hex(&id, SLICE_OF(e->row->id));
    if (!e->context->fleet)
        status_prefix("the scope is out of use, but its erasure is finished and logged only at the "
                      "next start");
    else if (e->recorded)
        status_prefix("the erasure is on record, and the fleet finishes it by itself; then "
                      "`kvseal cert get %s` gives its certificate",
                      buf_cstr(&id));
    else
        status_prefix("the erasure may be on record; if so the fleet finishes it by itself, and "
                      "`kvseal cert get %s` gives its certificate",
                      buf_cstr(&id));
    return status == KVS_NOT_FOUND || status == KVS_CONFLICT ? KVS_IO : status;
}

kvs_status erase_run(const erase_context *context, const erase_order *order, erase_result *out) {
    TRY_IN(order_check(order), ERASE_REFUSED);
    TRY_IN(audit_writable(context->log), ERASE_REFUSED);
    TRY_IN(fleet_catch_up(context->fleet), ERASE_REFUSED);
    if (!order->dry_run)
        TRY_IN(root_outage_check(context->keyring), ERASE_REFUSED);
    SCOPED(erasure_row) row = {0};
    SCOPED(crew_task) task = {0};
    erasure e = {context, order, out, &row, &task};
    credentials_hold(context->credentials);
    kvs_status status = destroy_keys(&e);
    credentials_release(context->credentials);
    if (!e.recorded && !(context->fleet && e.written)) {
        TRY_IN(status, ERASE_REFUSED);
        return KVS_OK;
    }
    if (context->forget)
        context->forget(context->forgetter, slice_text(row.org), slice_text(row.project),
                        &row.user);
    buf *unpurged = order->purge_engines ? &out->unpurged : NULL;
    if (status == KVS_OK)
        status = conclude_certify(context, &row, unpurged, &out->certificate);
    if (status != KVS_OK)
        return report_unfinished(&e, status);
    out->id = row.id;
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
