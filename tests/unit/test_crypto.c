/* Hashes and sealing against published vectors, randomness, and the slab of secrets. */
#include <openssl/hmac.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/encode.h"
#include "crypto/random.h"
#include "crypto/secret.h"
#include "crypto/xaes.h"
#include "support/test.h"

#define PLAIN SLICE("XAES-256-GCM")
enum { PLAIN_SIZE = 12, SEALED_SIZE = PLAIN_SIZE + XAES_OVERHEAD };

static void assert_hex(slice bytes, const char *expected) {
    SCOPED(buf) hex = {0};
    encode_hex(&hex, bytes);
    assert_slice(buf_slice(&hex), expected);
}

static void assert_digest(digest d, const char *expected) {
    assert_hex(SLICE_OF(d), expected);
}

static slice repeated(uint8_t *room, uint8_t byte, size_t count) {
    return slice_make(memset(room, byte, count), count);
}

static digest hmac(slice secret, slice message) {
    mac_key key;
    mac_key_init(&key, secret);
    return mac_of(&key, message);
}

static void sha256_matches_fips_180(void **state) {
    (void)state;
    assert_digest(hash_of((slice){0}),
                  "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    assert_digest(hash_of(SLICE("abc")),
                  "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

static void fields_carry_their_lengths(void **state) {
    (void)state;
    hasher h;
    hash_start(&h);
    hash_add_field(&h, SLICE("xy"));
    hash_add_field(&h, (slice){0});
    digest fields = hash_finish(&h), expected = hash_of(SLICE("\2\0\0\0xy\0\0\0\0"));
    assert_true(digest_equal(&fields, &expected));
    expected.bytes[31] ^= 1;
    assert_false(digest_equal(&fields, &expected));
}

/* Cases 1, 2 and 6. */
static void hmac_matches_rfc_4231(void **state) {
    (void)state;
    uint8_t room[131];
    assert_digest(hmac(repeated(room, 0x0b, 20), SLICE("Hi There")),
                  "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7");
    assert_digest(hmac(SLICE("Jefe"), SLICE("what do ya want for nothing?")),
                  "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    assert_digest(hmac(repeated(room, 0xaa, 131),
                       SLICE("Test Using Larger Than Block-Size Key - Hash Key First")),
                  "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
}

static void hmac_matches_openssl_for_every_key_length(void **state) {
    (void)state;
    uint8_t room[130];
    for (size_t length = 0; length <= sizeof room; length++) {
        slice secret = repeated(room, (uint8_t)length, length);
        digest ours = hmac(secret, PLAIN), theirs;
        HMAC(EVP_sha256(), room, (int)length, PLAIN.ptr, PLAIN.len, theirs.bytes, NULL);
        assert_memory_equal(&ours, &theirs, sizeof ours);
    }
}

/* Cases 1 and 3. */
static void hkdf_matches_rfc_5869(void **state) {
    (void)state;
    uint8_t room[22];
    secret_key key;
    hash_derive(SLICE("\0\1\2\3\4\5\6\7\10\11\12\13\14"), repeated(room, 0x0b, 22),
                "\xf0\xf1\xf2\xf3\xf4\xf5\xf6\xf7\xf8\xf9", &key);
    assert_hex(SLICE_OF(key), "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf");
    hash_derive((slice){0}, SLICE_OF(room), "", &key);
    assert_hex(SLICE_OF(key), "8da4e775a563c18f715f802a063c5a31b8a11f5c5ee1879ec3454e5f3c738d2d");
}

static void assert_xaes(uint8_t key_byte, slice associated, const char *expected) {
    secret_key key;
    memset(&key, key_byte, sizeof key);
    uint8_t sealed[SEALED_SIZE] = "ABCDEFGHIJKLMNOPQRSTUVWX", opened[PLAIN_SIZE];
    assert_ok(xaes_seal_with_nonce(&key, associated, PLAIN, SPAN_OF(sealed)));
    assert_hex(slice_after(SLICE_OF(sealed), XAES_NONCE), expected);
    assert_ok(xaes_open(&key, associated, SLICE_OF(sealed), SPAN_OF(opened)));
    assert_true(slice_equal(SLICE_OF(opened), PLAIN));
}

/* The two keys take both ways through the making of the subkey. */
static void xaes_matches_its_specification(void **state) {
    (void)state;
    assert_xaes(0x01, (slice){0}, "ce546ef63c9cc60765923609b33a9a1974e96e52daf2fcf7075e2271");
    assert_xaes(0x03, SLICE("c2sp.org/XAES-256-GCM"),
                "986ec1832593df5443a179437fd083bf3fdb41abd740a21f71eb769d");
}

static void assert_refused(const secret_key *key, slice associated, slice sealed) {
    uint8_t opened[PLAIN_SIZE], zeros[PLAIN_SIZE] = {0};
    memset(opened, 0xff, sizeof opened);
    assert_int_equal(xaes_open(key, associated, sealed, SPAN_OF(opened)), KVS_TAMPERED);
    assert_memory_equal(opened, zeros, sizeof zeros);
}

static void any_change_is_refused_and_yields_zeros(void **state) {
    (void)state;
    secret_key key = {{1}}, other = {{2}};
    uint8_t sealed[SEALED_SIZE];
    assert_ok(xaes_seal(&key, SLICE("name"), PLAIN, SPAN_OF(sealed)));
    assert_refused(&other, SLICE("name"), SLICE_OF(sealed));
    assert_refused(&key, SLICE("same"), SLICE_OF(sealed));
    assert_refused(&key, (slice){0}, SLICE_OF(sealed));
    for (size_t bit = 0; bit < 8 * sizeof sealed; bit++) {
        assert_refused(&key, SLICE("name"), slice_make(sealed, bit / 8));
        sealed[bit / 8] ^= 1 << bit % 8;
        assert_refused(&key, SLICE("name"), SLICE_OF(sealed));
        sealed[bit / 8] ^= 1 << bit % 8;
    }
}

static void each_sealing_has_its_own_nonce(void **state) {
    (void)state;
    secret_key key = {{1}};
    uint8_t one[XAES_OVERHEAD] = {0}, two[XAES_OVERHEAD] = {0};
    assert_ok(xaes_seal(&key, PLAIN, (slice){0}, SPAN_OF(one)));
    assert_ok(xaes_seal(&key, PLAIN, (slice){0}, SPAN_OF(two)));
    for (size_t at = 0; at < XAES_NONCE; at += 8)
        assert_memory_not_equal(one + at, two + at, 8);
    assert_ok(xaes_open(&key, PLAIN, SLICE_OF(one), (span){0}));
    assert_fails(xaes_seal(&key, PLAIN, PLAIN, SPAN_OF(one)), KVS_INVALID, "wrong size");
}

/* A plain remainder would put half of the draws in the lowest third. The band is eight standard
 * deviations wide on each side. */
static void draws_are_unbiased(void **state) {
    (void)state;
    const uint64_t third = UINT64_C(1) << 62;
    size_t low = 0;
    for (size_t i = 0; i < 9000; i++) {
        uint64_t draw = random_below(3 * third);
        assert_true(draw < 3 * third);
        low += draw < third;
    }
    assert_in_range(low, 2640, 3360);
    assert_int_equal(random_below(1), 0);
}

static void secrets_come_zeroed_and_do_not_overlap(void **state) {
    (void)state;
    const size_t sizes[] = {1, 16, 17, 17, 1024, 1025, 2048, 2049, SECRET_MAX_SIZE};
    uint8_t *held[COUNT_OF(sizes)];
    for (size_t round = 0; round < 2; round++) {
        size_t wrong = 0;
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            held[i] = secret_alloc(sizes[i]);
            assert_int_equal((uintptr_t)held[i] % 16, 0);
            for (size_t at = 0; at < sizes[i]; at++)
                wrong += held[i][at] != 0;
            memset(held[i], 0xff, sizes[i]);
        }
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            secret_free(held[i], sizes[i]);
        assert_int_equal(wrong, 0);
    }
    assert_null(secret_alloc(SECRET_MAX_SIZE + 1));
}

static void a_forked_child_has_no_secrets(void **state) {
    (void)state;
    uint8_t *secret = secret_alloc(32), resident;
    uint8_t *page = secret - (uintptr_t)secret % (uintptr_t)getpagesize();
    assert_int_equal(mincore(page, 1, &resident), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(mincore(page, 1, &resident) == 0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    secret_free(secret, 32);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sha256_matches_fips_180),
        cmocka_unit_test(fields_carry_their_lengths),
        cmocka_unit_test(hmac_matches_rfc_4231),
        cmocka_unit_test(hmac_matches_openssl_for_every_key_length),
        cmocka_unit_test(hkdf_matches_rfc_5869),
        cmocka_unit_test(xaes_matches_its_specification),
        cmocka_unit_test(any_change_is_refused_and_yields_zeros),
        cmocka_unit_test(each_sealing_has_its_own_nonce),
        cmocka_unit_test(draws_are_unbiased),
        cmocka_unit_test(secrets_come_zeroed_and_do_not_overlap),
        cmocka_unit_test(a_forked_child_has_no_secrets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
