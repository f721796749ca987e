/* Usage reaches the database exactly once, whatever fails on the way. */
#include <pthread.h>

#include "db/query.h"
#include "identity/meter.h"
#include "support/keys_rig.h"

enum { TRAYS = 3, ADDITIONS = 20000 };

typedef struct {
    db *db;
    audit_log *log;
    meter *meter;
    _Atomic size_t next_tray;
} rig;

static void rig_open(rig *r, const char *folder) {
    assert_ok(db_open(folder, &r->db));
    assert_ok(audit_open(folder, &r->log));
    assert_ok(meter_open(r->db, r->log, TRAYS, &r->meter));
}

static void rig_cleanup(rig *r) {
    meter_free(r->meter);
    audit_free(r->log);
    db_free(r->db);
}

static void add(rig *r, size_t tray, uint64_t day, const char *org, const char *project) {
    meter_add(r->meter, tray,
              &(usage_row){day, slice_text(org), slice_text(project), SLICE("k"), SLICE("m"),
                           .counts = {1, 10}});
}

static kvs_status describe(void *out, const usage_row *row) {
    assert_int_equal(row->counts[USAGE_PROMPT], 10 * row->counts[USAGE_REQUESTS]);
    buf_printf(out, "%.*s/%.*s=%llu ", SLICE_ARG(row->org), SLICE_ARG(row->project),
               (unsigned long long)row->counts[USAGE_REQUESTS]);
    return buf_status(out);
}

static void assert_stored(rig *r, day_range days, const char *expected) {
    SCOPED(buf) text = {0};
    usage_filter filter = {.days = days, .groups = 1U << BY_ORG | 1U << BY_PROJECT};
    assert_ok(usage_rows_sum(r->db, &filter, describe, &text));
    assert_slice(buf_slice(&text), expected);
}

static void *add_many(void *context) {
    rig *r = context;
    size_t tray = r->next_tray++;
    for (size_t i = 0; i < ADDITIONS; i++)
        add(r, tray, 1 + i / 2 % 2, i % 2 ? "ab" : "a", i % 2 ? "c" : "bc");
    return NULL;
}

static void flushes_that_race_additions_lose_nothing(void **state) {
    SCOPED(rig) r = {0};
    rig_open(&r, *state);
    pthread_t threads[TRAYS];
    for (size_t i = 0; i < TRAYS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, add_many, &r), 0);
    for (size_t i = 0; i < TRAYS; i++) {
        assert_ok(meter_flush(r.meter));
        pthread_join(threads[i], NULL);
    }
    add(&r, 0, 2, "last", "p");
    meter_free(TAKE(r.meter));
    assert_stored(&r, (day_range){0, 3}, "a/bc=30000 ab/c=30000 last/p=1 ");
    assert_stored(&r, (day_range){1, 2}, "a/bc=15000 ab/c=15000 ");
}

static kvs_status run_sql(db *d, void *sql) {
    return query_run(d, &(query){sql});
}

static void a_failing_database_fills_the_tray_and_loses_nothing(void **state) {
    SCOPED(rig) r = {0};
    rig_open(&r, *state);
    assert_ok(db_write(r.db, run_sql, (char[]){"ALTER TABLE usage RENAME TO away"}));
    add(&r, 0, 0, "a", "p");
    assert_int_not_equal(meter_flush(r.meter), KVS_OK);
    for (uint64_t day = 0; day < METER_TRAY_ROWS; day++) {
        assert_ok(meter_has_room(r.meter, 0));
        add(&r, 0, day, "a", "p");
    }
    assert_fails(meter_has_room(r.meter, 0), KVS_UNAVAILABLE, "usage cannot be recorded");
    assert_ok(db_write(r.db, run_sql, (char[]){"ALTER TABLE away RENAME TO usage"}));
    assert_ok(meter_flush(r.meter));
    assert_ok(meter_has_room(r.meter, 0));
    assert_stored(&r, (day_range){0, METER_TRAY_ROWS}, "a/p=32769 ");
}

/* Two nodes, of which the first repeats a batch after the second has added one. */
static kvs_status mark_batches(db *d, void *repeated) {
    static const opaque_id ids[][2] = {{{{1}}}, {{{7}}}, {{{1}}}, {{{2}}, {{1}}}};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        TRY(usage_rows_mark(d, &ids[i][0], &ids[i][1], (bool *)repeated + i));
    return KVS_OK;
}

static void a_batch_that_has_landed_is_recognised(void **state) {
    SCOPED(rig) r = {0};
    rig_open(&r, *state);
    bool repeated[4] = {0};
    assert_ok(db_write(r.db, mark_batches, repeated));
    assert_true(!repeated[0] && !repeated[1] && repeated[2] && !repeated[3]);
    uint64_t marks;
    assert_ok(query_run(r.db, &(query){"SELECT count(*) FROM usage_batch",
                                       .visit = query_take_integer, .context = &marks}));
    assert_int_equal(marks, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(flushes_that_race_additions_lose_nothing),
        IN_FOLDER(a_failing_database_fills_the_tray_and_loses_nothing),
        IN_FOLDER(a_batch_that_has_landed_is_recognised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
