#include "admin/route_audit.h"

#include "audit/bookend.h"
#include "audit/continuity.h"
#include "audit/export.h"
#include "fleet/shipped.h"
#include "fleet/witness.h"
#include "json/write.h"

static kvs_status look_at_log(const node *n, log_snapshot *out) {
    return folder_snapshot(n->settings->state, audit_keys(n->log), out);
}

static void write_head(buf *out, const checkpoint *head) {
    jwrite_text(out, "origin", head->origin);
    jwrite_u64(out, "records", head->size);
}

static kvs_status sync_log(admin_call *call) {
    TRY(audit_sync(call->node->log));
    SCOPED(log_snapshot) log = {0};
    TRY(look_at_log(call->node, &log));
    write_head(call->reply, &log.head);
    jwrite_slice(call->reply, "checkpoint", buf_slice(&log.note));
    return KVS_OK;
}

static kvs_status prove_consistency(admin_call *call) {
    SCOPED(log_snapshot) log = {0};
    TRY(look_at_log(call->node, &log));
    uint64_t from = route_number(call, "from", 0), to = route_number(call, "to", 0);
    if (from > to || to > log.head.size)
        return FAIL(KVS_INVALID, "\"from\" must not be past \"to\", nor that past the log's end");
    merkle_proof proof;
    TRY(continuity_prove(&log.folder, from, to, &proof));
    bookend_write_hashes(call->reply, "hashes", &proof);
    return KVS_OK;
}

kvs_status route_audit_node(const admin_call *call, slice *name) {
    *name = route_text(call, "node");
    if (!json_object_get(call->input, "node"))
        return KVS_OK;
    if (!call->node->shipper)
        return FAIL(KVS_INVALID,
                    "this node is not in a fleet and has only its own log; name no node");
    return name->len ? KVS_OK : shipped_unknown(*name);
}

/* What the database says is checked first, since it explains why shipping failed. */
static kvs_status verify_fleet(admin_call *call, slice name, buf *witnessed) {
    outcome shipped;
    outcome_save(&shipped, shipper_flush(call->node->shipper));
    jwrite_open(call->reply, "logs", '[');
    TRY(witness_verify(call->node->db, name, witnessed, call->reply));
    buf_u8(call->reply, ']');
    return name.len ? KVS_OK : outcome_restore(&shipped);
}

static kvs_status verify_log(admin_call *call) {
    slice name;
    TRY(route_audit_node(call, &name));
    outcome synced;
    outcome_save(&synced, audit_sync(call->node->log));
    SCOPED(log_snapshot) log = {0};
    SCOPED(buf) witnessed = {0};
    TRY_IN(look_at_log(call->node, &log), "the audit log does not verify");
    TRY_IN(
        export_snapshot(&log, call->node->shipper ? &(line_sink){witness_note, &witnessed} : NULL),
        "the audit log does not verify");
    TRY_IN(outcome_restore(&synced), "the log on disk verifies, but lacks the newest records");
    jwrite_bool(call->reply, "valid", true);
    write_head(call->reply, &log.head);
    jwrite_u64(call->reply, "pruned", log.first);
    return call->node->shipper ? verify_fleet(call, name, &witnessed) : KVS_OK;
}

static kvs_status write_trust(admin_call *call) {
    const node *n = call->node;
    SCOPED(jwk_set) all = {0};
    if (n->shipper) {
        TRY(shipper_publish(n->shipper, audit_keys(n->log)));
        TRY(shipped_keys(n->db, (slice){0}, &all));
    }
    jwk_set_write(n->shipper ? &all : audit_keys(n->log), JWK_PUBLIC, call->reply);
    return KVS_OK;
}

static const admin_field sync_returns[] = {
    {"origin", ADMIN_TEXT, true, "the log's name"},
    {"records", ADMIN_NUMBER, true, "how many the checkpoint signs"},
    {"checkpoint", ADMIN_TEXT, true, "a C2SP signed note"},
    {0},
};

const admin_route route_audit_sync = {"POST",
                                      "/v1/audit/sync",
                                      "Put every record appended so far under a signed checkpoint",
                                      .returns = sync_returns,
                                      .roles = FOR_NODE_AUDITOR,
                                      .handle = sync_log};

static const admin_field proof_fields[] = {
    {"from", ADMIN_NUMBER, true, "the size of the earlier checkpoint"},
    {"to", ADMIN_NUMBER, true, "the size of the later one"},
    {0},
};

const admin_route route_audit_proof = {
    "POST",
    "/v1/audit/proof",
    "The RFC 6962 proof that one checkpoint continues another",
    proof_fields,
    (const admin_field[]){{"hashes", ADMIN_LIST, true, "in base64"}, {0}},
    .roles = FOR_NODE_AUDITOR,
    .handle = prove_consistency};

static const admin_field verify_returns[] = {
    {"valid", ADMIN_FLAG, true, "true; a log that does not verify gives an error"},
    {"origin", ADMIN_TEXT, true, "the log's name"},
    {"records", ADMIN_NUMBER, true, "how many the checkpoint signs"},
    {"pruned", ADMIN_NUMBER, true, "how many of those were pruned; the rest were checked"},
    {"logs", ADMIN_LIST, false,
     "in a fleet, the shipped logs, each with `node`, `origin`, `records`, `pruned` and the time "
     "it was last `shipped`; the members above are of the node that answers"},
    {0},
};

const admin_route route_audit_verify = {
    "POST",
    "/v1/audit/verify",
    "Check the whole log, and in a fleet every node's",
    (const admin_field[]){{"node", ADMIN_TEXT, false, "in a fleet, only this node or origin"}, {0}},
    .returns = verify_returns,
    .roles = FOR_NODE_AUDITOR,
    .handle = verify_log};

const admin_route route_trust = {
    "GET",
    "/v1/trust",
    "The public keys that verify certificates and the log",
    .returns = (const admin_field[]){{"keys", ADMIN_LIST, true, "JSON Web Keys"}, {0}},
    .roles = FOR_ALL,
    .handle = write_trust};
