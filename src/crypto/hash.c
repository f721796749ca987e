/* OpenSSL's plain SHA-256 context is used in place of EVP because it can be copied by assignment:
 * a pre-keyed HMAC then needs no allocation, and its key can live in the secret slab. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "crypto/hash.h"

#include <endian.h>
#include <openssl/crypto.h>

void hash_start(hasher *h) {
    SHA256_Init(&h->state);
}

void hash_add(hasher *h, slice bytes) {
    SHA256_Update(&h->state, bytes.ptr, bytes.len);
}

void hash_add_field(hasher *h, slice bytes) {
    uint32_t length = htole32((uint32_t)bytes.len);
    hash_add(h, SLICE_OF(length));
    hash_add(h, bytes);
}

digest hash_finish(hasher *h) {
    digest out;
    SHA256_Final(out.bytes, &h->state);
    return out;
}

digest hash_of(slice bytes) {
    hasher h;
    hash_start(&h);
    hash_add(&h, bytes);
    return hash_finish(&h);
}

/* RFC 2104, section 2. */
static void absorb_key(hasher *h, slice secret, uint8_t pad) {
    uint8_t block[SHA256_CBLOCK];
    memset(block, 0, sizeof block);
    if (secret.len)
        memcpy(block, secret.ptr, secret.len);
    for (size_t i = 0; i < sizeof block; i++)
        block[i] ^= pad;
    hash_start(h);
    hash_add(h, SLICE_OF(block));
    explicit_bzero(block, sizeof block);
}

void mac_key_init(mac_key *key, slice secret) {
    digest shortened;
    if (secret.len > SHA256_CBLOCK) {
        shortened = hash_of(secret);
        secret = SLICE_OF(shortened);
    }
    absorb_key(&key->inner, secret, 0x36);
    absorb_key(&key->outer, secret, 0x5c);
    explicit_bzero(&shortened, sizeof shortened);
}

void mac_start(const mac_key *key, hasher *h) {
    *h = key->inner;
}

digest mac_finish(const mac_key *key, hasher *h) {
    digest inner = hash_finish(h);
    *h = key->outer;
    hash_add(h, SLICE_OF(inner));
    digest out = hash_finish(h);
    explicit_bzero(h, sizeof *h);
    return out;
}

digest mac_of(const mac_key *key, slice bytes) {
    hasher h;
    mac_start(key, &h);
    hash_add(&h, bytes);
    return mac_finish(key, &h);
}

void hash_derive(slice salt, slice secret, const char *label, secret_key *out) {
    struct {
        mac_key key;
        digest value;
    } work;
    mac_key_init(&work.key, salt);
    work.value = mac_of(&work.key, secret);
    mac_key_init(&work.key, SLICE_OF(work.value));
    hasher h;
    mac_start(&work.key, &h);
    hash_add(&h, slice_text(label));
    hash_add(&h, SLICE("\x01"));
    work.value = mac_finish(&work.key, &h);
    memcpy(out->bytes, work.value.bytes, sizeof out->bytes);
    explicit_bzero(&work, sizeof work);
}

bool digest_equal(const digest *a, const digest *b) {
    return CRYPTO_memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

uint64_t digest_u64(const digest *d) {
    uint64_t value;
    memcpy(&value, d->bytes, sizeof value);
    return value;
}
