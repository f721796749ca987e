/* Transactions and tables. Every test runs on SQLite and on PostgreSQL. */
#include <stdatomic.h>

#include "base/clock.h"
#include "base/thread.h"
#include "db/certificate_rows.h"
#include "db/credential_rows.h"
#include "db/hold_rows.h"
#include "db/page_rows.h"
#include "db/policy_rows.h"
#include "db/preamble_rows.h"
#include "db/query.h"
#include "db/usage_rows.h"
#include "support/postgres.h"
#include "support/test.h"

/* The second stands for another node, or on SQLite another process. */
static db *d, *other;
static void *folder;

#define AWKWARD SLICE("a'\\\0\xff\"$1;")

static uint64_t ask(db *which, const char *sql) {
    uint64_t answer = 0;
    assert_ok(query_run(which, &(query){sql, .visit = query_take_integer, .context = &answer}));
    return answer;
}

static kvs_status keep_bytes(void *out, const query_value *columns) {
    assert_false(columns[0].is_integer);
    buf_add(out, columns[0].bytes);
    return KVS_OK;
}

static void values_come_back_as_they_went(void **state) {
    (void)state;
    const uint64_t numbers[] = {0, 9999, 10000, 100000000, 1ULL << 32, INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uint64_t plain = 1, summed = 1;
        query_value value = QUERY_INTEGER(numbers[i]);
        assert_ok(query_run(d, &(query){"SELECT $1", &value, 1, query_take_integer, &plain}));
        assert_ok(query_run(d, &(query){"SELECT SUM($1)", &value, 1, query_take_integer, &summed}));
        assert_int_equal(plain, numbers[i]);
        assert_int_equal(summed, numbers[i]);
    }
    enum { LARGE = 4 << 20 }; /* more than a socket takes at once */
    SCOPED(buf) large = {0};
    while (large.len < LARGE)
        buf_add(&large, AWKWARD);
    const slice texts[] = {{0}, AWKWARD, buf_slice(&large)};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        SCOPED(buf) back = {0};
        assert_ok(
            query_run(d, &(query){"SELECT $1", &QUERY_BYTES(texts[i]), 1, keep_bytes, &back}));
        assert_true(slice_equal(buf_slice(&back), texts[i]));
    }
    assert_int_equal(ask(d, "SELECT 1 = 1"), 1);
    assert_int_equal(ask(d, "SELECT max(id) FROM key_pages"), 0);
    uint64_t before = clock_wall_ms(), now = ask(d, "SELECT now_ms()");
    assert_in_range(now, before, clock_wall_ms() + 1);
}

enum { WRITES = 120 };

typedef struct {
    atomic_uint next, wrong;
    db_work *work;
} crowd;

static void *write_many(void *context) {
    crowd *c = context;
    for (uint32_t id; (id = c->next++) < WRITES;)
        c->wrong += db_write(id & 2 && db_is_shared(d) ? other : d, c->work, &id) !=
                    (id % 2 ? KVS_CONFLICT : KVS_OK);
    return NULL;
}

/* Reads and then writes, which loses counts unless writers take turns. */
static kvs_status count_and_fail_if_odd(db *mine, void *context) {
    uint64_t count = 0;
    TRY(query_run(mine, &(query){"SELECT count(*) FROM key_pages", .visit = query_take_integer,
                                 .context = &count}));
    TRY(page_rows_put(mine, (uint32_t)count, SLICE("page")));
    if (*(uint32_t *)context % 2 == 0)
        return KVS_OK;
    return query_run(mine, &(query){"INSERT INTO key_pages (id, sealed) VALUES (0, $1)",
                                    &QUERY_BYTES(SLICE("again")), 1});
}

static void writers_take_turns_and_fail_alone(void **state) {
    (void)state;
    crowd c = {.work = count_and_fail_if_odd};
    pthread_t threads[8];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_ok(thread_start(&threads[i], "writer", write_many, &c));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(c.wrong, 0);
    assert_int_equal(ask(other, "SELECT count(*) FROM key_pages"), WRITES / 2);
}

static kvs_status read_twice(db *mine, void *context) {
    (void)context;
    uint64_t before = ask(mine, "SELECT count(*) FROM key_pages");
    assert_ok(page_rows_put(other, 1000, SLICE("later")));
    assert_int_equal(ask(mine, "SELECT count(*) FROM key_pages"), before);
    return FAIL(KVS_DENIED, "its own message");
}

static void a_read_sees_one_moment(void **state) {
    (void)state;
    assert_fails(db_read(d, read_twice, NULL), KVS_DENIED, "its own message");
    SCOPED(buf) page = {0};
    assert_ok(page_rows_read(d, 1000, &page));
    assert_slice(buf_slice(&page), "later");
    assert_ok(page_rows_clear(d));
    assert_fails(page_rows_read(d, 1000, &page), KVS_NOT_FOUND, "1000");
}

static kvs_status see_credential(void *out, const credential_row *row) {
    assert_true(slice_equal(row->org, AWKWARD));
    buf_printf(out, "%u ", (unsigned)row->created_ms);
    return KVS_OK;
}

static void credentials_are_unique_and_revocable(void **state) {
    (void)state;
    for (uint8_t i = 3; i; i--)
        assert_ok(
            credential_rows_insert(d, &(credential_row){{{i}}, .org = AWKWARD, .created_ms = i}));
    assert_int_equal(credential_rows_insert(other, &(credential_row){{{1}}}), KVS_CONFLICT);
    assert_ok(credential_rows_revoke(other, &(opaque_id){{2}}, 5));
    SCOPED(buf) seen = {0};
    assert_ok(credential_rows_each(d, see_credential, &seen));
    assert_slice(buf_slice(&seen), "1 3 ");
}

static kvs_status see_rule(void *out, const policy_row *row) {
    buf_printf(out, "%.*s=%.*s ", SLICE_ARG(row->org), SLICE_ARG(row->value));
    return KVS_OK;
}

static void policies_are_replaced_and_ordered_by_byte(void **state) {
    (void)state;
    const char *const steps[][2] = {{"a", "1"}, {"B", "2"}, {"c", "3"}, {"a", "4"}, {"c", ""}};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        assert_ok(policy_rows_put(d, &(policy_row){slice_text(steps[i][0]), .name = SLICE("rule"),
                                                   .value = slice_text(steps[i][1])}));
    SCOPED(buf) seen = {0};
    assert_ok(policy_rows_each(other, see_rule, &seen));
    assert_slice(buf_slice(&seen), "B=2 a=4 ");
}

static kvs_status see_usage(void *out, const usage_row *row) {
    buf_printf(out, "%.*s:", SLICE_ARG(row->org));
    buf_decimal(out, row->counts[USAGE_PROMPT]);
    buf_u8(out, ' ');
    return KVS_OK;
}

static void usage_adds_up(void **state) {
    (void)state;
    for (uint64_t i = 0; i < 5; i++)
        assert_ok(usage_rows_add(
            d, &(usage_row){i / 4, i % 2 ? SLICE("b") : SLICE("a"), .counts = {1, 5000000000}}));
    SCOPED(buf) seen = {0};
    const usage_filter filters[] = {{.days = {0, 2}, .groups = 1U << BY_ORG},
                                    {SLICE("a"), .days = {0, 1}},
                                    {SLICE("nobody"), .days = {0, 2}}};
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        assert_ok(usage_rows_sum(other, &filters[i], see_usage, &seen));
    assert_slice(buf_slice(&seen), "a:15000000000 b:10000000000 :10000000000 ");
}

static kvs_status see_certificate(void *out, const certificate_row *row) {
    buf_printf(out, "%u%.*s ", (unsigned)row->started_ms, SLICE_ARG(row->token));
    return KVS_OK;
}

static void certificates_are_paged(void **state) {
    (void)state;
    for (uint8_t i = 0; i < 8; i++)
        assert_ok(certificate_rows_insert(
            d, &(certificate_row){{{4 - i % 4}},
                                  1 + i % 4,
                                  .org = i % 4 == 2 ? SLICE("b") : SLICE("a"),
                                  .token = SLICE("t")}));
    SCOPED(buf) seen = {0};
    assert_ok(certificate_rows_list(d, &(certificate_filter){.limit = 2}, see_certificate, &seen));
    assert_ok(certificate_rows_list(
        d, &(certificate_filter){SLICE("a"), .after = {{3}}, .limit = INT64_MAX}, see_certificate,
        &seen));
    assert_ok(certificate_rows_find(d, &(opaque_id){{2}}, see_certificate, &seen));
    assert_slice(buf_slice(&seen), "1 2 4 3t ");
}

static kvs_status see_preamble(void *out, const preamble_row *row) {
    assert_true(slice_equal(row->sealed, AWKWARD));
    buf_add(out, row->owner.names[SCOPE_PROJECT]);
    return KVS_OK;
}

static void holds_and_preambles_go_by_owner(void **state) {
    (void)state;
    assert_ok(hold_rows_insert(d, &(hold_row){{{1}}, .org = "a", .reason = "case 1"}));
    assert_ok(hold_rows_insert(d, &(hold_row){{{2}}, .org = "b"}));
    assert_ok(hold_rows_delete(d, &(opaque_id){{2}}));
    SCOPED(buf) seen = {0};
    assert_ok(hold_rows_read(d, SLICE("b"), &seen));
    assert_ok(hold_rows_read(d, (slice){0}, &seen));
    assert_int_equal(seen.len, sizeof(hold_row));
    assert_string_equal(((hold_row *)(void *)seen.ptr)->reason, "case 1");

    for (uint8_t i = 0; i < 3; i++)
        assert_ok(preamble_rows_insert(
            d,
            &(preamble_row){{{i}}, {{SLICE("a"), slice_make(&"xyz"[i], 1)}}, .sealed = AWKWARD}));
    assert_ok(preamble_rows_delete_inside(d, SLICE("a"), SLICE("y")));
    buf_clear(&seen);
    assert_ok(preamble_rows_each(d, see_preamble, &seen));
    assert_slice(buf_slice(&seen), "xz");
}

static int open_sqlite(void **state) {
    (void)state;
    return test_folder_setup(&folder) || db_open(folder, &d) || db_open(folder, &other);
}

static int open_postgres(void **state) {
    (void)state;
    d = test_postgres_open();
    other = test_postgres_open();
    return test_folder_setup(&folder);
}

static int close_both(void **state) {
    (void)state;
    db_free(d);
    db_free(other);
    return test_folder_teardown(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_come_back_as_they_went),
        cmocka_unit_test(writers_take_turns_and_fail_alone),
        cmocka_unit_test(a_read_sees_one_moment),
        cmocka_unit_test(credentials_are_unique_and_revocable),
        cmocka_unit_test(policies_are_replaced_and_ordered_by_byte),
        cmocka_unit_test(usage_adds_up),
        cmocka_unit_test(certificates_are_paged),
        cmocka_unit_test(holds_and_preambles_go_by_owner),
    };
    return cmocka_run_group_tests_name("SQLite", tests, open_sqlite, close_both) |
           cmocka_run_group_tests_name("PostgreSQL", tests, open_postgres, close_both);
}
