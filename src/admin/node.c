#include "admin/node.h"

#include <stdlib.h>

#include "admin/migrate.h"
#include "admin/node_fleet.h"
#include "admin/root_watch.h"
#include "admin/sampler.h"
#include "backup/restore.h"
#include "base/clock.h"
#include "db/postgres.h"
#include "erase/crew.h"
#include "fleet/herald.h"
#include "gateway/project_proof.h"
#include "sharing/commons.h"
#include "store/sweeper.h"
#include "watch/gone.h"
#include "watch/reach.h"

void node_forget(const void *the_node, slice org, slice project, const opaque_id *pseudonym) {
    const node *n = the_node;
    reach_forget(n->reach, org);
    watch_forget(n->watch, n->keyring, org, project, pseudonym);
    if (gone_from_tree(n->keyring, org, project, &(opaque_id){0}))
        reach_drop_totals(n->reach, org, project);
}

erase_context node_erase_context(const node *n) {
    return (erase_context){.settings = n->settings,
                           .db = n->db,
                           .log = n->log,
                           .keyring = n->keyring,
                           .credentials = n->credentials,
                           .policies = n->policies,
                           .forget = node_forget,
                           .forgetter = n,
                           .fleet = n->fleet,
                           .crew = n->crew,
                           .engines = n->roster.engines,
                           .engine_count = n->roster.count};
}

kvs_status node_open(const settings *s, node **out) {
    TRY(migrate_check_folder(s));
    return node_open_unchecked(s, out);
}

kvs_status node_open_unchecked(const settings *s, node **out) {
    TRY(keyring_check_version(s->state));
    TRY(audit_check_version(s->state));
    OWNED(node) n = calloc(1, sizeof *n);
    if (!n)
        return FAIL_NO_MEMORY();
    pthread_rwlock_init(&n->lock, NULL);
    n->roster.lock = &n->lock;
    n->settings = settings_retain(s);
    TRY(root_cells_open(s, &n->root));
    TRY(restore_finish(s->state));
    TRY(db_open_state(s, &n->db));
    TRY(audit_open(s->state, &n->log));
    TRY(shipper_open(s, n->db, n->log, &n->shipper));
    if (db_is_shared(n->db))
        TRY(fleet_open(s, n->db, &n->fleet));
    TRY(policies_open(n->db, s, &n->policies));
    OWNED(policy_snapshot) held = NULL;
    const policy_snapshot *rules = policies_follow(n->policies, &held);
    keyring_options options = {.state_folder = s->state,
                               .root = root_cells_provider(n->root),
                               .db = n->db,
                               .cache = s->cache,
                               .rules = policy_keyring_rules(rules),
                               .fleet = fleet_keyring_hooks(n->fleet),
                               .on_event = erase_log_event,
                               .context = n->log};
    TRY(keyring_open(&options, &n->keyring));
    TRY(credentials_open(n->db, n->keyring, &n->credentials));
    erase_context context = node_erase_context(n);
    TRY(erase_recover(&context));
    TRY(catalog_open(n->db, n->keyring, &n->preambles));
    *out = TAKE(n);
    return KVS_OK;
}

static kvs_status open_store(node *n) {
    secret_key key;
    keyring_store_key(n->keyring, &key);
    const settings *s = n->settings;
    kvs_status status = store_open(s->tiers, s->tier_count, &key, n->log, &n->store);
    explicit_bzero(&key, sizeof key);
    return status;
}

static kvs_status open_books(node *n) {
    OWNED(policy_snapshot) held = NULL;
    TRY(accounts_open(n->db, policies_follow(n->policies, &held), clock_wall_ms() / CALENDAR_DAY_MS,
                      ACCOUNTS_MAX, &n->accounts));
    return meter_open(n->db, n->log, n->settings->threads, &n->meter);
}

kvs_status node_prepare(node *n, const settings *s) {
    TRY(watch_check(s));
    TRY(commons_prepare(n->commons, s));
    TRY(issuers_prepare(n->issuers, s));
    engine_options options = {
        .settings = s, .store = n->store, .log = n->log, .offload = n->offload};
    return roster_prepare(&n->roster, n->gateway, &options);
}

kvs_status node_commit(node *n, const settings *s) {
    TRY(gateway_configure(n->gateway, s, n->roster.lineup, s->model_count));
    roster_commit(&n->roster);
    issuers_commit(n->issuers);
    fleet_configure(n->fleet, s);
    watch_configure(n->watch, s);
    commons_commit(n->commons);
    const settings *before = n->settings;
    pthread_rwlock_wrlock(&n->lock);
    n->settings = settings_retain(s);
    pthread_rwlock_unlock(&n->lock);
    settings_release(before);
    if (policies_configure(n->policies, n->keyring, s) != KVS_OK)
        audit_alert(n->log, "keys-unwritable", "the former policy's keys remain: %s",
                    status_message());
    return KVS_OK;
}

static kvs_status erase_for_tenant(void *context, const erase_order *order, erase_result *out) {
    node *n = context;
    pthread_rwlock_rdlock(&n->lock);
    erase_context erasing = node_erase_context(n);
    kvs_status status = erase_run(&erasing, order, out);
    pthread_rwlock_unlock(&n->lock);
    return status;
}

kvs_status node_start_serving(node *n, gateway *g) {
    n->gateway = g;
    n->started_ms = clock_ms();
    TRY(watch_start(n->db, n->log, n->settings, &n->watch));
    TRY(shipper_start(n->shipper));
    TRY(open_store(n));
    TRY(sweeper_new(n->store, n->keyring, n->settings->state, &n->sweeper));
    TRY(sweeper_start(n->sweeper));
    TRY(offload_hub_new(n->store, &n->offload));
    TRY(open_books(n));
    TRY(herald_start(n->fleet, n->db, n->policies, n->accounts, &n->herald));
    TRY(commons_open(&(commons_parts){n->keyring, n->policies, n->store, n->log}, &n->commons));
    TRY(commons_recall(n->commons, n->db, n->settings));
    watch_subscribe(n->watch, commons_hear, n->commons);
    TRY(reach_new(n->settings->threads, &n->reach));
    TRY(reach_start(n->reach));
    TRY(issuers_new(n->log, &n->issuers));
    credentials_accept_tokens(n->credentials, n->issuers);
    gateway_open(g, &(gateway_parts){n->keyring, n->credentials, n->log, .policies = n->policies,
                                     .accounts = n->accounts, .meter = n->meter, .reach = n->reach,
                                     .erase = erase_for_tenant, .eraser = n, .watch = n->watch,
                                     .commons = n->commons, .preambles = n->preambles,
                                     .store = n->store, .fleet = n->fleet});
    TRY(node_prepare(n, n->settings));
    TRY(node_join_fleet(n));
    TRY(node_commit(n, n->settings));
    TRY(auditor_start(
        &(auditor_parts){n->keyring, n->db, n->log, n->policies, n->watch, project_proof_run, g},
        &n->auditor));
    TRY(sampler_start(g, n->store, &n->sampler));
    return root_watch_start(n, &n->root_watch);
}

void node_free(node *n) {
    if (!n)
        return;
    sampler_free(n->sampler);
    root_watch_free(n->root_watch);
    auditor_free(n->auditor);
    offload_hub_hurry(n->offload);
    gateway_close(n->gateway);
    crew_stop(n->crew);
    watch_stop(n->watch);
    herald_free(n->herald);
    meter_free(n->meter);
    accounts_free(n->accounts);
    roster_cleanup(&n->roster);
    fleet_leave(n->fleet);
    gateway_free(n->gateway);
    reach_free(n->reach);
    commons_free(n->commons);
    offload_hub_free(n->offload);
    sweeper_free(n->sweeper);
    store_free(n->store);
    issuers_free(n->issuers);
    watch_free(n->watch);
    catalog_free(n->preambles);
    credentials_free(n->credentials);
    keyring_free(n->keyring);
    crew_free(n->crew);
    fleet_free(n->fleet);
    root_cells_free(n->root);
    policies_free(n->policies);
    shipper_free(n->shipper);
    audit_free(n->log);
    db_free(n->db);
    settings_release(n->settings);
    free(n);
}
