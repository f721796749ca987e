/* Limits across three nodes, on a clock that the test moves. */
#include "base/calendar.h"
#include "base/cursor.h"
#include "identity/tidings.h"
#include "support/keys_rig.h"

enum { NODES = 3, TODAY = 20483, TURN_MS = 100, COST = 10, ALL = TIDINGS_RATES | TIDINGS_SPENT };

typedef struct {
    accounts *accounts;
    buf inbox, running[NODES]; /* what it has yet to read, and what it counts as running */
} member;

typedef struct {
    db *db;
    policy_snapshot *policy;
    limits_time now;
    member nodes[NODES];
} rig;

static void rig_open(rig *r, const char *folder, const char *yaml) {
    SCOPED(held_settings) s = NULL;
    assert_ok(settings_parse("kvseal.yaml", folder, slice_text(yaml), &s));
    assert_ok(db_open(folder, &r->db));
    assert_ok(policy_load(r->db, s, &r->policy));
    r->now = (limits_time){1, TODAY * CALENDAR_DAY_MS};
    for (member *m = r->nodes; m < r->nodes + NODES; m++) {
        assert_ok(accounts_open(r->db, r->policy, TODAY, ACCOUNTS_MAX, &m->accounts));
        accounts_set_nodes(m->accounts, NODES);
    }
}

static void rig_cleanup(rig *r) {
    for (member *m = r->nodes; m < r->nodes + NODES; m++) {
        accounts_free(m->accounts);
        buf_cleanup(&m->inbox);
        for (size_t i = 0; i < NODES; i++)
            buf_cleanup(&m->running[i]);
    }
    policy_release(r->policy);
    db_free(r->db);
}

static void exchange(rig *r, size_t node) {
    member *m = &r->nodes[node];
    SCOPED(buf) told = {0};
    bool changed;
    assert_ok(tidings_write(m->accounts, r->now, true, &told, &changed));
    for (size_t other = 0; other < NODES; other++) {
        if (other != node && changed) {
            buf_u8(&r->nodes[other].inbox, (uint8_t)node);
            buf_field(&r->nodes[other].inbox, buf_slice(&told));
        }
    }
    for (cursor c = {buf_slice(&m->inbox)}; c.rest.len;) {
        buf *before = &m->running[cursor_u8(&c)];
        slice body = cursor_field(&c);
        assert_ok(tidings_take(m->accounts, r->policy, body, ALL | TIDINGS_RUNNING, r->now));
        if (before->len)
            assert_ok(
                tidings_take(m->accounts, r->policy, buf_slice(before), TIDINGS_ENDED, r->now));
        buf_clear(before);
        buf_add(before, body);
    }
    buf_clear(&m->inbox);
    tidings_told(m->accounts);
}

static bool admit(rig *r, size_t node, limits_pass *pass) {
    scope_path path = keys_rig_path("acme/app");
    policy_pair rules = policy_find(r->policy, path.names[0], path.names[1]);
    limits_breach breach;
    *pass = (limits_pass){0};
    return limits_enter(r->nodes[node].accounts, &path, rules, r->now, pass, &breach) == KVS_OK &&
           limits_reserve(pass, rules, UINT64_C(2) * COST, r->now, &breach) == KVS_OK;
}

/* The `busy` nodes each take all they can in every turn, or `most`. Both masks have a bit a node.
 */
static uint64_t load(rig *r, size_t seconds, unsigned busy, unsigned cut_off, uint64_t most) {
    uint64_t admitted = 0;
    for (size_t turn = 0; turn < seconds * 1000 / TURN_MS; turn++) {
        limits_pass pass;
        for (size_t node = 0; node < NODES; node++)
            for (uint64_t n = 0; busy >> node & 1 && n < most && admit(r, node, &pass); n++) {
                limits_leave(&pass, COST, r->now);
                admitted++;
            }
        r->now.steady_ns += TURN_MS * UINT64_C(1000000);
        r->now.wall_ms += TURN_MS;
        for (size_t node = 0; node < NODES; node++) {
            if (cut_off >> node & 1)
                tidings_unheard(r->nodes[node].accounts, r->now);
            else
                exchange(r, node);
        }
    }
    return admitted;
}

#define FLOOD UINT64_MAX

/* Each of these limits is worth 600 requests. */
static const char *const rates[] = {"policy: {requests_per_minute: 600}",
                                    "policy: {tokens_per_minute: 6000}"};
static const char *const budgets[] = {"policy: {tokens_per_day: 6000}",
                                      "policy: {tokens_per_month: 6000}"};

static void rates_hold_under_any_spread_of_load(void **state) {
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        for (unsigned busy = 1; busy < 1U << NODES; busy++) {
            SCOPED(rig) r = {0};
            rig_open(&r, *state, rates[i]);
            uint64_t burst = load(&r, 2, busy, 0, FLOOD);
            assert_in_range(burst, 600, 1000 + NODES);
            /* The excess is paid back. */
            assert_in_range(burst + load(&r, 118, busy, 0, FLOOD), 1790, 1800 + 2 * NODES);
        }
    }
}

static void budgets_hold_under_any_spread_of_load(void **state) {
    for (size_t i = 0; i < COUNT_OF(budgets); i++) {
        for (unsigned busy = 1; busy < 1U << NODES; busy++) {
            for (int flood = 0; flood < 2; flood++) {
                SCOPED(rig) r = {0};
                rig_open(&r, *state, budgets[i]);
                assert_in_range(load(&r, 40, busy, 0, flood ? FLOOD : 2), 600,
                                flood ? 1000 + NODES : 600 + 2 * 2 * (NODES - 1));
                assert_int_equal(load(&r, 1, 7, 0, FLOOD), 0);
            }
        }
    }
}

static void a_node_that_is_cut_off_takes_its_share(void **state) {
    SCOPED(rig) r = {0};
    rig_open(&r, *state, rates[0]);
    assert_in_range(load(&r, 120, 7, 7, FLOOD), 1790, 1800 + NODES);
    /* Nobody is charged for it afterwards. */
    assert_in_range(load(&r, 10, 7, 0, FLOOD), 90, 100 + 2 * NODES);

    SCOPED(rig) b = {0};
    rig_open(&b, *state, budgets[0]);
    assert_int_equal(load(&b, 10, 2, 0, 3), 300);
    assert_int_equal(load(&b, 1, 0, 0, 0) + load(&b, 10, 1, 1, FLOOD), 100);
}

static void places_are_shared_and_given_back(void **state) {
    SCOPED(rig) r = {0};
    rig_open(&r, *state, "policy: {concurrency: 9}");
    limits_pass passes[10], spare;
    size_t held = 0;
    while (admit(&r, 0, &passes[held]))
        held++;
    assert_int_equal(held, 3);
    for (size_t turn = 0; turn < 6; turn++)
        for (exchange(&r, 0); held < COUNT_OF(passes) && admit(&r, 0, &passes[held]);)
            held++;
    assert_int_equal(held, 9);
    exchange(&r, 1);
    assert_false(admit(&r, 1, &spare));
    limits_leave(&passes[0], COST, r.now);
    exchange(&r, 0);
    exchange(&r, 1);
    assert_true(admit(&r, 1, &passes[0]));
    assert_false(admit(&r, 1, &spare));
}

static void only_whole_tidings_of_this_period_count(void **state) {
    SCOPED(rig) r = {0};
    rig_open(&r, *state, budgets[0]);
    limits_pass pass;
    assert_true(admit(&r, 0, &pass));
    limits_leave(&pass, 6000, r.now);
    SCOPED(buf) told = {0};
    bool changed;
    assert_ok(tidings_write(r.nodes[0].accounts, r.now, true, &told, &changed));
    static const char golden[] = "\1\3\x50\0\0\4\0\0\0acme\0\0\0\0"
                                 "\1\0\0\0\0\0\0\0\x70\x17\0\0\0\0\0\0\x70\x17\0\0\0\0\0\0"
                                 "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
    assert_true(slice_equal(buf_slice(&told), slice_make(golden, sizeof golden - 1)));

    accounts *other = r.nodes[1].accounts;
    for (size_t length = 0; length < told.len; length++)
        if (length != TIDINGS_HEAD)
            assert_fails(tidings_take(other, r.policy, slice_make(told.ptr, length), ALL, r.now),
                         KVS_INVALID, "damaged");
    assert_fails(tidings_take(other, r.policy, SLICE("\2"), ALL, r.now), KVS_NEWER, "newer");
    r.now.wall_ms += CALENDAR_DAY_MS;
    assert_ok(tidings_take(other, r.policy, buf_slice(&told), ALL, r.now));
    assert_true(admit(&r, 1, &pass));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(rates_hold_under_any_spread_of_load),
        IN_FOLDER(budgets_hold_under_any_spread_of_load),
        IN_FOLDER(a_node_that_is_cut_off_takes_its_share),
        IN_FOLDER(places_are_shared_and_given_back),
        IN_FOLDER(only_whole_tidings_of_this_period_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
