/* The one suite that every tier must pass. */
#include "support/tier_server.h"
#include "support/tiers.h"

enum { SIZE = 256 << 10, BLOCK = 4000, FITS = SIZE / (BLOCK + 300) };

static tier_kind kind;
static tier_server server;

static void reopen_tier(bench *b, const char *folder, uint64_t size, uint64_t ceiling) {
    tier_settings config = tier_is_remote(kind) ? server.config : (tier_settings){kind, folder};
    config.size = size;
    config.org_ceiling = ceiling;
    assert_ok(bench_open_with(b, &config));
}

static void open_tier(bench *b, const char *folder, uint64_t ceiling) {
    tier_server_fresh(&server);
    reopen_tier(b, folder, SIZE, ceiling);
}

static uint64_t stored_bytes(const char *folder) {
    return tier_is_remote(kind) ? tier_server_bytes(&server) : bench_folder_bytes(folder);
}

static void holds_replaces_and_removes(void **state) {
    bench b;
    open_tier(&b, *state, 0);
    bench_put(&b, 1, 0, 3, BLOCK);
    uint64_t used = bench_used(&b);
    bench_put(&b, 1, 0, 3, BLOCK);
    assert_int_equal(bench_used(&b), used);
    bench_put(&b, 1, 1, 1, 10);

    tier_item items[] = {{bench_name(0)}, {bench_name(1)}, {bench_name(7)}};
    assert_ok(b.tier->methods->find(b.tier, (tier_batch){items, 3, UINT64_MAX}));
    assert_int_equal(items[0].size, BLOCK + BLOCK_OVERHEAD);
    assert_int_equal(items[1].size, 10 + BLOCK_OVERHEAD);
    assert_int_equal(items[2].size, 0);
    assert_int_equal(bench_count_good(&b, 0, 3), 3);

    assert_ok(b.tier->methods->remove(b.tier, (tier_batch){items, 3, UINT64_MAX}));
    assert_int_equal(bench_get(&b, 0), BLOCK_ABSENT);
    assert_int_equal(bench_get(&b, 2), BLOCK_GOOD);
    bench_put(&b, 1, 0, 1, BLOCK);
    assert_int_equal(bench_get(&b, 0), BLOCK_GOOD);
    bench_close(&b);
}

static void a_block_larger_than_the_tier_evicts_nothing(void **state) {
    bench b;
    open_tier(&b, *state, 0);
    bench_put(&b, 1, 0, 5, BLOCK);
    bench_put(&b, 1, 5, 1, SIZE);
    assert_int_equal(bench_count_good(&b, 0, 6), 5);
    bench_put(&b, 1, 6, 1, SIZE - 1000);
    assert_int_equal(bench_get(&b, 6), BLOCK_GOOD);
    bench_close(&b);
}

static void eviction_keeps_hot_and_recent_blocks(void **state) {
    bench b;
    open_tier(&b, *state, 0);
    for (unsigned n = 0; n < 4 * FITS; n++) {
        bench_put(&b, 1, n, 1, BLOCK);
        bench_reuse(&b, 2);
    }
    assert_int_equal(bench_get(&b, 2), BLOCK_GOOD);
    assert_int_equal(bench_count_good(&b, 0, FITS), 1);
    assert_int_equal(bench_count_good(&b, 4 * FITS - FITS / 2, FITS / 2), FITS / 2);
    assert_int_equal(b.evictions, 4 * FITS - bench_count_good(&b, 0, 4 * FITS));
    bench_close(&b);
}

static void new_blocks_outlast_old_ones_that_were_all_reused(void **state) {
    enum { BATCH = FITS / 6 };
    bench b;
    open_tier(&b, *state, 0);
    for (unsigned first = 0; first < 3 * FITS; first += BATCH) {
        bench_put(&b, 1, first, BATCH, BLOCK);
        assert_int_equal(bench_count_good(&b, first, BATCH), BATCH);
        for (unsigned n = first; n < first + BATCH; n++)
            bench_reuse(&b, n);
    }
    bench_close(&b);
}

static void a_flood_leaves_another_org_its_share(void **state) {
    enum { SHARE = FITS * 3 / 8 };
    bench b;
    open_tier(&b, *state, 0);
    bench_put(&b, 1, 0, FITS, BLOCK);
    bench_put(&b, 2, 1000, 4 * FITS, BLOCK);
    bench_put(&b, 2, 2000, 1, SIZE - 1000);
    assert_in_range(bench_count_good(&b, 0, FITS), SHARE, FITS / 2);
    bench_put(&b, 3, 3000, FITS / 5, BLOCK);
    assert_int_equal(bench_count_good(&b, 3000, FITS / 5), FITS / 5);
    bench_close(&b);
}

static void random_traffic_stays_within_the_size(void **state) {
    bench b;
    open_tier(&b, *state, 0);
    uint64_t seed = 3;
    for (int step = 0; step < (kind == TIER_S3 ? 200 : 1000); step++) {
        unsigned n = test_random(&seed) % 200, other = test_random(&seed) % 200;
        bench_put(&b, 1 + n % 5, n, 1, 1 + test_random(&seed) % (step % 50 ? 5000 : 60000));
        bench_reuse(&b, other);
        assert_int_not_equal(bench_get(&b, other), BLOCK_DAMAGED);
        assert_true(bench_used(&b) <= SIZE);
        if (kind != TIER_S3 || step % 20 == 0)
            assert_true(stored_bytes(*state) <= bench_used(&b));
    }
    assert_true(bench_count_good(&b, 0, 200) > 25);
    assert_int_equal(b.alerts, 0);
    bench_close(&b);
}

static void an_org_at_its_ceiling_evicts_only_itself(void **state) {
    bench b;
    open_tier(&b, *state, SIZE / 2);
    /* Among eight orgs this is more than is reserved, so only the ceiling protects it. */
    bench_put(&b, 1, 0, FITS / 4, BLOCK);
    for (uint8_t org = 3; org < 9; org++)
        bench_put(&b, org, 100 + org, 1, 1);
    bench_put(&b, 2, 1000, 2 * FITS, BLOCK);
    bench_put(&b, 2, 2000, 1, SIZE / 2);
    assert_int_equal(bench_get(&b, 2000), BLOCK_ABSENT);
    assert_int_equal(bench_count_good(&b, 0, FITS / 4), FITS / 4);
    assert_in_range(bench_count_good(&b, 1000, 2 * FITS), FITS / 2 - 1, SIZE / 2 / BLOCK);
    assert_int_equal(bench_get(&b, 1000 + 2 * FITS - 1), BLOCK_GOOD);
    bench_close(&b);
}

static void the_size_and_the_shares_survive_a_restart(void **state) {
    if (kind == TIER_MEMORY)
        return;
    bench b;
    open_tier(&b, *state, 0);
    bench_put(&b, 1, 0, FITS / 6, BLOCK);
    bench_put(&b, 2, 1000, FITS * 2 / 3, BLOCK);
    uint64_t used = bench_used(&b);
    bench_close(&b);
    reopen_tier(&b, *state, SIZE, 0);
    assert_int_equal(bench_used(&b), used);
    bench_put(&b, 2, 2000, FITS, BLOCK);
    assert_true(stored_bytes(*state) <= SIZE);
    bench_close(&b);
    reopen_tier(&b, *state, SIZE / 2, 0);
    assert_in_range(stored_bytes(*state), SIZE / 4, SIZE / 2);
    assert_int_equal(bench_count_good(&b, 0, FITS / 6), FITS / 6);
    bench_close(&b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(holds_replaces_and_removes),
        IN_FOLDER(a_block_larger_than_the_tier_evicts_nothing),
        IN_FOLDER(eviction_keeps_hot_and_recent_blocks),
        IN_FOLDER(new_blocks_outlast_old_ones_that_were_all_reused),
        IN_FOLDER(a_flood_leaves_another_org_its_share),
        IN_FOLDER(random_traffic_stays_within_the_size),
        IN_FOLDER(an_org_at_its_ceiling_evicts_only_itself),
        IN_FOLDER(the_size_and_the_shares_survive_a_restart),
    };
    int failed = 0;
    for (kind = 0; kind < TIER_KINDS; kind++) {
        if (tier_is_remote(kind))
            tier_server_start(&server, kind);
        failed += cmocka_run_group_tests_name(tier_kind_names[kind], tests, NULL, NULL);
        tier_server_end(&server);
    }
    return failed;
}
