/* The whole store, with a real key tree and log. */
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "keys/keyring.h"
#include "store/segment.h"
#include "store/stack.h"
#include "support/tier_server.h"
#include "support/tiers.h"

enum { BLOCK = 4096, CHAIN = 20, ROOMY = 4 << 20, PATIENT_MS = 60000 };
enum { RECORD = SEGMENT_RECORD_HEADER + BLOCK_OVERHEAD + BLOCK };
enum { MEMORY, DISK };

static struct {
    char *folder, blocks[PATH_MAX];
    db *db;
    audit_log *log;
    keyring *keys;
    store *store;
    pin *alice, *bob;
} the;

typedef struct {
    store_batch batch;
    store_item items[CHAIN];
    uint8_t data[CHAIN][BLOCK];
    store_tally tally;
} chain;

static pin *pin_of(const char *user, scope_level reuse) {
    pin *p;
    caller who = {{{SLICE("acme"), SLICE("chat"), slice_text(user)}}};
    assert_ok(keyring_pin(the.keys, &who, reuse, &p));
    return p;
}

static int setup(void **state) {
    assert_int_equal(test_folder_setup(state), 0);
    the.folder = *state;
    assert_ok(file_join(the.blocks, the.folder, "blocks"));
    assert_ok(db_open(the.folder, &the.db));
    assert_ok(audit_open(the.folder, &the.log));
    assert_ok(keyring_open(&(keyring_options){the.folder, the.db, {SCOPE_USER}}, &the.keys));
    the.alice = pin_of("alice", SCOPE_USER);
    the.bob = pin_of("bob", SCOPE_USER);
    return 0;
}

static int teardown(void **state) {
    store_free(TAKE(the.store));
    pin_release(the.alice);
    pin_release(the.bob);
    keyring_free(the.keys);
    audit_free(the.log);
    db_free(the.db);
    return test_folder_teardown(state);
}

static void restart(uint64_t memory, uint64_t disk) {
    store_free(TAKE(the.store));
    tier_settings tiers[] = {{TIER_MEMORY, NULL, memory}, {TIER_DISK, the.blocks, disk}};
    assert_ok(store_open(tiers, disk ? 2 : 1, &bench_label_key, the.log, &the.store));
}

static void chain_start(chain *c, pin *p, unsigned prompt) {
    *c = (chain){{p, c->items, CHAIN, clock_ms() + PATIENT_MS, &c->tally}};
    digest parent = bench_name(prompt);
    for (unsigned i = 0; i < CHAIN; i++) {
        assert_ok(pin_name(p, &parent, SLICE("tokens"), &c->items[i].name));
        c->items[i].data = SPAN_OF(c->data[i]);
        parent = c->items[i].name;
    }
}

static store_tally put(pin *p, unsigned prompt) {
    chain c;
    chain_start(&c, p, prompt);
    for (unsigned i = 0; i < CHAIN; i++)
        bench_fill(i, c.items[i].data);
    store_put(the.store, &c.batch);
    return c.tally;
}

/* What is not served must be left as zeros. */
static store_tally get_chain(chain *c) {
    store_get(the.store, &c->batch);
    for (unsigned i = 0; i < CHAIN; i++) {
        uint8_t expected[BLOCK] = {0};
        if (c->items[i].done)
            bench_fill(i, SPAN_OF(expected));
        assert_memory_equal(c->data[i], expected, BLOCK);
    }
    return c->tally;
}

static store_tally get(pin *p, unsigned prompt) {
    chain c;
    chain_start(&c, p, prompt);
    return get_chain(&c);
}

static size_t stored_prefix(pin *p, unsigned prompt) {
    chain c;
    chain_start(&c, p, prompt);
    store_lookup(the.store, &c.batch);
    size_t count = 0;
    while (count < CHAIN && c.items[count].size == BLOCK)
        count++;
    return count;
}

static json_int_t alerts(void) {
    SCOPED(buf) text = {0};
    audit_describe(the.log, &text);
    json_t *json = json_loads(buf_cstr(&text), 0, NULL);
    json_int_t total = json_integer_value(json_object_get(json, "alerts_total"));
    json_decref(json);
    return total;
}

static void assert_described(const char *text) {
    SCOPED(buf) described = {0};
    store_describe(the.store, &described);
    json_t *json = json_loads(buf_cstr(&described), 0, NULL);
    assert_true(json_is_array(json));
    json_decref(json);
    if (!strstr(buf_cstr(&described), text))
        fail_msg("%s lacks %s", buf_cstr(&described), text);
}

static void await_tier(size_t at, bool up) {
    for (uint64_t until = clock_ms() + PATIENT_MS; lane_is_up(&the.store->levels[at].lane) != up;
         usleep(5000))
        assert_true(clock_ms() < until);
}

static void the_owner_hits_across_a_restart_and_nobody_else(void **state) {
    (void)state;
    restart(ROOMY, ROOMY);
    assert_int_equal(put(the.alice, 1).written, CHAIN);
    assert_int_equal(put(the.alice, 1).written, 0);
    assert_int_equal(get(the.alice, 1).from_memory, CHAIN);
    assert_int_equal(stored_prefix(the.bob, 1), 0);
    restart(ROOMY, ROOMY);
    assert_int_equal(stored_prefix(the.alice, 1), CHAIN);
    assert_int_equal(get(the.alice, 1).from_disk, CHAIN);
    assert_int_equal(get(the.alice, 1).from_memory, CHAIN);
    assert_described("\"promotions\":20");
    assert_int_equal(alerts(), 0);

    chain stolen;
    chain_start(&stolen, the.alice, 1);
    stolen.batch.pin = the.bob;
    store_tally tally = get_chain(&stolen);
    assert_int_equal(tally.from_memory + tally.from_disk, 0);
}

static void the_disk_shows_no_content_and_no_owner(void **state) {
    (void)state;
    restart(ROOMY, ROOMY);
    put(the.alice, 1);
    char path[PATH_MAX];
    SCOPED(buf) file = {0};
    assert_ok(file_read(bench_segment(path, the.blocks, 1, "open"), ROOMY, &file));
    assert_int_equal(file.len, SEGMENT_HEADER + CHAIN * RECORD);
    uint8_t row[16];
    bench_fill(3, SPAN_OF(row));
    const void *secrets[] = {row, pin_org(the.alice), pin_generation(the.alice)};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        assert_null(memmem(file.ptr, file.len, secrets[i], 16));
    const uint8_t *label = file.ptr + SEGMENT_HEADER + SEGMENT_RECORD_HEADER;
    for (size_t at = 4; at < BLOCK_LABEL; at += 8)
        assert_memory_not_equal(label + at, label + RECORD + at, 8);
}

static void swapped_blocks_miss_alert_and_are_written_again(void **state) {
    (void)state;
    restart(ROOMY, ROOMY);
    put(the.alice, 1);
    restart(ROOMY, ROOMY);
    char path[PATH_MAX];
    SCOPED(descriptor) fd = open(bench_segment(path, the.blocks, 1, "seg"), O_RDWR);
    uint8_t blocks[2][BLOCK_OVERHEAD + BLOCK];
    const uint64_t first = SEGMENT_HEADER + SEGMENT_RECORD_HEADER;
    for (size_t i = 0; i < 2; i++)
        assert_ok(file_read_at(fd, SPAN_OF(blocks[i]), first + i * RECORD));
    for (size_t i = 0; i < 2; i++)
        assert_ok(file_write_at(fd, SLICE_OF(blocks[1 - i]), first + i * RECORD));
    store_tally tally = get(the.alice, 1);
    assert_int_equal(tally.damaged, 2);
    assert_int_equal(tally.from_disk, CHAIN - 2);
    assert_int_equal(alerts(), 2);
    assert_int_equal(put(the.alice, 1).written, 2);
    restart(ROOMY, ROOMY);
    assert_int_equal(get(the.alice, 1).from_disk, CHAIN);
}

static void many_alerts_are_summed(void **state) {
    (void)state;
    restart(0, ROOMY);
    put(the.alice, 1);
    char path[PATH_MAX];
    assert_int_equal(truncate(bench_segment(path, the.blocks, 1, "open"), 0), 0);
    assert_int_equal(get(the.alice, 1).damaged, CHAIN);
    store_free(TAKE(the.store));
    assert_in_range(alerts(), 9, CHAIN - 1);
}

static void asking_for_another_size_is_only_a_miss(void **state) {
    (void)state;
    restart(ROOMY, ROOMY);
    put(the.alice, 1);
    chain c;
    chain_start(&c, the.alice, 1);
    c.items[0].data.len--;
    assert_int_equal(get_chain(&c).from_memory, CHAIN - 1);
    assert_int_equal(get(the.alice, 1).from_memory, CHAIN);
    assert_int_equal(alerts(), 0);
}

static void dead_and_uncached_pins_read_and_write_nothing(void **state) {
    (void)state;
    restart(ROOMY, ROOMY);
    OWNED(pin) uncached = pin_of("alice", SCOPE_REQUEST);
    assert_int_equal(put(uncached, 1).written, 0);
    put(the.alice, 1);
    chain stored, fresh;
    chain_start(&stored, the.alice, 1);
    chain_start(&fresh, the.alice, 2);
    assert_ok(keyring_configure(the.keys, &(cache_settings){SCOPE_ORG}, NULL));
    store_lookup(the.store, &stored.batch);
    assert_int_equal(stored.items[0].size, 0);
    assert_int_equal(get_chain(&stored).from_memory, 0);
    store_put(the.store, &fresh.batch);
    assert_int_equal(fresh.tally.dropped, CHAIN);
    assert_int_equal(the.store->levels[DISK].lane.counters[LANE_WRITES], CHAIN);
}

static void memory_gives_up_tails_before_heads(void **state) {
    (void)state;
    restart(CHAIN * 3 / 2 * (BLOCK + 400), 0);
    put(the.alice, 1);
    put(the.alice, 2);
    assert_int_equal(stored_prefix(the.alice, 1), CHAIN / 2);
    restart(CHAIN / 2 * (BLOCK + 400), 0);
    put(the.alice, 1);
    assert_int_equal(stored_prefix(the.alice, 1), CHAIN / 2);
}

static void a_block_that_leaves_memory_returns_to_disk(void **state) {
    (void)state;
    restart(CHAIN * (BLOCK + 400), ROOMY);
    put(the.alice, 1);
    chain c;
    chain_start(&c, the.alice, 1);
    tier *disk = the.store->levels[DISK].lane.tier;
    assert_ok(disk->methods->remove(disk, (tier_batch){&(tier_item){c.items[4].name}, 1}));
    put(the.alice, 2);
    assert_described("\"demotions\":1,");
    assert_int_equal(get(the.alice, 1).from_disk, CHAIN);
}

static void no_tiers_and_a_dead_tier_are_misses_until_it_opens(void **state) {
    (void)state;
    assert_ok(store_open(NULL, 0, &bench_label_key, the.log, &the.store));
    assert_int_equal(put(the.alice, 1).written, 0);
    assert_int_equal(stored_prefix(the.alice, 1), 0);
    assert_described("[]");
    assert_ok(file_replace(the.blocks, SLICE("a file")));
    restart(ROOMY, ROOMY);
    assert_described("\"state\":\"down\"");
    assert_described("is not a folder");
    put(the.alice, 1);
    assert_int_equal(get(the.alice, 1).from_memory, CHAIN);

    assert_int_equal(unlink(the.blocks), 0);
    await_tier(DISK, true);
    put(the.alice, 2);
    restart(ROOMY, ROOMY);
    assert_int_equal(get(the.alice, 2).from_disk, CHAIN);
}

static void guesses_count_as_no_misses(void **state) {
    (void)state;
    restart(ROOMY, 0);
    chain c;
    chain_start(&c, the.alice, 1);
    c.batch.probing = true;
    store_lookup(the.store, &c.batch);
    assert_described("\"misses\":0,");
    assert_int_equal(stored_prefix(the.alice, 1), 0);
    assert_described("\"misses\":20,");
}

static void a_slow_remote_tier_is_given_up_and_a_dead_one_not_asked(void **state) {
    (void)state;
    static tier_server server;
    tier_server_start(&server, TIER_VALKEY);
    server.config.size = ROOMY;
    server.config.timeout_ms = 8000;
    assert_ok(store_open(&server.config, 1, &bench_label_key, the.log, &the.store));
    lane *l = &the.store->levels[0].lane;
    assert_int_equal(put(the.alice, 1).written, CHAIN);
    assert_int_equal(get(the.alice, 1).from_valkey, CHAIN);

    assert_int_equal(kill(server.pid, SIGSTOP), 0);
    chain c;
    chain_start(&c, the.alice, 1);
    c.batch.recompute_ms = 1;
    assert_int_equal(get_chain(&c).from_valkey, 0);
    assert_int_equal(l->counters[LANE_ABANDONED], CHAIN);

    tier_server_kill(&server);
    await_tier(0, false);
    assert_null(lane_start(l, LANE_FIND, (tier_batch){&(tier_item){bench_name(1)}, 1, UINT64_MAX}));
    tier_server_start(&server, TIER_VALKEY);
    await_tier(0, true);
    assert_int_equal(stored_prefix(the.alice, 1), 0);
    assert_int_equal(put(the.alice, 1).written, CHAIN);
    store_free(TAKE(the.store));
    tier_server_end(&server);
}

static const tier_methods *real_disk;
static latch disk_recovers;

static kvs_status stalled_get(tier *t, tier_batch batch) {
    latch_wait(&disk_recovers);
    return real_disk->get(t, batch);
}

static kvs_status stalled_put(tier *t, tier_batch batch) {
    latch_wait(&disk_recovers);
    return real_disk->put(t, batch);
}

static void a_stalled_tier_costs_a_miss_by_the_deadline(void **state) {
    (void)state;
    static chain hurried, saved;
    static tier_methods stalling;
    restart(ROOMY, ROOMY);
    put(the.alice, 1);
    restart(ROOMY, ROOMY);
    tier *disk = the.store->levels[DISK].lane.tier;
    real_disk = disk->methods;
    stalling = *real_disk;
    stalling.get = stalled_get;
    stalling.put = stalled_put;
    disk->methods = &stalling;
    disk_recovers = LATCH_INIT;

    chain_start(&hurried, the.alice, 1);
    hurried.batch.deadline_ms = clock_ms() + 50;
    assert_int_equal(get_chain(&hurried).from_disk, 0);
    chain_start(&saved, the.alice, 2);
    saved.batch.deadline_ms = clock_ms() + 1500;
    store_put(the.store, &saved.batch);
    assert_int_equal(saved.tally.written, CHAIN);
    assert_described("missing their deadlines");

    latch_open(&disk_recovers);
    restart(ROOMY, ROOMY);
    assert_int_equal(stored_prefix(the.alice, 2), CHAIN);
    static const uint8_t untouched[CHAIN][BLOCK];
    assert_memory_equal(hurried.data, untouched, sizeof untouched);
}

static void closing_leaves_a_stuck_tier_behind(void **state) {
    (void)state;
    static tier_methods stalling;
    restart(ROOMY, ROOMY);
    lane *disk = &the.store->levels[DISK].lane;
    real_disk = disk->tier->methods;
    stalling = *real_disk;
    stalling.put = stalled_put;
    disk->tier->methods = &stalling;
    disk_recovers = LATCH_INIT;
    chain c;
    chain_start(&c, the.alice, 1);
    c.batch.deadline_ms = clock_ms() + 2000;
    store_put(the.store, &c.batch);
    the.store->drain_ms = 0;
    store_free(TAKE(the.store));
    /* Still there, for the thread that has not come back. */
    assert_int_equal(disk->calls, 1);
}

enum { RACED_CHAINS = 40 };

static void *put_chains(void *saved) {
    for (unsigned n = 0; n < RACED_CHAINS; n++) {
        put(the.alice, n);
        *(atomic_uint *)saved = n + 1;
    }
    return NULL;
}

static void eviction_racing_with_reads_raises_no_alarm(void **state) {
    (void)state;
    restart(100 << 10, 400 << 10);
    atomic_uint saved = 0;
    pthread_t writer;
    assert_ok(thread_start(&writer, "writer", put_chains, &saved));
    uint32_t hits = 0;
    for (unsigned n = 0; n < RACED_CHAINS;) {
        n = saved;
        for (unsigned back = 1; back <= n && back <= 4; back++) {
            store_tally tally = get(the.alice, n - back);
            hits += tally.from_memory + tally.from_disk;
        }
    }
    pthread_join(writer, NULL);
    assert_true(hits > 0);
    assert_int_equal(alerts(), 0);
}

#define WITH_KEYS(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_KEYS(the_owner_hits_across_a_restart_and_nobody_else),
        WITH_KEYS(the_disk_shows_no_content_and_no_owner),
        WITH_KEYS(swapped_blocks_miss_alert_and_are_written_again),
        WITH_KEYS(many_alerts_are_summed),
        WITH_KEYS(asking_for_another_size_is_only_a_miss),
        WITH_KEYS(dead_and_uncached_pins_read_and_write_nothing),
        WITH_KEYS(memory_gives_up_tails_before_heads),
        WITH_KEYS(a_block_that_leaves_memory_returns_to_disk),
        WITH_KEYS(no_tiers_and_a_dead_tier_are_misses_until_it_opens),
        WITH_KEYS(a_stalled_tier_costs_a_miss_by_the_deadline),
        WITH_KEYS(eviction_racing_with_reads_raises_no_alarm),
        WITH_KEYS(guesses_count_as_no_misses),
        WITH_KEYS(a_slow_remote_tier_is_given_up_and_a_dead_one_not_asked),
        WITH_KEYS(closing_leaves_a_stuck_tier_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
