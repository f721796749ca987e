#include "support/tree_fleet.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "keys/root_outage.h"
#include "support/postgres.h"

enum { PATIENCE_MS = 1000, WAIT_MS = 60000, POLL_US = 200 };

_Atomic uint64_t tree_clock_ms = 1;
atomic_bool tree_hurried;

static _Thread_local tree_run *running;
static _Thread_local bool in_transaction;

static void step(void) {
    tree_run *run = running;
    if (!run || run->steps--)
        return;
    run->reached = true;
    if (run->crash) {
        run->node->no_database = run->node->no_keeper = true;
        return;
    }
    latch_open(&run->stopped);
    latch_wait(&run->resumed);
}

static kvs_status pass(const atomic_bool *cut) {
    step();
    return *cut ? FAIL(KVS_UNAVAILABLE, "cut off") : KVS_OK;
}

static tree_node *node_of_db(const db *d) {
    return CONTAINER_OF(d->backend, tree_node, backend);
}

typedef struct {
    const query *query;
    tree_node *node;
} counting;

static kvs_status count_page(void *context, const query_value *columns) {
    counting *c = context;
    c->node->pages_read += (unsigned)columns[0].integer;
    return c->query->visit(c->query->context, columns);
}

static kvs_status run_query(db *d, const query *q) {
    tree_node *n = node_of_db(d);
    n->queries++;
    if (in_transaction)
        return n->real->run(d, q);
    TRY(pass(&n->no_database));
    query counted = *q;
    counting c = {q, n};
    if (strstr(q->sql, "UNION")) {
        counted.visit = count_page;
        counted.context = &c;
    }
    TRY(n->real->run(d, &counted));
    return pass(&n->no_database);
}

static kvs_status begin(db *d, transaction_kind kind) {
    tree_node *n = node_of_db(d);
    TRY(pass(&n->no_database));
    TRY(n->real->begin(d, kind));
    in_transaction = true;
    return KVS_OK;
}

/* A cut after the commit loses only its answer. */
static kvs_status execute(db *d, const char *sql) {
    tree_node *n = node_of_db(d);
    TRY(n->real->execute(d, sql));
    return strcmp(sql, "COMMIT") == 0 && running && running->crash ? pass(&n->no_database) : KVS_OK;
}

static void end(db *d) {
    node_of_db(d)->real->end(d);
    in_transaction = false;
}

static struct {
    pthread_mutex_t mutex;
    struct {
        root_stub stub;
        secret_key key;
    } roots[TREE_ROOTS_MAX];
    size_t count;
} kept = {PTHREAD_MUTEX_INITIALIZER};

static size_t find_root(const root_stub *stub) {
    size_t at = 0;
    while (at < kept.count && strcmp(kept.roots[at].stub.name, stub->name) != 0)
        at++;
    return at;
}

static const atomic_bool *cut_of(root_keeper *keeper) {
    return &CONTAINER_OF(keeper, tree_node, keeper)->no_keeper;
}

static kvs_status put_root(root_keeper *keeper, root_stub *stub, const secret_key *root) {
    TRY(pass(cut_of(keeper)));
    {
        LOCKED(&kept.mutex);
        if (kept.count == TREE_ROOTS_MAX || find_root(stub) < kept.count)
            abort();
        kept.roots[kept.count].stub = *stub;
        kept.roots[kept.count++].key = *root;
    }
    return pass(cut_of(keeper));
}

static kvs_status get_root(root_keeper *keeper, const root_stub *stub, secret_key *out) {
    TRY(pass(cut_of(keeper)));
    LOCKED(&kept.mutex);
    size_t at = find_root(stub);
    if (at == kept.count)
        return FAIL(KVS_NOT_FOUND, "no such root");
    *out = kept.roots[at].key;
    return KVS_OK;
}

static kvs_status destroy_root(root_keeper *keeper, const root_stub *stub) {
    TRY(pass(cut_of(keeper)));
    {
        LOCKED(&kept.mutex);
        size_t at = find_root(stub);
        if (at < kept.count)
            memmove(&kept.roots[at], &kept.roots[at + 1], (--kept.count - at) * sizeof *kept.roots);
    }
    return pass(cut_of(keeper));
}

static void release_keeper(root_keeper *keeper) {
    (void)keeper;
}

size_t tree_root_count(void) {
    LOCKED(&kept.mutex);
    return kept.count;
}

root_stub tree_oldest_root(void) {
    LOCKED(&kept.mutex);
    return kept.roots[0].stub;
}

bool tree_has_root(const root_stub *stub) {
    LOCKED(&kept.mutex);
    return find_root(stub) < kept.count;
}

void tree_lose_roots(void) {
    LOCKED(&kept.mutex);
    kept.count = 0;
}

static uint64_t read_lease_clock(void) {
    return atomic_fetch_add(&tree_clock_ms, tree_hurried ? PATIENCE_MS : 0);
}

static uint64_t read_wall_clock(void) {
    return keys_rig_now_ms;
}

static kvs_status count_refresh(keyring_fleet *hooks) {
    CONTAINER_OF(hooks, tree_node, hooks)->refreshes++;
    return KVS_OK;
}

static void count_alert(void *node, const keyring_event *event) {
    ((tree_node *)node)->keys.alerts += event->alert != NULL;
}

static void open_database(tree_fleet *f, tree_node *n) {
    if (f->on_postgres) {
        n->keys.db = test_postgres_open();
    } else {
        assert_ok(db_open(f->folder, &n->keys.db));
        assert_ok(connection_execute(n->keys.db, "PRAGMA synchronous = OFF"));
    }
    n->backend = *(n->real = n->keys.db->backend);
    n->backend.run = run_query;
    n->backend.begin = begin;
    n->backend.execute = execute;
    n->backend.end = end;
    n->keys.db->backend = &n->backend;
}

void tree_node_start(tree_fleet *f, tree_node *n) {
    *n = (tree_node){{f->folder, f->cache},
                     {count_refresh, PATIENCE_MS, read_lease_clock},
                     {"memory", "None.", put_root, get_root, destroy_root, release_keeper}};
    open_database(f, n);
    assert_ok(root_cells_share(&n->keeper, "memory", &n->cells));
    keyring_options options = {f->folder,
                               n->keys.db,
                               f->cache,
                               count_alert,
                               n,
                               read_wall_clock,
                               .root = root_cells_provider(n->cells),
                               .fleet = &n->hooks};
    assert_ok(keyring_open(&options, &n->keys.keyring));
}

void tree_node_stop(tree_node *n) {
    keyring_free(TAKE(n->keys.keyring));
    root_cells_free(TAKE(n->cells));
    if (n->keys.db)
        n->keys.db->backend = n->real;
    db_free(TAKE(n->keys.db));
}

void tree_fleet_open(tree_fleet *f, size_t count) {
    tree_lose_roots();
    if (f->on_postgres)
        test_postgres_reset();
    for (tree_node *n = f->nodes; n < f->nodes + count; n++) {
        tree_node_start(f, n);
        tree_follow(n);
    }
}

void tree_fleet_cleanup(tree_fleet *f) {
    tree_hurried = true;
    for (size_t i = 0; i < TREE_NODES; i++)
        tree_node_stop(&f->nodes[i]);
    tree_hurried = false;
}

void tree_follow(tree_node *n) {
    if (root_outage_lasts(n->keys.keyring)) {
        assert_ok(root_outage_mend(n->keys.keyring, &(bool){false}));
        root_outage_end(n->keys.keyring);
    }
    assert_ok(keyring_follow(n->keys.keyring, tree_clock_ms + TREE_LEASE_MS, NULL));
}

pin *tree_pin(tree_node *n, const char *scope) {
    for (uint64_t until_ms = clock_ms() + WAIT_MS;;) {
        pin *p = keys_rig_pin(&n->keys, scope);
        if (!pin_is_provisional(p) && pin_alive(p))
            return p;
        for (; pin_is_provisional(p); usleep(POLL_US)) {
            assert_true(clock_ms() < until_ms);
            if (!pin_stores(p))
                tree_follow(n);
        }
        pin_release(p);
    }
}

rig_salt tree_salt(tree_node *n, const char *scope) {
    pin *p = tree_pin(n, scope);
    assert_true(pin_stores(p));
    return keys_rig_salt_of(p);
}

bool tree_is_warm(tree_node *n, const char *scope, rig_salt before) {
    rig_salt now = tree_salt(n, scope);
    return strcmp(now.text, before.text) == 0;
}

static void *perform(void *context) {
    tree_run *run = running = context;
    run->status = run->call(run->node, run->scope);
    latch_open(&run->stopped);
    return NULL;
}

bool tree_run_start(tree_run *run) {
    run->stopped = run->resumed = LATCH_INIT;
    assert_ok(thread_start(&run->thread, "writer", perform, run));
    latch_wait(&run->stopped);
    return run->reached;
}

kvs_status tree_run_finish(tree_run *run) {
    latch_open(&run->resumed);
    pthread_join(run->thread, NULL);
    return run->status;
}
