/* One key tree on several nodes: agreement, following, leases, and a database that goes back. */
#include <stdio.h>

#include "base/clock.h"
#include "db/tree_rows.h"
#include "identity/policies.h"
#include "keys/destroy.h"
#include "keys/public.h"
#include "keys/root_outage.h"
#include "store/stack.h"
#include "store/sweeper.h"
#include "support/postgres.h"
#include "support/tree_fleet.h"

#define ANN "acme/app/ann"
#define BOB "acme/app/bob"

/* Declares the fleet `f`, and its nodes `a` and `b`. */
#define TWO_NODES(postgres, ...)                                                                   \
    SCOPED(tree_fleet) f = {*state, postgres, {__VA_ARGS__}};                                      \
    tree_fleet_open(&f, 2);                                                                        \
    tree_node *a = &f.nodes[0], *b = &f.nodes[1]

enum { HOUR_MS = 3600000, PATIENT_MS = 60000 };

static bool stores(tree_node *n, const char *scope) {
    OWNED(pin) p = tree_pin(n, scope);
    return pin_stores(p);
}

static kvs_status settle(tree_node *n, const char *unused) {
    (void)unused;
    return destroy_settle(n->keys.keyring);
}

/* Keeps the node from committing: a call of its own waits just before the database's lock. */
static tree_run *hold_up(tree_run *run, tree_node *n) {
    *run = (tree_run){n, settle};
    assert_true(tree_run_start(run));
    return run;
}

static void assert_same_keys(tree_node *a, tree_node *b, const char *scope) {
    OWNED(pin) p = tree_pin(a, scope);
    OWNED(pin) q = tree_pin(b, scope);
    assert_true(pin_stores(p) && pin_stores(q));
    const opaque_id *(*const ids[])(const pin *) = {pin_generation, pin_org, pin_user,
                                                    pin_pseudonym};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_true(opaque_id_equal(ids[i](p), ids[i](q)));
    digest names[2];
    assert_ok(pin_name(p, &(digest){0}, SLICE("tokens"), &names[0]));
    assert_ok(pin_name(q, &(digest){0}, SLICE("tokens"), &names[1]));
    assert_memory_equal(&names[0], &names[1], sizeof *names);
    secret_key keys[2];
    keyring_store_key(a->keys.keyring, &keys[0]);
    keyring_store_key(b->keys.keyring, &keys[1]);
    assert_memory_equal(&keys[0], &keys[1], sizeof *keys);
}

static void a_scope_is_warm_at_once_on_a_node_that_has_not_followed(void **state) {
    TWO_NODES(true, SCOPE_USER);
    rig_salt ann = tree_salt(a, ANN);
    assert_true(tree_is_warm(b, ANN, ann));
    assert_false(tree_is_warm(b, BOB, ann));
    assert_same_keys(a, b, BOB);

    unsigned queries = b->queries;
    assert_true(tree_is_warm(b, ANN, ann));
    assert_int_equal(b->queries, queries);
}

static void the_loser_of_a_race_stores_nothing(void **state) {
    TWO_NODES(false, SCOPE_USER);
    tree_salt(b, "acme/app/first");
    tree_follow(a);
    tree_run run, *held = hold_up(&run, b);
    OWNED(pin) loser = keys_rig_pin(&b->keys, ANN);
    OWNED(pin) under_loser = keys_rig_pin(&b->keys, "bolt/app/cat");
    OWNED(pin) displaced = keys_rig_pin(&b->keys, BOB);
    assert_true(pin_is_provisional(loser));
    rig_salt ann = tree_salt(a, ANN);
    for (int i = 0; i < 40; i++) {
        char scope[32];
        snprintf(scope, sizeof scope, "bolt/app/u%d", i);
        tree_salt(a, scope);
    }
    assert_ok(tree_run_finish(held));
    assert_int_equal(pin_wait_durable(loser, clock_ms() + PATIENT_MS), KVS_ERASED);
    assert_false(pin_caller_erased(loser) || pin_alive(under_loser));
    assert_true(tree_is_warm(b, ANN, ann));
    assert_true(tree_is_warm(a, BOB, keys_rig_salt_of(TAKE(displaced))));
}

static void a_scope_made_in_ignorance_of_an_erasure_does_not_survive_it(void **state) {
    TWO_NODES(false, SCOPE_SESSION);
    tree_salt(a, ANN "/talk");
    tree_follow(b);
    OWNED(pin) running = tree_pin(b, ANN "/talk");
    tree_run run, *held = hold_up(&run, b);
    OWNED(pin) draft = keys_rig_pin(&b->keys, BOB "/talk");
    tree_salt(a, BOB "/talk");
    assert_ok(keys_rig_destroy(&a->keys, BOB));
    assert_ok(keys_rig_destroy(&a->keys, ANN));
    assert_ok(tree_run_finish(held));
    assert_false(pin_alive(draft));
    assert_true(pin_caller_erased(running));
    assert_int_equal(keys_rig_destroy(&a->keys, BOB), KVS_NOT_FOUND);

    /* Until credentials are reloaded, a revoked key could still ask. */
    unsigned refreshes = b->refreshes;
    OWNED(pin) early = keys_rig_pin(&b->keys, ANN "/talk");
    assert_true(!pin_stores(early) && pin_is_provisional(early));
    tree_follow(b);
    assert_int_equal(b->refreshes, refreshes + 1);
    assert_false(pin_is_provisional(early));
    assert_true(stores(b, ANN "/talk"));
}

static void an_erased_session_is_cancelled_on_other_nodes(void **state) {
    TWO_NODES(false, SCOPE_USER);
    OWNED(pin) erased = tree_pin(b, ANN "/talk");
    OWNED(pin) neighbour = tree_pin(b, ANN "/other");
    tree_follow(a);
    destroy_target t = {{keys_rig_path(ANN "/talk")}, SCOPE_SESSION};
    assert_ok(destroy_survey(a->keys.keyring, &t));
    assert_ok(keys_rig_destroy(&a->keys, ANN "/talk"));
    tree_follow(b);
    OWNED(pin) later = tree_pin(b, ANN "/talk");
    destroy_cancel(b->keys.keyring, &t.plan.user_pseudonym, &t.plan.session_pseudonym);
    assert_true(pin_caller_erased(erased));
    assert_false(pin_alive(neighbour) || pin_caller_erased(neighbour));
    assert_true(pin_alive(later));
}

static void following_reads_only_what_changed(void **state) {
    TWO_NODES(false, SCOPE_USER);
    for (int i = 0; i < 300; i++) {
        char scope[32];
        snprintf(scope, sizeof scope, "acme/app/u%d", i);
        pin_release(keys_rig_pin(&a->keys, scope));
    }
    OWNED(pin) kept = tree_pin(a, BOB);
    tree_follow(b);
    OWNED(pin) held = tree_pin(b, BOB);
    assert_ok(settle(b, NULL));
    b->pages_read = 0;
    tree_follow(b);
    assert_int_equal(b->pages_read, 0);
    tree_salt(a, ANN);
    tree_follow(b);
    assert_in_range(b->pages_read, 3, 4);

    /* Too far behind: its last commit is no longer on record. */
    assert_ok(keys_rig_destroy(&a->keys, ANN));
    assert_ok(query_run(a->keys.db, &(query){"DELETE FROM key_changes WHERE number < (SELECT "
                                             "number FROM key_tree)"}));
    tree_follow(b);
    assert_true(b->pages_read > 12 && pin_alive(held));
    assert_same_keys(a, b, ANN);
}

static void quotas_hold_across_nodes(void **state) {
    TWO_NODES(false, SCOPE_USER, .max_scopes = 2);
    tree_salt(b, ANN);
    tree_run run, *held = hold_up(&run, b);
    OWNED(pin) third = keys_rig_pin(&b->keys, "acme/app/cat");
    assert_true(pin_stores(third) && stores(a, BOB));
    assert_ok(tree_run_finish(held));
    assert_false(pin_alive(third) || stores(b, "acme/app/cat"));
    assert_true(keys_rig_reports(&b->keys, "\"scopes\":2,"));
}

static void use_on_any_node_counts_against_retention(void **state) {
    TWO_NODES(false, SCOPE_USER, HOUR_MS);
    rig_salt ann = tree_salt(a, ANN), bob = tree_salt(a, BOB);
    tree_follow(b);
    keys_rig_now_ms += HOUR_MS - 1;
    assert_true(tree_is_warm(b, ANN, ann));
    assert_ok(settle(b, NULL));
    keys_rig_now_ms += HOUR_MS / 2;
    assert_ok(keyring_sweep(a->keys.keyring));
    tree_follow(b);
    assert_true(tree_is_warm(b, ANN, ann));
    assert_false(tree_is_warm(b, BOB, bob));
}

static struct {
    policies *policies;
    keyring *keyring;
    kvs_status reloaded;
    latch done;
} ruling;

static kvs_status share_in_project(tree_node *n, const char *project) {
    scope_path path = keys_rig_path(project);
    policy_change change = {path.names[SCOPE_ORG], path.names[SCOPE_PROJECT], AUTHOR_OPERATOR,
                            .named[RULE_REUSE] = true, .values[RULE_REUSE] = SLICE("project")};
    outcome destroyed;
    TRY(policies_change(ruling.policies, n->keys.keyring, &change, &destroyed));
    return outcome_restore(&destroyed);
}

static void *reload_policy(void *unused) {
    ruling.reloaded = policies_reload(ruling.policies, ruling.keyring);
    latch_open(&ruling.done);
    return unused;
}

/* The thread that renews the lease reloads the policy, also on the node that changed it. */
static void a_sweep_does_not_hold_up_following_a_change_of_policy(void **state) {
    SCOPED(held_settings) s = NULL;
    assert_ok(settings_parse("kvseal.yaml", *state, SLICE("state: state"), &s));
    OWNED(policies) of_a = NULL;
    OWNED(policies) of_b = NULL;
    TWO_NODES(false, SCOPE_USER);
    assert_ok(policies_open(a->keys.db, s, &of_a));
    assert_ok(policies_open(b->keys.db, s, &of_b));
    OWNED(pin) former = tree_pin(b, ANN);
    assert_ok(settle(a, NULL));
    ruling = (__typeof__(ruling)){of_a, a->keys.keyring, .done = LATCH_INIT};
    tree_run sweeping = {a, share_in_project, "acme/app", .steps = 1};
    assert_true(tree_run_start(&sweeping));

    pthread_t follower;
    assert_ok(thread_start(&follower, "follower", reload_policy, NULL));
    bool followed = latch_wait_for(&ruling.done, PATIENT_MS);
    assert_ok(policies_reload(of_b, b->keys.keyring));
    for (uint64_t until_ms = clock_ms() + PATIENT_MS; pin_alive(former);)
        assert_false(latch_wait_for(&LATCH_INIT, 1) || clock_ms() > until_ms);
    assert_ok(tree_run_finish(&sweeping));
    pthread_join(follower, NULL);
    assert_true(followed);
    assert_ok(ruling.reloaded);
}

static void keys_are_used_only_under_a_lease(void **state) {
    TWO_NODES(false, SCOPE_USER);
    rig_salt ann = tree_salt(a, ANN), bob = tree_salt(a, BOB);
    assert_ok(public_create(b->keys.keyring, &(scope_path){0}, &(opaque_id){{1}}));
    OWNED(pin) preamble = NULL;
    assert_ok(public_pin(b->keys.keyring, &(scope_path){0}, &(opaque_id){{1}}, &preamble));
    OWNED(pin) held = tree_pin(b, BOB);
    assert_ok(keys_rig_destroy(&a->keys, ANN));

    tree_clock_ms += TREE_LEASE_MS;
    assert_false(pin_alive(held) || pin_alive(preamble) || pin_caller_erased(held));
    assert_int_equal(pin_block_key(held, &(digest){0}, &(secret_key){0}), KVS_ERASED);
    rig_salt random = keys_rig_salt(&b->keys, ANN);
    assert_false(keys_rig_is_warm(&b->keys, ANN, ann) || keys_rig_is_warm(&b->keys, ANN, random));

    bool regained = false;
    b->no_database = true;
    assert_int_equal(keyring_follow(b->keys.keyring, tree_clock_ms + TREE_LEASE_MS, &regained),
                     KVS_UNAVAILABLE);
    b->no_database = false;
    assert_ok(keyring_follow(b->keys.keyring, 0, &regained));
    assert_false(regained || stores(b, BOB));
    assert_ok(keyring_follow(b->keys.keyring, tree_clock_ms + TREE_LEASE_MS, &regained));
    assert_true(regained && tree_is_warm(b, BOB, bob));
    assert_false(tree_is_warm(b, ANN, ann) || pin_alive(held));
}

static void outages_mend_by_themselves(void **state) {
    TWO_NODES(true, SCOPE_USER);
    rig_salt ann = tree_salt(a, ANN);
    tree_follow(b);
    test_postgres_crash();
    assert_true(tree_is_warm(b, ANN, ann));
    assert_false(stores(b, BOB));
    assert_true(keys_rig_reports(&b->keys, "unwritable"));
    test_postgres_start();
    /* Time must pass, as the crash may have left the lock with the other node. */
    for (uint64_t until_ms = clock_ms() + PATIENT_MS; !stores(b, BOB); tree_clock_ms += 20)
        assert_false(latch_wait_for(&LATCH_INIT, 20) || clock_ms() > until_ms);

    b->no_keeper = true;
    assert_ok(keys_rig_destroy(&a->keys, ANN));
    assert_fails(keyring_follow(b->keys.keyring, 0, NULL), KVS_UNAVAILABLE, "cannot be reached");
    assert_false(stores(b, ANN));
    b->no_keeper = false;
    tree_follow(b);
    assert_false(tree_is_warm(b, ANN, ann));
    assert_same_keys(a, b, BOB);
}

static void copy_tables(tree_node *n, const char *from, const char *to) {
    static const char *const tables[] = {"key_pages", "key_changes", "key_tree"};
    SCOPED(buf) sql = {0};
    buf_text(&sql, "BEGIN IMMEDIATE;");
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        buf_printf(&sql,
                   "CREATE TABLE IF NOT EXISTS old_%s AS SELECT * FROM %s;"
                   "DELETE FROM %s%s; INSERT INTO %s%s SELECT * FROM %s%s;",
                   tables[i], tables[i], to, tables[i], to, tables[i], from, tables[i]);
    buf_text(&sql, "UPDATE key_tree SET writer = 0; COMMIT");
    LOCKED(&n->keys.db->in_use);
    assert_ok(connection_execute(n->keys.db, buf_cstr(&sql)));
}

static void assert_lost(tree_node *n, const char *why) {
    assert_true(keys_rig_reports(&n->keys, "\"lost\"") && keys_rig_reports(&n->keys, why));
    assert_false(stores(n, ANN));
}

/* Node b has seen nothing of the erasure, and holds the old root in memory. */
static rig_salt lose_an_erasure(tree_node *a, tree_node *b) {
    rig_salt ann = tree_salt(a, ANN);
    tree_salt(b, BOB);
    assert_ok(settle(b, NULL));
    copy_tables(a, "", "old_");
    assert_ok(keys_rig_destroy(&a->keys, ANN "/talk"));
    copy_tables(a, "old_", "");
    return ann;
}

static void a_database_that_went_back_is_refused_until_a_reset(void **state) {
    TWO_NODES(false, SCOPE_USER);
    rig_salt ann = lose_an_erasure(a, b);
    OWNED(pin) held = tree_pin(b, ANN);
    tree_follow(a);
    tree_follow(b);
    tree_node *c = &f.nodes[2];
    tree_node_start(&f, c);
    for (tree_node *n = a; n <= c; n++) {
        assert_lost(n, "back in time");
        assert_int_equal(n->keys.alerts, 1);
    }
    assert_false(pin_alive(held));
    assert_ok(keyring_reset(b->keys.keyring));
    assert_int_equal(keyring_reset(a->keys.keyring), KVS_CONFLICT);
    for (tree_node *n = a; n <= c; n++) {
        tree_follow(n);
        assert_false(tree_is_warm(n, ANN, ann));
        assert_same_keys(n, b, ANN);
    }
}

static void a_returning_node_learns_it_from_the_root(void **state) {
    TWO_NODES(false, SCOPE_USER);
    lose_an_erasure(a, b);
    a->no_database = true;
    tree_clock_ms += TREE_LEASE_MS;
    tree_follow(b);
    assert_lost(b, "root is gone");
}

static void nor_can_a_writer_seal_the_past_under_a_new_root(void **state) {
    TWO_NODES(false, SCOPE_USER);
    lose_an_erasure(a, b);
    a->no_database = true;
    assert_fails(keys_rig_destroy(&b->keys, BOB), KVS_TAMPERED, "root is gone");
    tree_follow(b);
    assert_lost(b, "root is missing");
}

static void a_history_that_forked_is_noticed_even_when_it_is_longer(void **state) {
    TWO_NODES(false, SCOPE_USER);
    tree_salt(b, ANN);
    assert_ok(settle(b, NULL));
    copy_tables(a, "", "old_");
    tree_salt(a, BOB);
    assert_ok(settle(a, NULL));
    copy_tables(a, "old_", "");
    tree_salt(b, "acme/app/cat");
    tree_salt(b, "acme/app/dan");
    tree_follow(a);
    assert_lost(a, "back in time");
}

static void a_root_file_is_refused(void **state) {
    SCOPED(held_settings) s = test_postgres_settings("node", *state);
    root_cells *cells = NULL;
    assert_fails(root_cells_open(s, &cells), KVS_INVALID, "set `root` to Vault");
}

static bool move_block(store *s, tree_node *n, const char *scope,
                       void (*call)(store *, store_batch *)) {
    uint8_t data[100] = {0};
    store_item item = {.data = SPAN_OF(data)};
    OWNED(pin) p = tree_pin(n, scope);
    assert_ok(pin_name(p, &(digest){0}, SLICE("tokens"), &item.name));
    call(s, &(store_batch){p, &item, 1, clock_ms() + PATIENT_MS});
    return item.done;
}

static void the_sweeper_spares_what_its_node_has_not_heard_of(void **state) {
    TWO_NODES(false, SCOPE_USER);
    OWNED(audit_log) log = NULL;
    assert_ok(audit_open(*state, &log));
    OWNED(store) shared = NULL;
    assert_ok(store_open(&(tier_settings){TIER_MEMORY, NULL, 1 << 20}, 1, &(secret_key){{1}}, log,
                         &shared));
    OWNED(sweeper) w = NULL;
    assert_ok(sweeper_new(shared, b->keys.keyring, *state, &w));
    assert_ok(sweeper_pass(w));
    secret_key key;
    keyring_store_key(a->keys.keyring, &key);
    assert_memory_equal(&shared->label->key, &key, sizeof key);

    assert_true(move_block(shared, a, ANN, store_put) && move_block(shared, a, BOB, store_put));
    assert_ok(keys_rig_destroy(&a->keys, BOB));
    b->no_database = true;
    assert_int_equal(sweeper_pass(w), KVS_UNAVAILABLE);
    b->no_database = false;
    assert_ok(sweeper_pass(w));
    assert_int_equal(shared->levels[0].lane.counters[LANE_SWEPT], 1);
    assert_true(move_block(shared, a, ANN, store_get));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_scope_is_warm_at_once_on_a_node_that_has_not_followed),
        IN_FOLDER(the_loser_of_a_race_stores_nothing),
        IN_FOLDER(a_scope_made_in_ignorance_of_an_erasure_does_not_survive_it),
        IN_FOLDER(an_erased_session_is_cancelled_on_other_nodes),
        IN_FOLDER(following_reads_only_what_changed),
        IN_FOLDER(quotas_hold_across_nodes),
        IN_FOLDER(use_on_any_node_counts_against_retention),
        IN_FOLDER(a_sweep_does_not_hold_up_following_a_change_of_policy),
        IN_FOLDER(keys_are_used_only_under_a_lease),
        IN_FOLDER(outages_mend_by_themselves),
        IN_FOLDER(a_database_that_went_back_is_refused_until_a_reset),
        IN_FOLDER(a_returning_node_learns_it_from_the_root),
        IN_FOLDER(nor_can_a_writer_seal_the_past_under_a_new_root),
        IN_FOLDER(a_history_that_forked_is_noticed_even_when_it_is_longer),
        IN_FOLDER(a_root_file_is_refused),
        IN_FOLDER(the_sweeper_spares_what_its_node_has_not_heard_of),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
