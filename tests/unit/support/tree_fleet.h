/* Several keyrings on one database and one keeper of roots. Each call that a node makes to either
 * is a step, before or after which the node can be paused or cut off. */
#pragma once

#include <stdatomic.h>

#include "db/connection.h"
#include "keys/keyring_fleet.h"
#include "keys/root_cells.h"
#include "support/keys_rig.h"

enum { TREE_NODES = 3, TREE_ROOTS_MAX = 16 };

typedef struct tree_node {
    keys_rig keys; /* without credentials */
    keyring_fleet hooks;
    root_keeper keeper;
    root_cells *cells;
    db_backend backend;
    const db_backend *real;
    atomic_bool no_database, no_keeper;
    atomic_uint refreshes, pages_read, queries;
} tree_node;

typedef struct {
    const char *folder;
    bool on_postgres;
    cache_settings cache;
    tree_node nodes[TREE_NODES];
} tree_fleet;

/* The clock of leases stands still, but while `hurried` each reading outlasts a writer's patience.
 */
extern _Atomic uint64_t tree_clock_ms;
extern atomic_bool tree_hurried;
#define TREE_LEASE_MS (UINT64_C(1) << 40)

/* One fleet at a time. It starts that many nodes, each with a lease. */
void tree_fleet_open(tree_fleet *f, size_t count);
void tree_fleet_cleanup(tree_fleet *f);
void tree_node_start(tree_fleet *f, tree_node *n);
void tree_node_stop(tree_node *n);

/* Catches up and renews the lease. */
void tree_follow(tree_node *n);

/* Pins as the gateway does: again, until the fleet has agreed. */
pin *tree_pin(tree_node *n, const char *scope);
/* Of a pin that must store. */
rig_salt tree_salt(tree_node *n, const char *scope);
bool tree_is_warm(tree_node *n, const char *scope, rig_salt before);

size_t tree_root_count(void);
root_stub tree_oldest_root(void);
bool tree_has_root(const root_stub *stub);
void tree_lose_roots(void);

/* A call on a thread of its own that stops at a step. */
typedef struct {
    tree_node *node;
    kvs_status (*call)(tree_node *, const char *scope);
    const char *scope;
    unsigned steps;
    bool crash; /* the node is cut off there for good, rather than paused */
    bool reached;
    kvs_status status;
    pthread_t thread;
    latch stopped, resumed;
} tree_run;

/* Returns once it has stopped or ended, and says whether it got as far as that step. */
bool tree_run_start(tree_run *run);
kvs_status tree_run_finish(tree_run *run);
