/* One kvseal's open state: what the server and the admin routes work on. */
#pragma once

#include "admin/roster.h"
#include "audit/audit.h"
#include "config/settings.h"
#include "db/db.h"
#include "engine/engine.h"
#include "erase/erase.h"
#include "fleet/shipper.h"
#include "gateway/gateway.h"
#include "identity/credentials.h"
#include "identity/issuers.h"
#include "keys/keyring.h"
#include "keys/root_cells.h"
#include "offload/offload.h"
#include "store/store.h"
#include "watch/watch.h"

typedef struct {
    pthread_rwlock_t lock; /* a route holds it to read `settings` and the roster's engines */
    const settings *settings;
    db *db;
    audit_log *log;
    shipper *shipper; /* NULL on a single node */
    policies *policies;
    root_cells *root;
    keyring *keyring;
    credentials *credentials;
    catalog *preambles;
    struct commons *commons; /* only in a server */
    fleet *fleet;            /* this and `crew` are NULL on a single node */
    erase_crew *crew;

    /* Only in a server; a command that opened the state itself has none of these. */
    gateway *gateway;
    uint64_t started_ms; /* by clock_ms */
    store *store;
    struct sweeper *sweeper;
    offload_hub *offload;
    accounts *accounts;
    meter *meter;
    struct herald *herald;
    struct reach *reach;
    struct auditor *auditor;
    issuers *issuers;
    struct root_watch *root_watch;
    watch *watch;
    struct sampler *sampler;
    roster roster;
} node;

/* Opens the database, log, keyring and credentials. The caller holds the state's lock. Newer state
 * gives KVS_NEWER before anything is written. */
KVS_MUST_USE kvs_status node_open(const settings *s, node **out);
/* For `kvseal migrate`: without migrate_check_folder. */
KVS_MUST_USE kvs_status node_open_unchecked(const settings *s, node **out);

/* Opens the store, starts the engines and opens the gateway onto them. The node owns `g` from here
 * on, whatever the result. */
KVS_MUST_USE kvs_status node_start_serving(node *n, gateway *g);

/* Starts the engines that `s` needs, and then puts `s` in force. If the second fails, nothing has
 * changed for tenants. */
KVS_MUST_USE kvs_status node_prepare(node *n, const settings *s);
KVS_MUST_USE kvs_status node_commit(node *n, const settings *s);

/* Wipes what the node has noted of an org's prompts, after an erasure there on any node. An empty
 * project or org, or an unset pseudonym, stands for all. */
void node_forget(const void *the_node, slice org, slice project, const opaque_id *pseudonym);

erase_context node_erase_context(const node *n);

/* Ends running requests, finishes pending saves, stops the engines and closes everything. */
void node_free(node *n);
DEFINE_OWNED(node, node_free)
