/* The store on its memory and disk tiers, with every allocation and I/O call failing in turn. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "keys/keyring.h"
#include "store/store.h"
#include "support/tiers.h"
#include "trials.h"

enum { BLOCK = 2048, CHAIN = 3, PATIENT_MS = 60000 };
enum { ROOMY = 1 << 20, TIGHT = 8 * BLOCK };
enum { CLOSED, UNCLOSED, NEW, CHAINS }; /* the first two are in the origin */

static struct {
    void *folder;
    db *db;
    audit_log *log;
    keyring *keys;
    pin *pin;
    uint64_t size;
} the;

typedef struct {
    store_batch batch;
    store_item items[CHAIN];
    uint8_t data[CHAIN][BLOCK];
} chain;

static void chain_start(chain *c, unsigned prompt) {
    *c = (chain){{the.pin, c->items, CHAIN, clock_ms() + PATIENT_MS}};
    for (unsigned i = 0; i < CHAIN; i++)
        c->items[i] = (store_item){bench_name(prompt * CHAIN + i), SPAN_OF(c->data[i])};
}

static void put(store *s, unsigned prompt) {
    chain c;
    chain_start(&c, prompt);
    for (unsigned i = 0; i < CHAIN; i++)
        bench_fill(prompt * CHAIN + i, c.items[i].data);
    store_put(s, &c.batch);
}

/* Whether all were served. One that is must be right, and the others must be left as zeros. */
static bool get(store *s, unsigned prompt) {
    chain c;
    chain_start(&c, prompt);
    store_lookup(s, &c.batch);
    store_get(s, &c.batch);
    bool all = true;
    for (unsigned i = 0; i < CHAIN; i++) {
        uint8_t expected[BLOCK] = {0};
        if (c.items[i].done)
            bench_fill(prompt * CHAIN + i, SPAN_OF(expected));
        assert_memory_equal(c.data[i], expected, BLOCK);
        all &= c.items[i].done;
    }
    return all;
}

static kvs_status open_in(const char *folder, store **out) {
    tier_settings tiers[] = {{TIER_MEMORY, NULL, TIGHT}, {TIER_DISK, folder, the.size}};
    return store_open(tiers, COUNT_OF(tiers), &bench_label_key, the.log, out);
}

static bool disk_says(store *s, const char *text) {
    SCOPED(buf) status = {0};
    store_describe(s, &status);
    return strstr(strstr(buf_cstr(&status), "\"disk\""), text);
}

/* The same from the disk tier alone, which needs no threads. */
static bool holds(bench *disk, unsigned prompt) {
    bool all = true;
    for (unsigned n = prompt * CHAIN; n < (prompt + 1) * CHAIN; n++) {
        tier_item item = {bench_name(n)};
        assert_ok(disk->tier->methods->get(disk->tier, (tier_batch){&item, 1, UINT64_MAX}));
        assert_false(item.damaged);
        OWNED(blob) sealed = item.value;
        all &= sealed != NULL;
        if (!sealed)
            continue;
        secret_key key;
        uint8_t found[BLOCK], expected[BLOCK];
        assert_ok(pin_block_key(the.pin, &item.name, &key));
        assert_ok(block_open(&key, &item.name, blob_slice(sealed), SPAN_OF(found)));
        bench_fill(n, SPAN_OF(expected));
        assert_memory_equal(found, expected, BLOCK);
    }
    return all;
}

/* Or its thread would take the fault. On a busy machine it may have taken the last one all the
 * same, with a record from the store's closing, and then needs a moment to recover. */
static void let_the_log_rest(void) {
    for (uint64_t until = clock_ms() + PATIENT_MS; audit_sync(the.log) != KVS_OK; usleep(10000))
        assert_true(clock_ms() < until);
}

static bool use_store(const char *folder, const fault *f) {
    let_the_log_rest();
    OWNED(store) s = NULL;
    outcome result;
    faults_arm(f);
    outcome_save(&result, open_in(folder, &s));
    if (s) {
        bool served = get(s, CLOSED) && get(s, UNCLOSED);
        put(s, NEW);
        if (f->kind == FAULT_IO && !served)
            assert_false(disk_says(s, "\"errors\":0"));
        store_free(TAKE(s));
    }
    bool struck = faults_disarm();
    trials_assert_clean(&result, struck);

    bench disk = {0};
    assert_ok(bench_open(&disk, disk_open, folder, the.size));
    for (unsigned prompt = 0; prompt < CHAINS; prompt++)
        assert_true(holds(&disk, prompt) || (prompt == NEW ? struck : the.size == TIGHT));
    assert_int_equal(disk.alerts, 0);
    bench_close(&disk);
    assert_true(bench_folder_bytes(folder) <= the.size);
    SCOPED(buf) log = {0};
    audit_describe(the.log, &log);
    assert_non_null(strstr(buf_cstr(&log), "\"alerts_total\":0"));
    return struck;
}

/* The last segment lacks its footer, as after a crash. */
static void make_origin(const char *folder, uint64_t size) {
    the.size = size;
    for (unsigned prompt = CLOSED; prompt <= UNCLOSED; prompt++) {
        OWNED(store) s = NULL;
        assert_ok(open_in(folder, &s));
        put(s, prompt);
    }
    char closed[PATH_MAX], unclosed[PATH_MAX];
    unsigned last = 2 * CHAIN;
    while (rename(bench_segment(closed, folder, last, "seg"),
                  bench_segment(unclosed, folder, last, "open")) != 0)
        assert_true(--last);
}

static void a_store_with_room_keeps_every_block(void **state) {
    make_origin(*state, ROOMY);
    trials_run_usual(*state, use_store);
    trials_run(*state, use_store, FAULT_OPENSSL_MEMORY, false);
}

static void a_store_that_evicts_stays_sound_and_within_its_size(void **state) {
    make_origin(*state, TIGHT);
    trials_run(*state, use_store, FAULT_MEMORY, false);
    trials_run(*state, use_store, FAULT_IO, false);
}

static int open_node(void **state) {
    (void)state;
    assert_int_equal(test_folder_setup(&the.folder), 0);
    assert_ok(db_open(the.folder, &the.db));
    assert_ok(audit_open(the.folder, &the.log));
    assert_ok(keyring_open(&(keyring_options){the.folder, the.db, {SCOPE_USER}}, &the.keys));
    caller who = {{{SLICE("acme"), SLICE("chat"), SLICE("alice")}}};
    assert_ok(keyring_pin(the.keys, &who, SCOPE_USER, &the.pin));
    return 0;
}

static int close_node(void **state) {
    (void)state;
    pin_release(the.pin);
    keyring_free(the.keys);
    audit_free(the.log);
    db_free(the.db);
    return test_folder_teardown(&the.folder);
}

int main(void) {
    faults_install();
    const struct CMUnitTest tests[] = {
        TRIALS(a_store_with_room_keeps_every_block),
        TRIALS(a_store_that_evicts_stays_sound_and_within_its_size),
    };
    return cmocka_run_group_tests(tests, open_node, close_node);
}
