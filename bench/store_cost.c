/* CPU nanoseconds for one salt or one small block, for bench/store_costs.py. Each line of output is
 * "NAME NANOSECONDS". */
#include <openssl/hmac.h>
#include <stdio.h>
#include <time.h>

#include "store/block.h"
#include "store_rig.h"

enum { SALTS = 100000, BLOCK = 256, CHAIN = 50, TIMED_CHAINS = 100, ORGS = 10 };
/* Roughly what either tier adds to a block. */
enum { BLOCK_COST = BLOCK + BLOCK_OVERHEAD + 192 };

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static kvs_status pin_org_number(store_rig *rig, int number, pin **out) {
    char org[16];
    (void)snprintf(org, sizeof org, "org-%d", number);
    caller who = {{{slice_text(org), SLICE("app"), SLICE("user")}}};
    TRY(keyring_pin(rig->keys, &who, SCOPE_ORG, out));
    return pin_wait_durable(*out, store_rig_deadline());
}

/* The peer hashes as many bytes, and is spared the encoding. */
static kvs_status time_salts(const char *folder) {
    SCOPED(store_rig) rig = {0};
    TRY(store_rig_open(&rig, folder, SCOPE_USER, NULL));
    OWNED(pin) p = NULL;
    TRY(pin_org_number(&rig, 0, &p));
    static const uint8_t key[32], fields[] = "....salt....Qwen2.5-7B-Instruct........v1";
    double ours = 0, theirs = 0;
    for (int turn = 0; turn < 10; turn++) {
        char salt[PIN_SALT_LENGTH + 1];
        double began = cpu_ns();
        for (int i = 0; i < SALTS / 10; i++)
            TRY(pin_salt(p, SLICE("Qwen2.5-7B-Instruct"), (slice){0}, SLICE("v1"), salt));
        double between = cpu_ns();
        for (int i = 0; i < SALTS / 10; i++)
            if (!HMAC(EVP_sha256(), key, sizeof key, fields, sizeof fields - 1, (uint8_t *)salt,
                      NULL))
                return FAIL_NO_MEMORY();
        ours += between - began;
        theirs += cpu_ns() - between;
    }
    printf("salt %f\nhmac %f\n", ours / SALTS, theirs / SALTS);
    return KVS_OK;
}

static kvs_status move_chain(store *s, pin *const *pins, uint64_t chain, bool puts) {
    static uint8_t bytes[CHAIN][BLOCK];
    store_item items[CHAIN];
    store_batch batch = {pins[chain % ORGS], items, CHAIN, store_rig_deadline()};
    digest parent = {0};
    for (size_t i = 0; i < CHAIN; parent = items[i++].name) {
        items[i] = (store_item){.data = SPAN_OF(bytes[i])};
        TRY(pin_name(batch.pin, &parent, SLICE_OF(chain), &items[i].name));
    }
    store_lookup(s, &batch);
    (puts ? store_put : store_get)(s, &batch);
    for (size_t i = 0; i < CHAIN; i++)
        if (!items[i].done)
            return FAIL(KVS_NOT_FOUND, "a block was not %s", puts ? "stored" : "returned");
    return KVS_OK;
}

/* The tier is full throughout, so each put evicts. Gets are spread over its newer half. */
static kvs_status time_chains(store *s, pin *const *pins, uint64_t held) {
    uint64_t next = 0;
    while (next < held + held / 8)
        TRY(move_chain(s, pins, next++, true));
    double began = cpu_ns();
    for (size_t i = 0; i < TIMED_CHAINS; i++)
        TRY(move_chain(s, pins, next++, true));
    double between = cpu_ns();
    for (size_t i = 0; i < TIMED_CHAINS; i++)
        TRY(move_chain(s, pins, next - 1 - i * (held / 2) / TIMED_CHAINS, false));
    double blocks = TIMED_CHAINS * CHAIN;
    printf("put %f\nget %f\n", (between - began) / blocks, (cpu_ns() - between) / blocks);
    return KVS_OK;
}

static kvs_status time_blocks(const char *folder, tier_kind type, uint64_t blocks) {
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/blocks", folder);
    SCOPED(store_rig) rig = {0};
    tier_settings tier = {type, type == TIER_DISK ? path : NULL, blocks * BLOCK_COST};
    TRY(store_rig_open(&rig, folder, SCOPE_USER, &tier));
    pin *pins[ORGS] = {0};
    kvs_status status = KVS_OK;
    for (int i = 0; i < ORGS && status == KVS_OK; i++)
        status = pin_org_number(&rig, i, &pins[i]);
    if (status == KVS_OK)
        status = time_chains(rig.store, pins, blocks / CHAIN);
    for (int i = 0; i < ORGS; i++)
        pin_release(pins[i]);
    return status;
}

int main(int count, char **words) {
    if (count == 3 && strcmp(words[2], "salt") == 0)
        return store_rig_exit(time_salts(words[1]));
    uint64_t blocks;
    if (count == 4 && slice_to_u64(slice_text(words[3]), &blocks))
        for (tier_kind type = TIER_MEMORY; type <= TIER_DISK; type++)
            if (strcmp(words[2], tier_kind_names[type]) == 0)
                return store_rig_exit(time_blocks(words[1], type, blocks));
    (void)fputs("usage: store_cost STATE_FOLDER salt | memory BLOCKS | disk BLOCKS\n", stderr);
    return 2;
}
