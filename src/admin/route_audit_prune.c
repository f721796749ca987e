/* Deleting the log's oldest segments. Declared in route_audit.h. */
#include "admin/route_audit.h"
#include "audit/prune.h"
#include "base/thread.h"
#include "erase/holds.h"
#include "fleet/witness.h"
#include "json/write.h"

/* A segment holds every org's records, so any hold bars all pruning. */
static kvs_status check_holds(const node *n) {
    SCOPED(buf) holds = {0};
    TRY(hold_rows_read(n->db, (slice){0}, &holds));
    if (holds_count(&holds))
        return FAIL(KVS_CONFLICT, "a legal hold is in force; `kvseal hold list` shows it");
    return KVS_OK;
}

static kvs_status carry_out(const admin_call *call, const prune_plan *plan) {
    SCOPED(buf) details = {0};
    prune_describe(plan, &details);
    TRY_IN(route_log(call, PRUNE_KIND, &(scope_path){0}, &details), "nothing was pruned");
    TRY_IN(shipper_flush(call->node->shipper), "nothing was pruned");
    TRY(prune_delete(call->node->settings->state, plan));
    return shipper_flush(call->node->shipper);
}

static kvs_status log_retirement(void *call, const buf *details) {
    return route_log(call, RETIRE_KIND, &(scope_path){0}, details);
}

/* The logs of nodes that have left have nobody else to prune them. */
static kvs_status prune_departed(admin_call *call) {
    const node *n = call->node;
    retire_order order = {route_number(call, "before_ms", 0), n->settings->fleet.lease_ms, true,
                          log_retirement, call};
    TRY(witness_retire(n->db, n->log, &order));
    if (order.logs)
        TRY(check_holds(n));
    if (order.logs && !route_flag(call, "dry_run")) {
        order.dry_run = false;
        order.logs = order.records = 0;
        TRY(witness_retire(n->db, n->log, &order));
    }
    jwrite_u64(call->reply, "departed_logs", order.logs);
    jwrite_u64(call->reply, "departed_records", order.records);
    return KVS_OK;
}

static kvs_status prune_log(admin_call *call) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    LOCKED(&one_at_a_time);
    const node *n = call->node;
    prune_plan plan;
    TRY_IN(audit_sync(n->log), "nothing was pruned");
    TRY_IN(prune_find(n->settings->state, audit_keys(n->log), route_number(call, "before_ms", 0),
                      &plan),
           "nothing was pruned");
    if (plan.first_kept > plan.first) {
        TRY_IN(check_holds(n), "nothing was pruned");
        if (!route_flag(call, "dry_run"))
            TRY(carry_out(call, &plan));
    }
    prune_describe(&plan, call->reply);
    jwrite_bool(call->reply, "dry_run", route_flag(call, "dry_run"));
    TRY_IN(n->shipper ? prune_departed(call) : KVS_OK,
           "the logs of departed nodes were not pruned");
    return KVS_OK;
}

static const admin_field prune_fields[] = {
    {"before_ms", ADMIN_NUMBER, true, "records of this time and later stay; since 1970"},
    {"dry_run", ADMIN_FLAG, false, "only say what would go"},
    {0},
};

static const admin_field prune_returns[] = {
    {"first_kept", ADMIN_NUMBER, true, "the record that the log now begins with"},
    {"records", ADMIN_NUMBER, true, "how many were deleted"},
    {"dry_run", ADMIN_FLAG, true, "true if that is only what would happen"},
    {"departed_logs", ADMIN_NUMBER, false, "in a fleet, whole logs of nodes that have left"},
    {"departed_records", ADMIN_NUMBER, false, "how many records those held"},
    {0},
};

const admin_route route_audit_prune = {
    "POST",       "/v1/audit/prune", "Delete old segments of the log",
    prune_fields, prune_returns,     .handle = prune_log};
