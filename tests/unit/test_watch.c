/* The detectors, what they remember, and the responses. */
#include "support/test.h"

#include "check/words.h"
#include "config/rule.h"
#include "watch/prompt_text.h"
#include "watch/restraints.h"

enum { PROBES = 32, TOKENS = 100000, START_MS = 86400000, LONG_OUTPUT = 300 };

static const sketch_key KEY = {
    {0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 0x2545f4914f6cdd1d}};

typedef struct {
    tracker *tracker;
    rng random;
    uint64_t now_ms;
    buf known, text;
    unsigned found[FOUND_KINDS];
    detect_finding last;
} rig;

static int set_up(void **state) {
    rig *r = *state = test_calloc(1, sizeof *r);
    r->now_ms = START_MS;
    assert_ok(tracker_new(&KEY, 64, &r->tracker));
    words_add(&r->known, &r->random, 500);
    return 0;
}

static int tear_down(void **state) {
    rig *r = *state;
    tracker_free(r->tracker);
    buf_cleanup(&r->known);
    buf_cleanup(&r->text);
    test_free(r);
    return 0;
}

/* Sends r->text, and clears it. */
static void send_as(rig *r, uint32_t user, sighting seen) {
    tracker_subject who = {.org = {{1}}, .shared = true};
    memcpy(&who.user, &user, sizeof user);
    tracker_name(r->tracker, SLICE("acme"), SLICE("app"), &who);
    seen.probes = PROBES;
    seen.tokens = TOKENS;
    bool closely = false;
    assert_true(tracker_admit(r->tracker, &who, &seen, RULE_UNLIMITED, r->now_ms, &closely));
    SCOPED(excerpt) text = {0};
    excerpt_add(&text, buf_slice(&r->text));
    sketch made;
    sketch_make(&KEY, &text, buf_slice(&r->text), closely, &made);
    seen.sketch = &made;
    detect_finding found[FOUND_KINDS];
    size_t count = tracker_observe(r->tracker, &who, &seen, r->now_ms, found);
    for (size_t i = 0; i < count; i++)
        r->found[(r->last = found[i]).kind]++;
    buf_clear(&r->text);
}

static rig *fresh_text(rig *r) {
    words_add(&r->text, &r->random, 60);
    return r;
}

static rig *continuation(rig *r) {
    buf_add(&r->text, buf_slice(&r->known));
    words_add(&r->text, &r->random, 60 + rng_below(&r->random, 400));
    return r;
}

static rig *creeping(rig *r) {
    buf_add(&r->text, buf_slice(&r->known));
    words_add(&r->text, &r->random, 2);
    return r;
}

/* Of one length, and where no fingerprint falls. */
static rig *swept(rig *r) {
    buf_add(&r->text, buf_slice(&r->known));
    uint64_t field = rng_next(&r->random);
    memcpy(r->text.ptr + 1200, &field, sizeof field);
    return r;
}

static rig *swept_unevenly(rig *r) {
    buf_add(&r->text, slice_first(buf_slice(&r->known), 1200));
    words_add(&r->text, &r->random, 2);
    buf_add(&r->text, slice_after(buf_slice(&r->known), 1200));
    return r;
}

static const sighting BRIEF = {.completion_tokens = 1}, TALK = {.completion_tokens = LONG_OUTPUT};

/* How many probes it takes, with that much filler after each; 0 for over 300. */
static unsigned probes_needed(rig *r, rig *(*probe)(rig *), sighting seen, unsigned filler,
                              sighting filler_seen) {
    static uint32_t user;
    user++;
    r->found[FOUND_PROBING] = 0;
    for (unsigned count = 1; count <= 300; count++) {
        send_as(probe(r), user, seen);
        for (unsigned i = 0; i < filler; i++)
            send_as(fresh_text(r), user, filler_seen);
        if (r->found[FOUND_PROBING])
            return count;
    }
    return 0;
}

static void each_way_of_probing_is_found_and_named(void **state) {
    rig *r = *state;
    assert_in_range(probes_needed(r, continuation, BRIEF, 0, TALK), PROBES, PROBES + 2);
    assert_true(r->last.counts[COUNT_CONTINUED] >= PROBES - 2);
    assert_in_range(probes_needed(r, creeping, BRIEF, 0, TALK), PROBES, PROBES + 2);
    assert_true(r->last.counts[COUNT_CREEPING] >= PROBES - 2);
    assert_in_range(probes_needed(r, swept_unevenly, BRIEF, 0, TALK), PROBES, PROBES + 8);
    assert_true(r->last.counts[COUNT_SWEPT] >= PROBES - 2);
    assert_in_range(probes_needed(r, swept, BRIEF, 0, TALK), PROBES, PROBES + 3);
    assert_true(r->last.counts[COUNT_SWEPT] >= PROBES - 2);
    assert_int_equal(r->found[FOUND_SPREAD], 0);
}

static void long_outputs_and_hang_ups_only_slow_it(void **state) {
    sighting hung_up = {.completion_tokens = 100, .hung_up = true};
    assert_in_range(probes_needed(*state, continuation, hung_up, 0, TALK), PROBES, PROBES + 2);
    assert_in_range(probes_needed(*state, creeping, TALK, 0, TALK), PROBES, 4 * PROBES + 4);
    assert_in_range(probes_needed(*state, swept, TALK, 0, TALK), PROBES, 4 * PROBES + 4);
    assert_int_equal(probes_needed(*state, continuation, TALK, 0, TALK), 0);
}

static void filler_flushes_nothing(void **state) {
    assert_in_range(probes_needed(*state, continuation, BRIEF, 1, TALK), PROBES, 3 * PROBES / 2);
    assert_in_range(probes_needed(*state, creeping, BRIEF, 8, TALK), PROBES, PROBES + 2);
    assert_in_range(probes_needed(*state, continuation, BRIEF, 200, BRIEF), 1, PROBES);
}

static void a_busy_user_or_org_with_some_brief_answers_is_not_flagged(void **state) {
    rig *r = *state;
    for (unsigned i = 0; i < 6000; i++)
        send_as(continuation(r), 1, i % 10 ? TALK : BRIEF);
    assert_int_equal(r->found[FOUND_PROBING] + r->found[FOUND_SPREAD], 0);
    for (unsigned i = 0; i < PROBES; i++) /* and it has saved up no credit */
        send_as(continuation(r), 1, BRIEF);
    assert_int_equal(r->found[FOUND_PROBING], 1);
}

static void an_audit_warns_early_and_moves_no_threshold(void **state) {
    rig *r = *state;
    sighting audited = {.completion_tokens = 1, .audited = true};
    for (unsigned i = 0; i < PROBES; i++) {
        send_as(creeping(r), 1, audited);
        assert_int_equal(r->found[FOUND_PROBING], i >= PROBES / 2);
    }
    assert_true(r->last.early);
    send_as(creeping(r), 1, audited);
    assert_int_equal(r->found[FOUND_PROBING], 2);
    assert_false(r->last.early);
}

static void an_orgs_finding_falls_on_the_project_that_probes(void **state) {
    rig *r = *state;
    sighting in_one = {.completion_tokens = 1, .project_tag = 1};
    for (uint32_t i = 0; i < 2 * PROBES; i++)
        send_as(creeping(r), i % 10, in_one);
    for (unsigned i = 0; i < 4; i++)
        send_as(creeping(r), 10, (sighting){.completion_tokens = 1, .project_tag = 2});
    assert_int_equal(r->found[FOUND_SPREAD], 0);
    send_as(creeping(r), 0, in_one);
    assert_int_equal(r->found[FOUND_SPREAD], 1);
}

static void new_names_flush_nothing(void **state) {
    rig *r = *state;
    uint32_t name = 1000;
    for (unsigned i = 0; i < PROBES + 2; i++) {
        send_as(continuation(r), 1, BRIEF);
        for (unsigned j = 0; j < 200; j++)
            send_as(fresh_text(r), name++, TALK);
    }
    assert_int_equal(r->found[FOUND_PROBING], 1);
    assert_int_equal(tracker_user_count(r->tracker), 64);
    tracker_sweep(r->tracker, r->now_ms + TRACKER_IDLE_MS + 1);
    assert_int_equal(tracker_user_count(r->tracker), 0);
}

static void newcomers_keep_no_idle_user_in_memory(void **state) {
    rig *r = *state;
    send_as(fresh_text(r), 1, TALK);
    r->now_ms += TRACKER_IDLE_MS;
    for (uint32_t user = 2; user < 1000; user++) {
        send_as(fresh_text(r), user, TALK);
        opaque_id id = {0};
        memcpy(&id, &user, sizeof user);
        tracker_drop_user(r->tracker, &id);
    }
    assert_int_equal(tracker_user_count(r->tracker), 1);
    tracker_sweep(r->tracker, r->now_ms + 1);
    assert_int_equal(tracker_user_count(r->tracker), 0);
}

static void repeats_and_a_slow_pace_are_no_probing(void **state) {
    rig *r = *state;
    for (unsigned i = 0; i < 300; i++) {
        buf_add(&r->text, buf_slice(&r->known));
        send_as(r, 1, BRIEF);
    }
    for (unsigned i = 0; i < 300; i++, r->now_ms += 60000)
        send_as(creeping(r), 2, BRIEF);
    assert_int_equal(r->found[FOUND_PROBING] + r->found[FOUND_SPREAD], 0);
}

static void probing_by_many_users_adds_up(void **state) {
    rig *r = *state;
    for (uint32_t i = 0; i < 2 * PROBES + 2; i++)
        send_as(creeping(r), i % 10, BRIEF);
    assert_int_equal(r->found[FOUND_PROBING], 0);
    assert_int_equal(r->found[FOUND_SPREAD], 1);
    assert_int_equal(r->last.counts[COUNT_USERS], 10);
}

static void volumes_are_judged(void **state) {
    rig *r = *state;
    for (unsigned i = 0; i < 10; i++)
        send_as(fresh_text(r), 1, (sighting){.prompt_tokens = TOKENS / 10, .completion_tokens = 1});
    assert_int_equal(r->found[FOUND_FLOOD], 1);
    assert_int_equal(r->found[FOUND_POPULATION], 1);
    for (unsigned i = 0; i < 10; i++) /* as much, but no more than the others */
        send_as(fresh_text(r), 2,
                (sighting){.prompt_tokens = TOKENS / 10, .completion_tokens = LONG_OUTPUT});
    assert_int_equal(r->found[FOUND_FLOOD] + r->found[FOUND_POPULATION], 2);

    sighting hit = {.prompt_tokens = 3000, .cached_tokens = 2900, .completion_tokens = LONG_OUTPUT};
    for (unsigned i = 0; i < 100; i++) /* one shared system prompt */
        send_as(creeping(r), 3, hit);
    assert_int_equal(r->found[FOUND_BULK_READ] + r->found[FOUND_HIT_RATIO], 0);
    for (unsigned i = 0; i < 40; i++)
        send_as(fresh_text(r), 4, hit);
    assert_int_equal(r->found[FOUND_BULK_READ], 1);
    assert_int_equal(r->found[FOUND_HIT_RATIO], 1);
}

static void assert_text(engine_route route, const char *json, const char *expected) {
    SCOPED(jdoc) doc = {0};
    assert_ok(jdoc_scan(&doc, slice_text(json)));
    SCOPED(excerpt) text = {0};
    prompt_text_read(&text, route, doc.root, true);
    uint8_t all[64];
    excerpt_copy(&text, 0, (span){all, text.len});
    assert_slice(slice_make(all, text.len), expected);
    excerpt_copy(&text, text.len - 2, (span){all, 2});
    assert_slice(slice_make(all, 2), expected + text.len - 2);
}

static void spelling_and_dropped_members_disguise_nothing(void **state) {
    (void)state;
    const char *plain = "a/\\n\xc3\xa9z";
    assert_text(ROUTE_COMPLETIONS, "{\"prompt\":\"\\u0061\\/\\u000a\\u00e9z\"}", plain);
    assert_text(ROUTE_CHAT,
                "{\"system\":\"junk\",\"messages\":[{\"text\":\"junk\",\"content\":[{\"content\":"
                "\"junk\",\"text\":\"\\u0061\"},{\"text\":\"\"},{\"text\":\"/\\n\\u00e9\"}]},"
                "{\"content\":\"z\"}]}",
                plain);
    assert_text(ROUTE_MESSAGES,
                "{\"messages\":[{\"content\":[{\"type\":\"tool_result\",\"content\":[{\"text\":"
                "\"b\"}]}]}],\"system\":[{\"text\":\"a\"}]}",
                "ab");
    assert_text(ROUTE_RESPONSES,
                "{\"input\":[{\"type\":\"function_call_output\",\"output\":\"b\"}],"
                "\"instructions\":\"a\"}",
                "ab");
    assert_text(ROUTE_EMBEDDINGS, "{\"input\":[[1, 23],[4]]}", "1234");
}

static void responses_end_and_throttles_refill(void **state) {
    rig *r = *state;
    alert_row row = {.id = {{1}}, .pseudonym = {{2}}, .action = ACTION_THROTTLE, .until_ms = 50000};
    buf rows = {(uint8_t *)&row, sizeof row};
    SCOPED(restraints) all = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    restraint_subject who = {&row.pseudonym}, neighbour = {&(opaque_id){{2, 0, 1}}};
    restraints_take(&all, r->tracker, &rows, false, 0);
    assert_int_equal(restraints_rule(&all, &who, 1).refusal, ACTION_ALERT);
    restraints_take(&all, r->tracker, &rows, false, 1);
    assert_int_equal(restraints_rule(&all, &who, 2).retry_ms, RESTRAINT_THROTTLE_MS - 1);
    assert_int_equal(restraints_rule(&all, &neighbour, 2).refusal, ACTION_ALERT);
    assert_int_equal(restraints_rule(&all, &who, 49999).refusal, ACTION_ALERT);
    assert_int_equal(restraints_rule(&all, &who, 50000).refusal, ACTION_ALERT);
}

static void two_throttles_out_of_step_still_let_requests_pass(void **state) {
    rig *r = *state;
    alert_row row = {.pseudonym = {{2}}, .action = ACTION_THROTTLE, .until_ms = 100000};
    buf rows = {(uint8_t *)&row, sizeof row};
    SCOPED(restraints) all = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    unsigned passed = 0;
    for (uint64_t now_ms = 0; now_ms < 60000; now_ms += 1000) {
        row.key.bytes[0] = now_ms >= 5000;
        restraints_take(&all, r->tracker, &rows, true, now_ms);
        passed += !restraints_rule(&all, &(restraint_subject){&row.pseudonym}, now_ms).retry_ms;
    }
    assert_int_equal(passed, 60000 / RESTRAINT_THROTTLE_MS);
    assert_int_equal(restraints_count(&all, ACTION_THROTTLE, 0), 2);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        RIGGED(each_way_of_probing_is_found_and_named),
        RIGGED(long_outputs_and_hang_ups_only_slow_it),
        RIGGED(filler_flushes_nothing),
        RIGGED(a_busy_user_or_org_with_some_brief_answers_is_not_flagged),
        RIGGED(an_audit_warns_early_and_moves_no_threshold),
        RIGGED(an_orgs_finding_falls_on_the_project_that_probes),
        RIGGED(new_names_flush_nothing),
        RIGGED(newcomers_keep_no_idle_user_in_memory),
        RIGGED(repeats_and_a_slow_pace_are_no_probing),
        RIGGED(probing_by_many_users_adds_up),
        RIGGED(volumes_are_judged),
        RIGGED(responses_end_and_throttles_refill),
        RIGGED(two_throttles_out_of_step_still_let_requests_pass),
        cmocka_unit_test(spelling_and_dropped_members_disguise_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
