/* The table of alerts. */
#include "support/test.h"

#include "base/calendar.h"
#include "db/alert_rows.h"

enum { START_MS = 86400000 };

static bool fold(db *d, alert_row row) {
    static uint32_t serial;
    serial++;
    memcpy(&row.id, &serial, sizeof serial);
    row.count = 1;
    row.first_ms = row.last_ms;
    bool is_news = false;
    assert_ok(alert_rows_fold(d, &row, &is_news));
    return is_news;
}

static uint64_t count_of(db *d, const char *org) {
    uint64_t count = 0;
    assert_ok(alert_rows_count(d, slice_text(org), SLICE("app"), 0, &count));
    return count;
}

static kvs_status fill_table(db *d, void *context) {
    (void)context;
    alert_row row = {.kind = "probing", .org = "a", .project = "app", .action = ACTION_ALERT};
    row.last_ms = START_MS;
    assert_true(fold(d, row));
    assert_false(fold(d, row));
    row.last_ms += ALERTS_FOLD_MS;
    assert_true(fold(d, row));
    row.action = ACTION_SUSPEND;
    row.until_ms = (uint64_t)365 * CALENDAR_DAY_MS;
    assert_true(fold(d, row));
    assert_false(fold(d, row));
    assert_int_equal(count_of(d, "a"), 2);
    assert_true(fold(d, (alert_row){.last_ms = START_MS, .org = "b", .project = "app"}));

    row.until_ms = 0;
    for (uint32_t i = 1; i <= ALERTS_PER_ORG + 5; i++, row.last_ms++) {
        memcpy(&row.pseudonym, &i, sizeof i);
        fold(d, row);
    }
    assert_int_equal(count_of(d, "a"), ALERTS_PER_ORG + 1);
    assert_int_equal(count_of(d, "b"), 1);
    assert_ok(alert_rows_prune(d, (uint64_t)(ALERTS_KEPT_DAYS + 2) * CALENDAR_DAY_MS));
    assert_int_equal(count_of(d, "a") + count_of(d, "b"), 1);
    return KVS_OK;
}

static void the_table_folds_is_bounded_and_keeps_what_is_in_force(void **state) {
    OWNED(db) d = NULL;
    assert_ok(db_open(*state, &d));
    assert_ok(db_write(d, fill_table, NULL));
}

static kvs_status fill_with_responses(db *d, void *context) {
    (void)context;
    alert_row row = {.last_ms = START_MS, .org = "quiet", .project = "app", .until_ms = INT64_MAX};
    fold(d, row);
    strcpy(row.org, "loud");
    for (uint32_t i = 1; i <= ALERTS_PER_ORG + 5; i++) {
        row.last_ms++;
        memcpy(&row.pseudonym, &i, sizeof i);
        fold(d, row);
    }
    return KVS_OK;
}

static void one_orgs_responses_are_bounded_and_crowd_out_no_others(void **state) {
    OWNED(db) d = NULL;
    assert_ok(db_open(*state, &d));
    assert_ok(db_write(d, fill_with_responses, NULL));
    assert_int_equal(count_of(d, "loud"), ALERTS_PER_ORG);
    SCOPED(buf) rows = {0};
    alert_filter two = {.in_force_at_ms = START_MS, .limit = 2, .in_turns = true};
    assert_ok(alert_rows_read(d, &two, &rows));
    assert_string_equal(alert_rows_at(&rows, 1)->org, "quiet");
}

#define IN_FOLDER(test)                                                                            \
    cmocka_unit_test_setup_teardown(test, test_folder_setup, test_folder_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(the_table_folds_is_bounded_and_keeps_what_is_in_force),
        IN_FOLDER(one_orgs_responses_are_bounded_and_crowd_out_no_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
