#include "erase/holds.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/encode.h"
#include "crypto/random.h"
#include "json/write.h"

bool holds_overlap(const hold_row *hold, const destroy_target *target) {
    const slice *names = target->who.path.names;
    bool same[SCOPE_LEVELS] = {slice_is(names[SCOPE_ORG], hold->org),
                               slice_is(names[SCOPE_PROJECT], hold->project),
                               opaque_id_equal(&target->plan.user_id, &hold->user_id),
                               opaque_id_equal(&target->plan.session_pseudonym, &hold->session)};
    for (size_t level = 0; level <= hold->level && level <= target->level; level++)
        if (!same[level])
            return false;
    return true;
}

static void log_refusal(audit_log *log, const erase_order *order, const hold_row *hold) {
    SCOPED(buf) details = {0};
    jwrite_text(&details, "level", scope_level_name(order->level));
    jwrite_hex(&details, "hold", SLICE_OF(hold->id));
    order_write_actor(&details, "by", &order->by);
    const slice *names = order->who.path.names;
    audit_record record = {"erase-refused", names[SCOPE_ORG], names[SCOPE_PROJECT],
                           .details = buf_slice(&details)};
    if (buf_status(&details) != KVS_OK || audit_append_synced(log, &record, NULL) != KVS_OK)
        diag(DIAG_WARNING, "cannot log an erasure that a hold refused: %s", status_message());
}

kvs_status holds_refuse(audit_log *log, const erase_order *order, const hold_row *hold) {
    if (!order->dry_run)
        log_refusal(log, order, hold);
    if (order->keeps_keys)
        return FAIL(KVS_CONFLICT, "a legal hold bars this erasure; ask the operator");
    SCOPED(buf) who = {0};
    encode_hex(&who, SLICE_OF(hold->id));
    buf_text(&who, ", set at ");
    clock_format(&who, hold->set_ms);
    buf_printf(&who, " by %s%s(%s", hold->by_name, *hold->by_name ? " " : "",
               role_name(hold->by_role));
    if (opaque_id_is_set(&hold->by_id)) {
        buf_u8(&who, ' ');
        encode_hex(&who, SLICE_OF(hold->by_id));
    }
    return FAIL(KVS_CONFLICT, "a %s is under the legal hold %s); see `kvseal hold list`",
                hold->level == SCOPE_ORG ? "whole org" : scope_level_name(hold->level),
                buf_cstr(&who));
}

kvs_status holds_find(db *d, const erase_order *order, const order_targets *targets,
                      hold_row *out) {
    SCOPED(buf) rows = {0};
    TRY(hold_rows_read(d, order->who.path.names[SCOPE_ORG], &rows));
    for (size_t i = 0; i < holds_count(&rows) && !opaque_id_is_set(&out->id); i++)
        for (size_t j = 0; j < targets->count; j++)
            if (holds_overlap(holds_at(&rows, i), &targets->items[j]))
                *out = *holds_at(&rows, i);
    return KVS_OK;
}

kvs_status holds_check(const erase_context *context, const erase_order *order,
                       const order_targets *targets) {
    hold_row hold = {0};
    TRY(holds_find(context->db, order, targets, &hold));
    return opaque_id_is_set(&hold.id) ? holds_refuse(context->log, order, &hold) : KVS_OK;
}

static kvs_status insert_hold(db *d, void *hold) {
    return hold_rows_insert(d, hold);
}

/* A hold names its user by id, so the user must be on record. Its session need not be. */
static kvs_status find_scope(const erase_context *context, const erase_order *order,
                             hold_row *hold) {
    destroy_target t = {order->who, order->level};
    TRY(destroy_survey(context->keyring, &t));
    hold->user_id = t.plan.user_id;
    hold->session = t.plan.session_pseudonym;
    if (t.plan.known_depth > t.level || t.plan.known_depth > SCOPE_USER ||
        (t.level < SCOPE_USER &&
         credentials_count_inside(context->credentials, &t.who.path, &(opaque_id){0})))
        return KVS_OK;
    return order_refuse_unknown(context->keyring, order, (scope_level)t.plan.known_depth);
}

/* Another node may have erased the user before the hold was stored. An erasure looks for holds
 * under the tree's lock, so one that gets it after this does see the hold. */
static kvs_status confirm_user(const erase_context *context, const scope_path *user,
                               const opaque_id *surveyed, const hold_row *hold) {
    opaque_id id;
    kvs_status status = keyring_create(context->keyring, user, &id);
    if (status == KVS_OK && opaque_id_equal(&id, surveyed))
        return KVS_OK;
    outcome why;
    outcome_save(&why, status != KVS_OK
                           ? status
                           : FAIL(KVS_CONFLICT, "another node has just erased or made that user"));
    TRY(holds_release(context->db, &hold->id));
    return outcome_restore(&why);
}

static kvs_status set_hold(const erase_context *context, const erase_order *order, hold_row *hold) {
    const slice *names = order->who.path.names;
    SCOPED(buf) rows = {0};
    TRY(hold_rows_read(context->db, names[SCOPE_ORG], &rows));
    if (holds_count(&rows) >= HOLDS_MAX_PER_ORG)
        return FAIL(KVS_TOO_LARGE, "the org has %d holds, the limit; hold a project instead",
                    HOLDS_MAX_PER_ORG);
    TRY(find_scope(context, order, hold));
    /* A user that a request has just made is not yet durable, and could come back with a new id. */
    scope_path user = {{names[0], names[1], names[2]}};
    opaque_id surveyed = hold->user_id;
    if (order->level >= SCOPE_USER)
        TRY(keyring_create(context->keyring, &user, &hold->user_id));
    random_fill(SPAN_OF(hold->id));
    hold->set_ms = clock_wall_ms();
    hold->level = order->level;
    hold->by_role = order->by.role;
    hold->by_id = order->by.id;
    snprintf(hold->org, sizeof hold->org, "%.*s", SLICE_ARG(names[SCOPE_ORG]));
    snprintf(hold->project, sizeof hold->project, "%.*s", SLICE_ARG(names[SCOPE_PROJECT]));
    TRY(db_write(context->db, insert_hold, hold));
    bool may_have_raced = context->fleet && order->level >= SCOPE_USER;
    return may_have_raced ? confirm_user(context, &user, &surveyed, hold) : KVS_OK;
}

kvs_status holds_set(const erase_context *context, const erase_order *order, hold_row *hold) {
    TRY(fleet_catch_up(context->fleet));
    credentials_hold(context->credentials);
    kvs_status status = set_hold(context, order, hold);
    credentials_release(context->credentials);
    return status;
}

static kvs_status delete_hold(db *d, void *id) {
    return hold_rows_delete(d, id);
}

kvs_status holds_release(db *d, const opaque_id *id) {
    return db_write(d, delete_hold, (void *)id);
}
