/* The ring of traffic and tier use. */
#include <stdlib.h>

#include "admin/history.h"
#include "support/test.h"
#include "json/tree.h"

enum { STEP_MS = 10000 };

static int setup(void **state) {
    history *h = calloc(1, sizeof *h);
    assert_non_null(h);
    h->step_ms = STEP_MS;
    *state = h;
    return 0;
}

static int teardown(void **state) {
    free(*state);
    return 0;
}

static void note(history *h, uint64_t at_ms, uint64_t requests, uint64_t used) {
    history_point reading = {at_ms, requests, .tier_count = 1, .tiers = {{used, .hits = requests}}};
    history_note(h, &reading, at_ms);
}

/* Each point as "requests/used". */
static void summarize(const history *h, buf *out) {
    SCOPED(buf) text = {0};
    buf_u8(&text, '{');
    history_write(h, &text);
    buf_u8(&text, '}');
    json_auto_t *written = NULL;
    assert_ok(jtree_parse(buf_slice(&text), &written));
    const json_t *points = json_object_get(written, "points");
    for (size_t i = 0; i < json_array_size(points); i++) {
        json_int_t requests, used, hits;
        assert_int_equal(json_unpack(json_array_get(points, i), "{sIs[{sIsI}]}", "requests",
                                     &requests, "tiers", "used", &used, "hits", &hits),
                         0);
        assert_int_equal(hits, requests);
        buf_printf(out, "%lld/%lld ", requests, used);
    }
}

static void a_step_has_what_was_counted_in_it(void **state) {
    note(*state, 0, 1, 5);
    note(*state, 9999, 3, 7);
    note(*state, 10000, 4, 6);
    note(*state, 41000, 9, 2);  /* after a pause */
    note(*state, 50000, 2, 2);  /* the counts restarted */
    note(*state, 52000, 10, 3); /* and grow again */
    SCOPED(buf) points = {0};
    summarize(*state, &points);
    assert_slice(buf_slice(&points), "3/7 1/6 0/6 0/6 5/2 8/3 ");
}

static void only_the_newest_steps_are_kept(void **state) {
    SCOPED(buf) expected = {0};
    for (unsigned step = 0; step < 1000; step++) {
        note(*state, (uint64_t)step * STEP_MS, step, step);
        if (step >= 1000 - HISTORY_STEPS)
            buf_printf(&expected, "1/%u ", step);
    }
    SCOPED(buf) points = {0};
    summarize(*state, &points);
    assert_slice(buf_slice(&points), buf_cstr(&expected));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_step_has_what_was_counted_in_it, setup, teardown),
        cmocka_unit_test_setup_teardown(only_the_newest_steps_are_kept, setup, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
