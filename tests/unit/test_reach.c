/* Measuring the gain of wider reuse. A byte is a token here. */
#include "support/keys_rig.h"
#include "support/test.h"

#include <math.h>

#include "base/clock.h"
#include "watch/reach.h"
#include "watch/reach_print.h"

/* SHARED lies half-way between two prints. */
enum { LENGTH = 2048, SHARED = 1152, HOUR_MS = 3600000 };

typedef struct {
    const char *org, *project;
    pin *pin;
    uint64_t head, tail; /* seeds of the first SHARED bytes and of the rest */
    const char *model;
    uint64_t cached;
} sending;

static void fill(uint8_t *text, size_t length, uint64_t seed) {
    for (size_t i = 0; i < length; i++)
        text[i] = (uint8_t)test_random(&seed);
}

static reach_sample *begin(reach *r, const sending *s) {
    reach_sample *sample =
        reach_begin(r, &(reach_caller){slice_text(s->org), slice_text(s->project), s->pin});
    uint8_t text[LENGTH];
    if (!sample)
        return NULL;
    fill(text, SHARED, s->head);
    fill(text + SHARED, LENGTH - SHARED, s->tail);
    reach_read(r, sample, slice_text(s->model ? s->model : "m"), &SLICE_OF(text), 1, SCOPE_USER,
               HOUR_MS);
    return sample;
}

static reach_totals totals(reach *r, const char *org, const char *project) {
    return reach_totals_of(r, slice_text(org), slice_text(project), SCOPE_USER);
}

static void expect_gain(reach *r, sending s, uint64_t of_project, uint64_t of_org) {
    reach_totals before = totals(r, s.org, s.project);
    reach_end(r, begin(r, &s), LENGTH, s.cached);
    reach_totals after = totals(r, s.org, s.project);
    assert_int_equal(after.requests, before.requests + 1);
    assert_int_equal(lround(after.gained[SCOPE_PROJECT] - before.gained[SCOPE_PROJECT]),
                     of_project);
    assert_int_equal(lround(after.gained[SCOPE_ORG] - before.gained[SCOPE_ORG]), of_org);
}

static pin *pin_of(keys_rig *rig, const char *user) {
    pin *p;
    caller who = {{{SLICE("acme"), SLICE("app"), slice_text(user)}}};
    assert_ok(keyring_pin(rig->keyring, &who, SCOPE_ORG, &p));
    return p;
}

static void counts_only_what_others_in_the_scope_had_sent(void **state) {
    SCOPED(keys_rig) rig = KEYS_RIG(*state, SCOPE_USER);
    keys_rig_open(&rig);
    OWNED(reach) r = NULL;
    assert_ok(reach_new(1, &r));
    OWNED(pin) ann = pin_of(&rig, "ann");
    OWNED(pin) bob = pin_of(&rig, "bob");
    expect_gain(r, (sending){"acme", "app", ann, 1, 1}, 0, 0);
    expect_gain(r, (sending){"acme", "app", ann, 1, 2}, 0, 0);
    expect_gain(r, (sending){"acme", "app", bob, 1, 3}, SHARED, SHARED);
    expect_gain(r, (sending){"acme", "app", bob, 1, 4}, 0, 0);
    expect_gain(r, (sending){"acme", "app", bob, 1, 1}, LENGTH - SHARED, LENGTH - SHARED);
    expect_gain(r, (sending){"acme", "app", bob, 2, 2}, 0, 0);
    expect_gain(r, (sending){"acme", "app", ann, 2, 2, "other"}, 0, 0);
    expect_gain(r, (sending){"acme", "web", ann, 1, 5}, 0, SHARED);
    expect_gain(r, (sending){"acme", "lab", ann, 1, 6, .cached = 1000}, 0, SHARED - 1000);
    expect_gain(r, (sending){"globex", "app", ann, 1, 1}, 0, 0);
    assert_int_equal(reach_totals_of(r, SLICE("acme"), SLICE("app"), SCOPE_PROJECT).requests, 0);
}

static void forgets_at_an_erasure_and_with_age(void **state) {
    SCOPED(keys_rig) rig = KEYS_RIG(*state, SCOPE_USER);
    keys_rig_open(&rig);
    OWNED(reach) r = NULL;
    assert_ok(reach_new(1, &r));
    OWNED(pin) ann = pin_of(&rig, "ann");
    OWNED(pin) bob = pin_of(&rig, "bob");
    expect_gain(r, (sending){"acme", "app", ann, 1, 1}, 0, 0);
    expect_gain(r, (sending){"globex", "app", ann, 1, 1}, 0, 0);
    reach_sample *running = begin(r, &(sending){"acme", "app", ann, 2, 2});
    reach_forget(r, SLICE("acme"));
    reach_end(r, running, LENGTH, 0);
    expect_gain(r, (sending){"acme", "app", bob, 1, 1}, 0, 0);
    expect_gain(r, (sending){"acme", "app", bob, 2, 2}, 0, 0);
    expect_gain(r, (sending){"globex", "app", bob, 1, 1}, LENGTH, LENGTH);

    reach_forget(r, (slice){0});
    expect_gain(r, (sending){"globex", "web", bob, 1, 1}, 0, 0);
    reach_tick(r, clock_ms() + HOUR_MS + 1000);
    expect_gain(r, (sending){"globex", "web", ann, 1, 1}, 0, 0);
}

static void a_busy_org_is_sampled_by_whole_users(void **state) {
    enum { USERS = 64 };
    SCOPED(keys_rig) rig = KEYS_RIG(*state, SCOPE_USER);
    keys_rig_open(&rig);
    OWNED(reach) r = NULL;
    assert_ok(reach_new(1, &r));
    pin *users[USERS];
    for (size_t i = 0; i < USERS; i++)
        users[i] = pin_of(&rig, (char[]){(char)('a' + i / 8), (char)('a' + i % 8), 0});
    size_t taken[USERS] = {0}, sampled = 0;
    for (size_t round = 0; round < 12; round++) {
        if (round == 9) {
            reach_tick(r, clock_ms());
            memset(taken, 0, sizeof taken);
        }
        for (size_t i = 0; i < USERS; i++) {
            reach_sample *s = begin(r, &(sending){"acme", "app", users[i]});
            taken[i] += s != NULL;
            reach_end(r, s, LENGTH, 0);
        }
    }
    for (size_t i = 0; i < USERS; i++) {
        assert_true(taken[i] == 0 || taken[i] == 3);
        sampled += taken[i] > 0;
    }
    assert_in_range(sampled, 8, USERS - 8);
    for (size_t second = 0; second < 60; second++)
        reach_tick(r, clock_ms());
    for (size_t i = 0; i < USERS; i++) {
        reach_sample *s = begin(r, &(sending){"acme", "app", users[i]});
        assert_non_null(s);
        reach_end(r, s, 0, 0);
        pin_release(users[i]);
    }
}

/* A date in a system prompt ends all reuse, wherever it stands. */
static void every_byte_reaches_all_later_prints(void **state) {
    (void)state;
    static uint8_t text[200000];
    reach_key key;
    fill((uint8_t *)&key, sizeof key, 1);
    fill(text, sizeof text, 2);
    slice pieces[] = {slice_make(text, 77), {0}, slice_make(text + 77, 1500)};
    reach_prints plain, changed;
    reach_print(&key, 0, pieces, COUNT_OF(pieces), &plain);
    for (size_t at = 0; at < plain.length; at++) {
        text[at] ^= 1;
        reach_print(&key, 0, pieces, COUNT_OF(pieces), &changed);
        text[at] ^= 1;
        for (size_t i = 0; i < plain.count; i++)
            assert_int_equal(plain.prints[i] == changed.prints[i], reach_print_depth(i + 1) <= at);
    }
    reach_print(&key, 0, &SLICE_OF(text), 1, &plain);
    assert_int_equal(plain.length, sizeof text);
    assert_int_equal(reach_print_depth(plain.count), 128 << 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(counts_only_what_others_in_the_scope_had_sent),
        IN_FOLDER(forgets_at_an_erasure_and_with_age),
        IN_FOLDER(a_busy_org_is_sampled_by_whole_users),
        cmocka_unit_test(every_byte_reaches_all_later_prints),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
