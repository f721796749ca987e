/* The admin route that gathers each part's account of itself. */
#include <unistd.h>

#include "admin/routes.h"
#include "base/clock.h"
#include "json/write.h"

static kvs_status describe(admin_call *call) {
    const node *n = call->node;
    buf *out = call->reply;
    jwrite_text(out, "version", KVSEAL_VERSION);
    bool healthy = gateway_health(n->gateway) == KVS_OK;
    jwrite_bool(out, "healthy", healthy);
    /* The rest speaks of all orgs: their models, replicas, traffic and alerts. */
    if (scope_depth(&call->caller->reach))
        return KVS_OK;
    if (!healthy)
        jwrite_text(out, "problem", status_message());
    jwrite_u64(out, "pid", (uint64_t)getpid());
    jwrite_u64(out, "uptime_s", (clock_ms() - n->started_ms) / 1000);
    jwrite_text(out, "listen", n->settings->listen);
    jwrite_text(out, "state", n->settings->state);
    jwrite_text(out, "reuse", scope_level_name(n->settings->cache.reuse));

    jwrite_open(out, "models", '[');
    for (size_t i = 0; i < n->roster.count; i++)
        engine_describe(n->roster.engines[i], out);
    buf_u8(out, ']');
    jwrite_key(out, "tiers");
    store_describe(n->store, out);
    jwrite_key(out, "keys");
    keyring_describe(n->keyring, out);
    if (n->fleet) {
        jwrite_key(out, "fleet");
        fleet_describe(n->fleet, out);
    }
    jwrite_key(out, "issuers");
    issuers_describe(n->issuers, out);
    jwrite_key(out, "log");
    audit_describe(n->log, out);
    jwrite_key(out, "gateway");
    gateway_describe(n->gateway, out);
    return KVS_OK;
}

static const admin_field returns[] = {
    {"version", ADMIN_TEXT, true, "of kvseal"},
    {"healthy", ADMIN_FLAG, true, "what /health says; a caller that has an org gets nothing more"},
    {"problem", ADMIN_TEXT, false, "why it is not healthy"},
    {"models", ADMIN_LIST, false, "each with its replicas and their proofs"},
    {"tiers", ADMIN_LIST, false, "state and use of each"},
    {"keys", ADMIN_OBJECT, false, "the key tree"},
    {"fleet", ADMIN_OBJECT, false, "this node's lease, and the other nodes as last seen"},
    {"issuers", ADMIN_LIST, false, "how many keys each has, and any problem in reading them"},
    {"log", ADMIN_OBJECT, false, "the log, and recent alerts"},
    {"gateway", ADMIN_OBJECT, false, "counts of requests and refusals"},
    {0},
};

const admin_route route_status = {"GET",
                                  "/v1/status",
                                  "Health, tiers, refusals and alerts",
                                  .returns = returns,
                                  .needs_server = true,
                                  .roles = FOR_ALL,
                                  .handle = describe};
