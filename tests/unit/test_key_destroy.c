/* What an erasure takes from the key tree, and what it leaves. */
#include <stdatomic.h>
#include <stdio.h>

#include "base/thread.h"
#include "keys/destroy.h"
#include "keys/leaf.h"
#include "keys/recent.h"
#include "keys/root_file.h"
#include "support/keys_rig.h"

static const char *const TARGETS[] = {"o", "o/p", "o/p/u", "o/p/u/s"};
/* Entry N shares its first N names with the last. */
static const char *const CALLERS[] = {"x/p/u/s", "o/x/u/s", "o/p/x/s", "o/p/u/x", "o/p/u/s"};

static void check_erasure(keys_rig *r, size_t level) {
    pin *pins[COUNT_OF(CALLERS)];
    rig_salt salts[COUNT_OF(CALLERS)];
    for (size_t i = 0; i < COUNT_OF(CALLERS); i++) {
        pins[i] = keys_rig_pin(r, CALLERS[i]);
        salts[i] = keys_rig_salt_of(pin_retain(pins[i]));
    }
    assert_ok(keys_rig_destroy(r, TARGETS[level]));
    bool spared[COUNT_OF(CALLERS)];
    for (size_t i = 0; i < COUNT_OF(CALLERS); i++) {
        spared[i] = i <= level && i <= r->cache.reuse;
        assert_int_equal(pin_caller_erased(pins[i]), i > level);
        assert_int_equal(pin_alive(pins[i]), spared[i]);
        secret_key key;
        assert_int_equal(pin_block_key(pins[i], &(digest){0}, &key),
                         spared[i] ? KVS_OK : KVS_ERASED);
    }
    keys_rig_restart(r);
    for (size_t i = 0; i < COUNT_OF(CALLERS); i++) {
        assert_int_equal(keys_rig_is_warm(r, CALLERS[i], salts[i]),
                         spared[i] && r->cache.reuse != SCOPE_REQUEST);
        OWNED(pin) now = keys_rig_pin(r, CALLERS[i]);
        assert_int_equal(opaque_id_equal(pin_pseudonym(now), pin_pseudonym(pins[i])),
                         i <= level || level == SCOPE_SESSION);
        pin_release(pins[i]);
    }
}

static void every_level_under_every_policy(void **state) {
    for (scope_level reuse = SCOPE_ORG; reuse <= SCOPE_REQUEST; reuse++) {
        SCOPED(keys_rig) r = KEYS_RIG(*state, reuse);
        keys_rig_open(&r);
        for (size_t level = 0; level < SCOPE_LEVELS; level++)
            check_erasure(&r, level);
    }
}

static void an_older_database_does_not_open_with_todays_root(void **state) {
    SCOPED(keys_rig) r = KEYS_RIG(*state, SCOPE_USER);
    keys_rig_open(&r);
    rig_salt erased = keys_rig_salt(&r, "o/p/erased"), kept = keys_rig_salt(&r, "o/p/kept");
    keys_rig_cleanup(&r);
    SCOPED(buf) copy = {0};
    keys_rig_read(r.folder, DB_FILE, &copy);
    keys_rig_write(r.folder, DB_FILE, buf_slice(&copy));
    keys_rig_open(&r);
    assert_true(keys_rig_is_warm(&r, "o/p/erased", erased));
    assert_ok(keys_rig_destroy(&r, "o/p/erased"));
    assert_true(keys_rig_is_warm(&r, "o/p/kept", kept));
    keys_rig_cleanup(&r);

    keys_rig_write(r.folder, DB_FILE, buf_slice(&copy));
    keys_rig_open(&r);
    assert_true(keys_rig_reports(&r, "the root does not open the key pages"));
    assert_false(keys_rig_is_warm(&r, "o/p/erased", erased));
}

static slot *add(slots *s, slot *parent, slot_kind kind, const char *name) {
    slot *it = NULL;
    assert_ok(slots_create(s, parent, kind, slots_name(s, slice_text(name)), NULL, &it));
    return it;
}

static uint64_t users_restored(slot *const *org_leaf, slice user_leaf) {
    SCOPED(slots) s;
    assert_ok(slots_init(&s));
    assert_ok(slots_reserve(&s, 2));
    SCOPED(buf) first = {0};
    assert_ok(leaf_encode(org_leaf, &first));
    uint8_t kinds = 0;
    for (slot_kind kind = SLOT_ORG; kind < SLOT_KINDS; kind++) {
        assert_ok(
            leaf_decode(&s, 0, (leaf_contents){buf_slice(&first), PAGES_VERSION}, kind, &kinds));
        assert_ok(leaf_decode(&s, 1, (leaf_contents){user_leaf, PAGES_VERSION}, kind, &kinds));
    }
    return s.scopes;
}

static void an_orphan_in_a_live_page_says_nothing(void **state) {
    (void)state;
    SCOPED(slots) s;
    assert_ok(slots_init(&s));
    slot *org = add(&s, NULL, SLOT_ORG, "o"), *project = add(&s, org, SLOT_PROJECT, "p");
    slot *below[SLOTS_PER_LEAF] = {add(&s, project, SLOT_USER, "alice@example.com")};
    SCOPED(buf) leaf = {0};
    assert_ok(leaf_encode(below, &leaf));
    assert_false(slice_contains(buf_slice(&leaf), SLICE("alice")));
    assert_false(slice_contains(buf_slice(&leaf), SLICE_OF(below[0]->id)));
    slot *above[SLOTS_PER_LEAF] = {org, project};
    assert_int_equal(users_restored(above, buf_slice(&leaf)), 1);

    slots_destroy(&s, project);
    above[1] = NULL;
    assert_int_equal(users_restored(above, buf_slice(&leaf)), 0);
    above[1] = add(&s, org, SLOT_PROJECT, "p");
    assert_int_equal(above[1]->index, 1); /* the same name in the same place */
    assert_int_equal(users_restored(above, buf_slice(&leaf)), 0);
}

static void an_unknown_name_erases_nothing_and_offers_similar_ones(void **state) {
    SCOPED(keys_rig) r = KEYS_RIG(*state, SCOPE_PROJECT);
    keys_rig_open(&r);
    rig_salt salt = keys_rig_salt(&r, "acme/p/Émile Zola");
    keys_rig_salt(&r, "acme/q/Bob");
    assert_fails(keys_rig_destroy(&r, "acme/p/émilezola "), KVS_NOT_FOUND, "\"Émile Zola\"?");
    assert_fails(keys_rig_destroy(&r, "acme/p/E\xcc\x81mile Zola"), KVS_NOT_FOUND, "Zola\"?");
    assert_fails(keys_rig_destroy(&r, "ACME/p/x"), KVS_NOT_FOUND, "mean \"acme\"?");
    assert_fails(keys_rig_destroy(&r, "acme/p/bob"), KVS_NOT_FOUND, "no such user is known; it");
    assert_fails(keys_rig_destroy(&r, "acme/p/x/s"), KVS_NOT_FOUND, "no such user");
    assert_true(keys_rig_is_warm(&r, "acme/p/Émile Zola", salt));
}

typedef struct {
    pin_watch watch;
    int calls;
} counted_watch;

static void count_death(pin_watch *watch) {
    CONTAINER_OF(watch, counted_watch, watch)->calls++;
}

static void watches_hear_of_a_death_once(void **state) {
    SCOPED(keys_rig) r = KEYS_RIG(*state, SCOPE_PROJECT);
    keys_rig_open(&r);
    keys_rig_salt(&r, "o/p/neighbour");
    OWNED(pin) p = keys_rig_pin(&r, "o/p/u");
    counted_watch any = {{.died = count_death}}, stopped = any, own = any;
    own.watch.caller_only = true;
    assert_true(pin_watch_start(p, &any.watch) && pin_watch_start(p, &own.watch));
    assert_true(pin_watch_start(p, &stopped.watch));
    pin_watch_stop(p, &stopped.watch);
    assert_ok(keys_rig_destroy(&r, "o/p/neighbour"));
    assert_true(any.calls == 1 && own.calls == 0);
    assert_false(pin_watch_start(p, &stopped.watch));
    assert_ok(keys_rig_destroy(&r, "o/p/u"));
    assert_true(any.calls == 1 && own.calls == 1 && stopped.calls == 0);
    pin_watch_stop(p, &any.watch);
}

typedef struct {
    keyring *keyring;
    _Atomic uint64_t begun, finished, pinned; /* erasures, and pins */
    atomic_bool stop, survived;
} race;

/* A pin made before an erasure began must be dead once that has finished. */
static void *pin_repeatedly(void *context) {
    race *r = context;
    struct {
        pin *pin;
        uint64_t begun;
    } held[64] = {0};
    for (size_t n = 0; !r->stop; n++, r->pinned++) {
        size_t i = n % 8 ? 0 : n / 8 % COUNT_OF(held);
        if (held[i].pin && r->finished > held[i].begun && pin_alive(held[i].pin))
            r->survived = true;
        pin_release(TAKE(held[i].pin));
        char scope[32];
        snprintf(scope, sizeof scope, "o/p/u/%zu", n % 100);
        if (keyring_pin(r->keyring, &(caller){keys_rig_path(scope)}, SCOPE_SESSION, &held[i].pin))
            r->survived = true;
        held[i].begun = r->begun;
    }
    for (size_t i = 0; i < COUNT_OF(held); i++)
        pin_release(held[i].pin);
    return NULL;
}

static void erasures_race_with_pins(void **state) {
    SCOPED(keys_rig) r = KEYS_RIG(*state, SCOPE_SESSION);
    keys_rig_open(&r);
    rig_salt bystander = keys_rig_salt(&r, "x/p/u/s");
    race shared = {r.keyring};
    pthread_t threads[2];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_ok(thread_start(&threads[i], "pins", pin_repeatedly, &shared));
    size_t failures = 0;
    for (size_t round = 0; round < 30 || shared.pinned < 5000; round++) {
        rig_salt before = keys_rig_salt(&r, "o/p/u/1");
        shared.begun++;
        failures += keys_rig_destroy(&r, TARGETS[round % 3]) != KVS_OK;
        shared.finished++;
        failures += keys_rig_is_warm(&r, "o/p/u/1", before);
    }
    shared.stop = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(failures, 0);
    assert_false(shared.survived);
    assert_ok(keys_rig_destroy(&r, "o"));
    keys_rig_restart(&r);
    assert_true(keys_rig_reports(&r, "\"scopes\":2,\"generations\":1,"));
    assert_true(keys_rig_is_warm(&r, "x/p/u/s", bystander));
}

static void a_resumed_erasure_kills_the_pins_made_since(void **state) {
    SCOPED(keys_rig) r = KEYS_RIG(*state, SCOPE_SESSION);
    keys_rig_open(&r);
    static const char *const scopes[] = {"o/p/u/s", "o/p/u", "o/p", "o"};
    static const char *const beside[] = {"o/p/u/t", "o/p/v/s", "o/q/u/s", "x/p/u/s"};
    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        OWNED(pin) inside = keys_rig_pin(&r, scopes[0]);
        OWNED(pin) outside = keys_rig_pin(&r, beside[i]);
        destroy_target t = {{keys_rig_path(scopes[i])}, (scope_level)(SCOPE_SESSION - i)};
        assert_ok(destroy_survey(r.keyring, &t));
        assert_ok(destroy_resume(r.keyring, t.plan.slot_ids, SCOPE_LEVELS, false));
        assert_false(pin_alive(inside));
        assert_true(pin_alive(outside));
    }
}

static void no_derived_key_stays_in_memory(void **state) {
    (void)state;
    SCOPED(slots) s;
    assert_ok(slots_init(&s));
    slot *path[SLOT_GENERATION + 1] = {0};
    for (slot_kind kind = SLOT_ORG; kind <= SLOT_GENERATION; kind++)
        assert_ok(
            slots_create(&s, path[kind - 1], kind, slots_name(&s, SLICE("n")), NULL, &path[kind]));
    secret_key key;
    slot_key(path[SLOT_GENERATION], &key);
    const recent_entry *kept = recent_derive(s.recent, path[SLOT_USER], path[SLOT_GENERATION]);
    assert_memory_equal(&kept->key, &key, sizeof key);
    slots_destroy(&s, path[SLOT_ORG]);
    assert_memory_equal(kept, &(recent_entry){0}, sizeof *kept);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(every_level_under_every_policy),
        IN_FOLDER(an_older_database_does_not_open_with_todays_root),
        cmocka_unit_test(an_orphan_in_a_live_page_says_nothing),
        IN_FOLDER(an_unknown_name_erases_nothing_and_offers_similar_ones),
        IN_FOLDER(watches_hear_of_a_death_once),
        IN_FOLDER(erasures_race_with_pins),
        cmocka_unit_test(no_derived_key_stays_in_memory),
        IN_FOLDER(a_resumed_erasure_kills_the_pins_made_since),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
