/* A fleet's tables on a real PostgreSQL: numbered changes, leases, and who owns an erasure. */
#include "db/change_rows.h"
#include "db/erasure_rows.h"
#include "db/node_rows.h"
#include "db/query.h"
#include "erase/notice.h"
#include "support/postgres.h"
#include "support/test.h"

static db *fresh_database(void) {
    test_postgres_reset();
    return test_postgres_open();
}

static void expect_changes(db *d, uint64_t after, size_t count, uint64_t head, bool missed) {
    SCOPED(change_batch) batch = {0};
    assert_ok(change_rows_after(d, after, 0, &batch));
    change_row row;
    for (slice rest = buf_slice(&batch.bytes); change_batch_next(&rest, &row); count--) {
        assert_int_equal(row.number, head + 1 - count);
        assert_int_equal(row.kind, CHANGE_POLICY);
        assert_slice(row.body, "body");
    }
    assert_int_equal(count, 0);
    assert_int_equal(batch.head, head);
    assert_int_equal(batch.missed, missed);
}

static kvs_status append_and_fail(db *d, void *unused) {
    (void)unused;
    TRY(change_rows_append(d, CHANGE_PREAMBLES, (slice){0}));
    return FAIL(KVS_CONFLICT, "undone");
}

static void changes_have_no_gaps_and_a_loss_shows(void **state) {
    (void)state;
    OWNED(db) d = fresh_database();
    expect_changes(d, 0, 0, 0, false);
    expect_changes(d, 7, 0, 0, true);
    for (size_t i = 0; i < 3; i++) {
        assert_ok(change_rows_publish(d, CHANGE_POLICY, SLICE("body")));
        assert_fails(db_write(d, append_and_fail, NULL), KVS_CONFLICT, "undone");
    }
    expect_changes(d, 0, 3, 3, false);
    expect_changes(d, 2, 1, 3, false);
    expect_changes(d, 3, 0, 3, false);
    expect_changes(d, 4, 0, 3, true);
    assert_ok(query_run(d, &(query){"DELETE FROM changes WHERE number = 1"}));
    expect_changes(d, 1, 2, 3, false);
    expect_changes(d, 0, 2, 3, true);
    uint8_t large[CHANGE_BODY_MAX + 1] = {0};
    assert_fails(change_rows_publish(d, CHANGE_POLICY, SLICE_OF(large)), KVS_TOO_LARGE, "at most");
}

static node_row join(db *d, uint8_t run, char name, bool serves) {
    node_row row = {{{run}}, {{run}}, {name}, .serves = serves, .lease_ms = 60000};
    assert_ok(node_rows_renew(d, &row, 0));
    return row;
}

/* Each run's name, in capitals unless it is live. */
static void expect_nodes(db *d, const char *expected) {
    SCOPED(buf) rows = {0};
    SCOPED(buf) names = {0};
    assert_ok(node_rows_read(d, 0, &rows));
    for (size_t i = 0; i < node_rows_count(&rows); i++) {
        const node_row *row = node_rows_at(&rows, i);
        buf_u8(&names, (uint8_t)(row->name[0] + (row->state == NODE_LIVE ? 0 : 'A' - 'a')));
    }
    assert_slice(buf_slice(&names), expected);
}

static void a_renewal_defeats_a_late_verdict(void **state) {
    (void)state;
    OWNED(db) d = fresh_database();
    node_row a = join(d, 1, 'a', true);
    SCOPED(buf) rows = {0};
    assert_ok(node_rows_read(d, 0, &rows));
    assert_ok(node_rows_renew(d, &a, 0));
    bool lapsed;
    assert_ok(node_rows_lapse(d, node_rows_at(&rows, 0), &lapsed));
    assert_false(lapsed);
    assert_ok(node_rows_read(d, 0, &rows));
    assert_ok(node_rows_lapse(d, node_rows_at(&rows, 1), &lapsed));
    assert_true(lapsed);
    expect_nodes(d, "A");
    assert_ok(node_rows_renew(d, &a, 0));
    expect_nodes(d, "a");
}

static void only_runs_that_no_longer_matter_are_forgotten(void **state) {
    (void)state;
    OWNED(db) d = fresh_database();
    node_row gone[] = {join(d, 1, 'a', true), join(d, 2, 'b', true), join(d, 3, 'c', false),
                       join(d, 4, 'd', true), join(d, 5, 'e', true)};
    for (size_t i = 0; i < COUNT_OF(gone); i++)
        assert_ok(node_rows_stop(d, &gone[i].run, 0));
    join(d, 6, 'a', true);
    join(d, 7, 'b', false);
    assert_ok(
        query_run(d, &(query){"UPDATE nodes SET until_ms = until_ms - 1000000 * get_byte(run, 0)"
                              " WHERE state = 2"}));
    assert_ok(node_rows_forget(d, 9000000, 9));
    expect_nodes(d, "aBbDE");
    assert_ok(node_rows_forget(d, 4900000, 9));
    expect_nodes(d, "aBbD");
    assert_ok(node_rows_forget(d, 9000000, 1));
    expect_nodes(d, "aBb");
}

static void only_its_folder_shows_that_a_lapsed_run_has_ended(void **state) {
    (void)state;
    OWNED(db) d = fresh_database();
    node_row gone = join(d, 1, 'a', true);
    assert_ok(query_run(d, &(query){"UPDATE nodes SET state = 1, until_ms = now_ms()"}));
    node_row namesake = join(d, 2, 'a', true), heir = gone;
    gone.state = NODE_LAPSED;
    assert_false(node_row_succeeds(&namesake, &gone));
    assert_ok(node_rows_forget(d, 9000000, 9));
    expect_nodes(d, "Aa");
    heir.run.bytes[0] = 3;
    heir.name[0] = 'b';
    assert_ok(node_rows_renew(d, &heir, 0));
    assert_true(node_row_succeeds(&heir, &gone));
    assert_ok(node_rows_forget(d, 9000000, 9));
    expect_nodes(d, "ab");
}

static void an_erasure_passes_only_from_a_run_that_is_not_live(void **state) {
    (void)state;
    OWNED(db) d = fresh_database();
    node_row a = join(d, 1, 'a', true), b = join(d, 2, 'b', true);
    erasure_row erasure = {.id = {{9}}};
    owner_row first = {erasure.id, true}, second = {erasure.id};
    assert_fails(ack_rows_claim(d, &first, &a.run), KVS_CONFLICT, "taken");
    assert_ok(erasure_rows_insert(d, &erasure));
    assert_ok(ack_rows_claim(d, &first, &a.run));
    assert_fails(ack_rows_claim(d, &second, &b.run), KVS_CONFLICT, "taken");
    assert_ok(node_rows_stop(d, &a.run, 0));
    assert_ok(ack_rows_claim(d, &second, &b.run));
    assert_true(second.purge);
    assert_fails(ack_rows_claim(d, &first, &a.run), KVS_CONFLICT, "taken");

    SCOPED(buf) owed = {0};
    assert_ok(ack_rows_owed(d, &b.run, &owed));
    assert_int_equal(owed.len, 0);
    assert_ok(ack_rows_mark_announced(d, &erasure.id));
    assert_ok(ack_rows_insert(d, &(ack_row){erasure.id, a.run}));
    assert_ok(ack_rows_owed(d, &a.run, &owed));
    assert_ok(ack_rows_owed(d, &b.run, &owed));
    assert_int_equal(owed.len, sizeof(owner_row));
}

static void a_notice_keeps_its_form(void **state) {
    (void)state;
    slice golden =
        SLICE("iiiiiiiiiiiiiiii\1uuuuuuuuuuuuuuuussssssssssssssss\4\0\0\0acme\3\0\0\0app");
    erase_notice notice;
    assert_ok(notice_read(golden, &notice));
    assert_true(notice.erasure.purge && notice.user.bytes[0] == 'u' &&
                notice.session.bytes[0] == 's');
    assert_slice(notice.org, "acme");
    SCOPED(buf) written = {0};
    notice_write(&notice, &written);
    assert_true(slice_equal(buf_slice(&written), golden));
    assert_fails(notice_read(slice_first(golden, golden.len - 1), &notice), KVS_TAMPERED,
                 "damaged");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_have_no_gaps_and_a_loss_shows),
        cmocka_unit_test(a_renewal_defeats_a_late_verdict),
        cmocka_unit_test(only_runs_that_no_longer_matter_are_forgotten),
        cmocka_unit_test(only_its_folder_shows_that_a_lapsed_run_has_ended),
        cmocka_unit_test(an_erasure_passes_only_from_a_run_that_is_not_live),
        cmocka_unit_test(a_notice_keeps_its_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
