#include "admin/reload.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/diag.h"

enum { POLL_US = 20000 };

static bool same_text(const char *a, const char *b) {
    return slice_equal(slice_text(a), slice_text(b));
}

static bool same_tiers(const settings *a, const settings *b) {
    for (size_t i = 0; i < a->tier_count && i < b->tier_count; i++)
        if (!tier_settings_equal(&a->tiers[i], &b->tiers[i]))
            return false;
    return a->tier_count == b->tier_count;
}

static kvs_status check_fixed(const settings *now, const settings *next) {
    const struct {
        const char *name;
        bool same;
    } fixed[] = {
        {"listen", same_text(now->listen, next->listen)},
        {"admin.listen", same_text(now->admin.listen, next->admin.listen)},
        {"state", same_text(now->state, next->state) && same_text(now->fleet.url, next->fleet.url)},
        {"fleet", fleet_settings_equal(&now->fleet, &next->fleet)},
        {"root", root_settings_equal(&now->root, &next->root)},
        {"previous_root", root_settings_equal(&now->previous_root, &next->previous_root)},
        {"threads", now->threads == next->threads},
        {"tiers", same_tiers(now, next)},
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (!fixed[i].same)
            return FAIL(KVS_INVALID, "%s: `%s` changes only at a restart", next->path,
                        fixed[i].name);
    return KVS_OK;
}

static kvs_status await_engines(node *n, const settings *next, const atomic_bool *interrupted) {
    uint64_t deadline = clock_ms() + next->timeouts.engine_ms;
    kvs_status status = roster_ready(&n->roster);
    if (status != KVS_OK)
        diag(DIAG_INFO, "reloading: waiting for the engines of changed models");
    while (status != KVS_OK && !*interrupted && clock_ms() < deadline) {
        usleep(POLL_US);
        status = roster_ready(&n->roster);
    }
    return status;
}

static kvs_status reload(node *n, admin_api *port, const atomic_bool *interrupted) {
    SCOPED(held_settings) next = NULL;
    TRY(settings_load(n->settings->path, &next));
    TRY(check_fixed(n->settings, next));
    OWNED(tls_context) tls = NULL;
    TRY(api_load_tls(next, &tls));
    TRY(node_prepare(n, next));
    TRY(await_engines(n, next, interrupted));
    TRY(audit_append_synced(n->log, &(audit_record){.kind = "reload"}, NULL));
    TRY(node_commit(n, next));
    return port ? api_use_tls(port, tls) : KVS_OK;
}

void reload_run(node *n, admin_api *port, const atomic_bool *interrupted) {
    if (reload(n, port, interrupted) == KVS_OK)
        diag(DIAG_INFO, "reloaded %s", n->settings->path);
    else
        audit_alert(n->log, "reload-failed", "the old settings stay: %s", status_message());
    issuers_abandon(n->issuers);
}
