#include "erase/no_key.h"

#include "audit/receipt.h"
#include "json/tree.h"
#include "json/write.h"

#define STATEMENT_TYPE "kvseal-no-key+jwt"
#define RECORD_KIND "no-key"

enum { STATEMENT_VERSION = 1 };

static kvs_status confirm_unknown(const erase_context *context, const erase_order *order,
                                  scope_level *unknown) {
    SCOPED(order_targets) targets = {0};
    credentials_hold(context->credentials);
    kvs_status status =
        order_find(context->keyring, context->credentials, order, &targets, unknown);
    credentials_release(context->credentials);
    TRY(status);
    if (targets.count)
        return FAIL(KVS_CONFLICT, "a key exists for that name, so it can be erased");
    /* After a failed erasure or expiry, a key is gone from memory while the disk still has it. */
    TRY_IN(destroy_settle(context->keyring), "cannot state that no key exists");
    return KVS_OK;
}

/* An unknown org or project may be a person's name in the wrong place. */
static kvs_status log_statement(audit_log *log, const erase_order *order, scope_level unknown,
                                receipt *out) {
    SCOPED(buf) details = {0};
    jwrite_text(&details, "unknown", scope_level_name(unknown));
    if (order->ref.len)
        jwrite_slice(&details, "ref", order->ref);
    order_write_actor(&details, "by", &order->by);
    TRY(buf_status(&details));
    audit_record record = {RECORD_KIND, .details = buf_slice(&details)};
    if (unknown > SCOPE_ORG || order->discreet)
        record.org = order->who.path.names[SCOPE_ORG];
    if (unknown > SCOPE_PROJECT)
        record.project = order->who.path.names[SCOPE_PROJECT];
    return receipt_obtain(log, &record, out);
}

static void write_finding(buf *out, const erase_order *order, scope_level unknown) {
    SCOPED(buf) scope = {0};
    scope_format(&scope, &order->who.path);
    out->failed |= scope.failed;
    jwrite_open(out, "no_key", '{');
    jwrite_slice(out, "scope", buf_slice(&scope));
    if (order->name_count) {
        jwrite_open(out, "names", '[');
        for (size_t i = 0; i < order->name_count; i++)
            jwrite_slice(out, NULL, order->names[i]);
        buf_u8(out, ']');
    }
    jwrite_text(out, "unknown", scope_level_name(unknown));
    if (order->ref.len)
        jwrite_slice(out, "ref", order->ref);
    jwrite_text(out, "meaning",
                "Nothing was erased, and no API key was revoked. No cache key existed under "
                "exactly this spelling: it was never used, had expired, been erased or been lost "
                "with the key tree, or is spelled another way.");
    buf_u8(out, '}');
}

kvs_status no_key_issue(const erase_context *context, const erase_order *order, buf *out) {
    TRY(order_check(order));
    scope_level unknown;
    TRY(confirm_unknown(context, order, &unknown));
    SCOPED(receipt) logged = {0};
    TRY(log_statement(context->log, order, unknown, &logged));
    SCOPED(buf) finding = {0};
    write_finding(&finding, order, unknown);
    TRY(buf_status(&finding));
    return receipt_sign(context->log, &logged, STATEMENT_TYPE, STATEMENT_VERSION,
                        buf_slice(&finding), out);
}

kvs_status no_key_verify(slice statement, const jwk_set *trust, buf *claims) {
    SCOPED(receipt_token) t = {0};
    TRY(receipt_open(statement, trust, STATEMENT_TYPE, STATEMENT_VERSION, &t));
    if (!slice_is(jtree_text(t.record, "kind"), RECORD_KIND) ||
        !slice_is(jtree_text(t.claims, "iss"), t.head.origin) ||
        !slice_equal(jtree_text(t.claims, "time"), jtree_text(t.record, "time")))
        return FAIL(KVS_TAMPERED, "its claims differ from the record in the log");
    buf_add(claims, buf_slice(&t.payload));
    return buf_status(claims);
}
