/* This process as a member of a fleet: it follows the numbered changes and holds a lease.
 * Any thread may call. On a single node the fleet is NULL, and those that say so accept that.
 *
 * A node renews its row, then reads and applies every change, and only then extends its lease, to
 * a time counted from before the renewal. Whoever commits a change and then finds a node lapsed
 * thus knows that the node will apply the change before it uses a key again. */
#pragma once

#include "audit/audit.h"
#include "db/change_rows.h"
#include "db/node_rows.h"
#include "identity/credentials.h"
#include "identity/policies.h"

typedef struct fleet fleet;

/* Servers that run at once; and those that have gone, which certificates go on naming. */
enum { FLEET_MAX_NODES = 128, FLEET_MAX_DEPARTED = 64, FLEET_DEPARTED_DAYS = 7 };

/* Notes the latest change, so call it before anything is loaded from `d`, which must outlive it. */
KVS_MUST_USE kvs_status fleet_open(const settings *s, db *d, fleet **out);

/* For keyring_options.fleet. Accepts NULL. */
struct keyring_fleet *fleet_keyring_hooks(fleet *f);

/* Everything here must outlive the fleet. */
typedef struct {
    audit_log *log;
    keyring *keyring;
    credentials *credentials;
    policies *policies;
    bool serves; /* false in a command */
    /* Gets each change in order, once credentials, policy and the key tree are up to date. After a
     * failure, which costs the lease, changes come again. It must not wait for an engine. */
    kvs_status (*apply)(void *context, const change_row *change);
    /* Whether what `apply` began has ended. A lease that ran out is regained only then. */
    bool (*settled)(void *context);
    void *context;
} fleet_parts;

/* Takes a lease if it can, and starts the thread that keeps it. KVS_CONFLICT if another running
 * server has the same name. */
KVS_MUST_USE kvs_status fleet_join(fleet *f, const fleet_parts *parts);

/* Gives up the lease at once, so no key may be in use any more. Accepts NULL. */
void fleet_leave(fleet *f);

/* After fleet_leave, and after the keyring is freed. */
void fleet_free(fleet *f);
DEFINE_OWNED(fleet, fleet_free)

/* Tells the others of new settings. Accepts NULL. */
void fleet_configure(fleet *f, const settings *s);

/* Its run, name and lease. */
const node_row *fleet_self(const fleet *f);

/* KVS_UNAVAILABLE once the node has been without a lease or the root for `uncached_for`. Never
 * blocks, and gives no cause, as tenants read the message. Accepts NULL. */
KVS_MUST_USE kvs_status fleet_admits(const fleet *f);

/* How many servers held a lease when last seen; at least 1. Never blocks. Accepts NULL. */
size_t fleet_live_count(const fleet *f);

/* KVS_OK under a lease, or else the cause. Never blocks. */
KVS_MUST_USE kvs_status fleet_check_lease(fleet *f);

/* Reads and applies every change. */
KVS_MUST_USE kvs_status fleet_follow(fleet *f);

/* The same before an admin act: without a lease it fails at once, with the cause. Accepts NULL. */
KVS_MUST_USE kvs_status fleet_catch_up(fleet *f);

/* Appends a node_row for each run, read now, having marked those whose lease has run out. */
KVS_MUST_USE kvs_status fleet_members(fleet *f, buf *rows);

/* Waits until every node has applied every change so far, or lost its lease. Accepts NULL. */
KVS_MUST_USE kvs_status fleet_spread(fleet *f);

/* The pause between two looks at what other nodes do, when one has been waiting since `since_ms`,
 * by clock_ms. */
void fleet_pause(uint64_t since_ms);

/* Appends a JSON object, for `status`, from memory. */
void fleet_describe(fleet *f, buf *out);

/* Appends its families of metrics. Accepts NULL. */
void fleet_write_metrics(fleet *f, buf *out);
