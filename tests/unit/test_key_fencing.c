/* Writers of a fleet's key tree that are paused or cut off at every step, and seeded mixtures. */
#include <stdio.h>

#include "keys/destroy.h"
#include "keys/root_outage.h"
#include "support/tree_fleet.h"

#define FLEET(path, postgres) ((tree_fleet){(path), (postgres), {.reuse = SCOPE_USER}})
#define BYSTANDER "acme/app/bystander"

static const char *const OWN[2] = {"acme/app/first", "acme/app/second"};

static kvs_status erase(tree_node *n, const char *scope) {
    return keys_rig_destroy(&n->keys, scope);
}

static kvs_status create(tree_node *n, const char *scope) {
    scope_path path = keys_rig_path(scope);
    return keyring_create(n->keys.keyring, &path, &(opaque_id){0});
}

static kvs_status reset(tree_node *n, const char *unused) {
    (void)unused;
    return keyring_reset(n->keys.keyring);
}

static kvs_status sweep(tree_node *n, const char *unused) {
    (void)unused;
    return keyring_sweep(n->keys.keyring);
}

/* Ends the hurry, once the first node has the lock of whoever was left holding it. */
static void recover(tree_node *nodes, size_t count) {
    for (int tries = 0; destroy_settle(nodes->keys.keyring) != KVS_OK; tries++)
        if (tries == 100)
            fail_msg("%s", status_message());
    tree_hurried = false;
    for (tree_node *n = nodes; n < nodes + count; n++) {
        tree_follow(n);
        assert_ok(destroy_settle(n->keys.keyring));
        tree_follow(n);
    }
}

/* Stops the first at its step and the second at its own, then lets them end in that order. */
static void interleave(tree_fleet *f, tree_run runs[2]) {
    tree_hurried = true;
    for (size_t i = 0; i < 2; i++)
        tree_run_start(&runs[i]);
    for (size_t i = 0; i < 2; i++)
        tree_run_finish(&runs[i]);
    recover(f->nodes, 2);
    assert_int_equal(tree_root_count(), 1);
}

typedef void trial(tree_fleet *f, tree_run runs[2]);

/* Every `stride`th pair of steps. Gives how many there were. */
static unsigned for_all_pauses(tree_fleet *f, trial *run, unsigned stride) {
    unsigned count = 0;
    bool reached = true;
    for (unsigned first = 0; reached; first++) {
        for (unsigned second = first % stride;; second += stride) {
            tree_run runs[2] = {{&f->nodes[0], .scope = OWN[0], .steps = first},
                                {&f->nodes[1], .scope = OWN[1], .steps = second}};
            run(f, runs);
            count++;
            reached = runs[0].reached;
            if (!runs[1].reached)
                break;
        }
    }
    return count;
}

static void erase_twice(tree_fleet *f, tree_run runs[2]) {
    rig_salt spared = tree_salt(&f->nodes[0], BYSTANDER), before[2];
    for (size_t i = 0; i < 2; i++) {
        before[i] = tree_salt(&f->nodes[i], OWN[i]);
        runs[i].call = erase;
    }
    root_stub old_root = tree_oldest_root();
    interleave(f, runs);
    for (size_t i = 0; i < 2; i++) {
        assert_true(tree_is_warm(&f->nodes[i], BYSTANDER, spared));
        rig_salt now = tree_salt(&f->nodes[i], OWN[i]);
        assert_true(tree_is_warm(&f->nodes[!i], OWN[i], now));
        if (runs[i].status == KVS_OK) {
            assert_string_not_equal(now.text, before[i].text);
            assert_false(tree_has_root(&old_root));
        }
    }
}

static void assert_opens_afresh(tree_fleet *f) {
    rig_salt spared = tree_salt(&f->nodes[0], BYSTANDER);
    tree_node_start(f, &f->nodes[2]);
    tree_follow(&f->nodes[2]);
    assert_true(tree_is_warm(&f->nodes[2], BYSTANDER, spared));
    tree_node_stop(&f->nodes[2]);
}

static void two_erasures_paused_anywhere_keep_the_tree_whole(void **state) {
    SCOPED(tree_fleet) f = FLEET(*state, false);
    tree_fleet_open(&f, 2);
    assert_true(for_all_pauses(&f, erase_twice, 1) > 200);
    assert_opens_afresh(&f);
}

static void so_they_do_on_postgres(void **state) {
    SCOPED(tree_fleet) f = FLEET(*state, true);
    tree_fleet_open(&f, 2);
    assert_true(for_all_pauses(&f, erase_twice, 16) > 20);
    assert_opens_afresh(&f);
}

static void create_against_erasure(tree_fleet *f, tree_run runs[2]) {
    rig_salt before = tree_salt(&f->nodes[1], OWN[1]);
    tree_follow(&f->nodes[0]);
    runs[0].call = create;
    runs[1].call = erase;
    interleave(f, runs);
    assert_true(runs[1].status != KVS_OK || !tree_is_warm(&f->nodes[0], OWN[1], before));
    kvs_status status = erase(&f->nodes[1], OWN[0]);
    assert_true(status == KVS_OK || (status == KVS_NOT_FOUND && runs[0].status != KVS_OK));
}

static void expire_against_erasure(tree_fleet *f, tree_run runs[2]) {
    rig_salt idle = tree_salt(&f->nodes[0], OWN[0]);
    keys_rig_now_ms += f->cache.retention_ms;
    rig_salt before = tree_salt(&f->nodes[1], OWN[1]);
    runs[0].call = sweep;
    runs[1].call = erase;
    interleave(f, runs);
    assert_true(runs[0].status != KVS_OK || !tree_is_warm(&f->nodes[1], OWN[0], idle));
    assert_true(runs[1].status != KVS_OK || !tree_is_warm(&f->nodes[0], OWN[1], before));
}

static void a_paused_creation_or_sweep_brings_nothing_back(void **state) {
    SCOPED(tree_fleet) f = FLEET(*state, false);
    f.cache.retention_ms = 3600000;
    tree_fleet_open(&f, 2);
    for_all_pauses(&f, create_against_erasure, 5);
    for_all_pauses(&f, expire_against_erasure, 7);
    assert_opens_afresh(&f);
}

static void reset_twice(tree_fleet *f, tree_run runs[2]) {
    rig_salt before = tree_salt(&f->nodes[0], BYSTANDER);
    tree_lose_roots();
    for (size_t i = 0; i < 2; i++) {
        assert_ok(root_outage_mend(f->nodes[i].keys.keyring, &(bool){false}));
        assert_true(keys_rig_reports(&f->nodes[i].keys, "\"lost\""));
        runs[i].call = reset;
    }
    tree_hurried = true;
    for (size_t i = 0; i < 2; i++)
        tree_run_start(&runs[i]);
    size_t done = (tree_run_finish(&runs[0]) == KVS_OK) + (tree_run_finish(&runs[1]) == KVS_OK);
    assert_true(done <= 1);
    while (!done && reset(f->nodes, NULL) == KVS_BUSY)
        continue;
    recover(f->nodes, 2);
    assert_int_equal(tree_root_count(), 1);
    assert_false(tree_is_warm(&f->nodes[0], BYSTANDER, before));
    assert_true(tree_is_warm(&f->nodes[1], BYSTANDER, tree_salt(&f->nodes[0], BYSTANDER)));
}

static void two_resets_make_one_tree(void **state) {
    SCOPED(tree_fleet) f = FLEET(*state, false);
    tree_fleet_open(&f, 2);
    for_all_pauses(&f, reset_twice, 9);
    assert_opens_afresh(&f);
}

/* The survivor only follows, and is never asked to write. */
static void another_node_finishes_what_a_dead_writer_began(void **state) {
    SCOPED(tree_fleet) f = FLEET(*state, false);
    tree_fleet_open(&f, 2);
    tree_node *survivor = &f.nodes[0], *victim = &f.nodes[1];
    rig_salt spared = tree_salt(survivor, BYSTANDER);
    unsigned half_done = 0;
    for (unsigned steps = 0;; steps++) {
        rig_salt before = tree_salt(victim, OWN[0]);
        root_stub old_root = tree_oldest_root();
        tree_run run = {victim, erase, OWN[0], steps, true};
        bool reached = tree_run_start(&run);
        kvs_status status = tree_run_finish(&run);
        half_done += tree_root_count() > 1;
        tree_hurried = true;
        for (uint64_t polls = 0; tree_root_count() > 1; polls++) {
            assert_true(polls < 60000);
            tree_follow(survivor);
            latch_wait_for(&LATCH_INIT, 1);
        }
        recover(survivor, 1);
        bool erased = !tree_is_warm(survivor, OWN[0], before);
        assert_true(erased || status != KVS_OK);
        assert_int_equal(erased, !tree_has_root(&old_root));

        victim->no_database = victim->no_keeper = false;
        recover(f.nodes, 2);
        assert_int_equal(erased, !tree_is_warm(victim, OWN[0], before));
        assert_true(tree_is_warm(victim, BYSTANDER, spared));
        assert_int_equal(tree_root_count(), 1);
        if (!reached)
            break;
    }
    assert_true(half_done > 4);
    assert_opens_afresh(&f);
}

enum { SEEDS = 4, MOVES = 250, SCOPES = 24, HELD = 8 };

typedef struct {
    char text[64];
} scope_text;

/* Two orgs, two projects, three users and two sessions, cut to that depth. */
static scope_text name_scope(size_t number, size_t depth) {
    scope_text name;
    snprintf(name.text, sizeof name.text, "o%zu/p%zu/u%zu/s%zu", number / 12, number / 6 % 2,
             number / 2 % 3, number % 2);
    name.text[3 * depth - 1] = 0;
    return name;
}

typedef struct {
    pin *pin;
    size_t scope, node;
    bool doomed;
} held_pin;

static bool was_inside(size_t scope, const scope_text *erased) {
    return strncmp(name_scope(scope, SCOPE_LEVELS).text, erased->text, strlen(erased->text)) == 0;
}

/* Whatever was pinned before an erasure ended, on any node, is dead once that node has followed,
 * unless the node had already followed and made the pin under a later generation. */
static void mix(tree_fleet *f, uint64_t seed) {
    held_pin held[HELD] = {0};
    for (size_t move = 0; move < MOVES; move++) {
        size_t node = test_random(&seed) % TREE_NODES, scope = test_random(&seed) % SCOPES;
        tree_node *n = &f->nodes[node];
        uint64_t what = test_random(&seed) % 16;
        if (what < 10) {
            held_pin *h = &held[move % HELD];
            pin_release(h->pin);
            *h = (held_pin){keys_rig_pin(&n->keys, name_scope(scope, SCOPE_LEVELS).text), scope,
                            node};
        } else if (what < 12) {
            scope_text erased = name_scope(scope, 1 + test_random(&seed) % SCOPE_LEVELS);
            kvs_status status = erase(n, erased.text);
            assert_true(status == KVS_OK || status == KVS_NOT_FOUND);
            for (held_pin *h = held; status == KVS_OK && h < held + HELD; h++)
                h->doomed |= h->pin && pin_stores(h->pin) && was_inside(h->scope, &erased);
        } else {
            tree_follow(n);
            for (held_pin *h = held; h < held + HELD; h++)
                assert_false(h->doomed && h->node == node && pin_alive(h->pin));
        }
    }
    for (held_pin *h = held; h < held + HELD; h++)
        pin_release(h->pin);
}

static void seeded_mixtures_converge(void **state) {
    SCOPED(tree_fleet) f = FLEET(*state, false);
    tree_fleet_open(&f, TREE_NODES);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        f.cache.reuse = (scope_level)seed;
        for (tree_node *n = f.nodes; n < f.nodes + TREE_NODES; n++)
            assert_ok(keyring_configure(n->keys.keyring, &f.cache, NULL));
        for (tree_node *n = f.nodes; n < f.nodes + TREE_NODES; n++)
            n->keys.cache = f.cache;
        mix(&f, seed);
        tree_node_stop(&f.nodes[2]);
        tree_node_start(&f, &f.nodes[2]);
        for (tree_node *n = f.nodes; n < f.nodes + TREE_NODES; n++)
            tree_follow(n);
        for (size_t scope = 0; scope < SCOPES; scope++) {
            scope_text name = name_scope(scope, SCOPE_LEVELS);
            rig_salt salt = tree_salt(&f.nodes[scope % TREE_NODES], name.text);
            for (tree_node *n = f.nodes; n < f.nodes + TREE_NODES; n++)
                assert_true(tree_is_warm(n, name.text, salt));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(two_erasures_paused_anywhere_keep_the_tree_whole),
        IN_FOLDER(so_they_do_on_postgres),
        IN_FOLDER(a_paused_creation_or_sweep_brings_nothing_back),
        IN_FOLDER(two_resets_make_one_tree),
        IN_FOLDER(another_node_finishes_what_a_dead_writer_began),
        IN_FOLDER(seeded_mixtures_converge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
