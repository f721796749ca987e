/* OpenSSL's older CMAC interface is used because it takes a cipher that was fetched once. EVP_MAC
 * looks it up for each key, which costs more than opening a small value. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "crypto/xaes.h"

#include <limits.h>
#include <openssl/cmac.h>
#include <openssl/evp.h>
#include <pthread.h>

#include "crypto/random.h"

DEFINE_OWNED(CMAC_CTX, CMAC_CTX_free)
DEFINE_OWNED(EVP_CIPHER_CTX, EVP_CIPHER_CTX_free)

enum { NONCE_HALF = XAES_NONCE / 2, AES_BLOCK = 16 };

static EVP_CIPHER *gcm, *cbc;

static void fetch_algorithms(void) {
    gcm = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
    cbc = EVP_CIPHER_fetch(NULL, "AES-256-CBC", NULL);
}

/* NIST SP 800-108 in counter mode over CMAC, as the XAES specification defines it. No context is
 * kept between calls, as it would hold a key past its erasure. */
static bool derive(const secret_key *key, const uint8_t *nonce, secret_key *out) {
    OWNED(CMAC_CTX) context = CMAC_CTX_new();
    bool done = context && cbc && CMAC_Init(context, key->bytes, sizeof key->bytes, cbc, NULL);
    for (size_t half = 0; done && half < 2; half++) {
        uint8_t input[AES_BLOCK] = {0, (uint8_t)(half + 1), 'X', 0};
        memcpy(input + 4, nonce, NONCE_HALF);
        done = (!half || CMAC_Init(context, NULL, 0, NULL, NULL)) &&
               CMAC_Update(context, input, sizeof input) &&
               CMAC_Final(context, out->bytes + half * AES_BLOCK, NULL);
    }
    return done;
}

/* Runs the cipher over `in`, leaving only the tag to be dealt with. */
static kvs_status transform(EVP_CIPHER_CTX *context, int encrypt, const secret_key *key,
                            const uint8_t *nonce, slice associated, slice in, uint8_t *out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_algorithms);
    if (in.len > INT_MAX || associated.len > INT_MAX)
        return FAIL(KVS_TOO_LARGE, "a sealed value cannot be larger than 2 GiB");
    secret_key derived;
    int written;
    bool done =
        context && gcm && derive(key, nonce, &derived) &&
        EVP_CipherInit_ex2(context, gcm, derived.bytes, nonce + NONCE_HALF, encrypt, NULL) &&
        (!associated.len ||
         EVP_CipherUpdate(context, NULL, &written, associated.ptr, (int)associated.len)) &&
        (!in.len || EVP_CipherUpdate(context, out, &written, in.ptr, (int)in.len));
    explicit_bzero(&derived, sizeof derived);
    return done ? KVS_OK : FAIL(KVS_NO_MEMORY, "OpenSSL could not run AES-256-GCM");
}

kvs_status xaes_seal_with_nonce(const secret_key *key, slice associated, slice plain, span out) {
    if (out.len != plain.len + XAES_OVERHEAD)
        return FAIL(KVS_INVALID, "the buffer for a sealed value has the wrong size");
    OWNED(EVP_CIPHER_CTX) context = EVP_CIPHER_CTX_new();
    uint8_t *body = out.ptr + XAES_NONCE, *tag = body + plain.len;
    TRY(transform(context, 1, key, out.ptr, associated, plain, body));
    int written;
    if (!EVP_CipherFinal_ex(context, tag, &written) ||
        !EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, XAES_TAG, tag))
        return FAIL(KVS_NO_MEMORY, "OpenSSL could not finish AES-256-GCM");
    return KVS_OK;
}

kvs_status xaes_seal(const secret_key *key, slice associated, slice plain, span out) {
    if (out.len >= XAES_NONCE)
        random_fill((span){out.ptr, XAES_NONCE});
    return xaes_seal_with_nonce(key, associated, plain, out);
}

static kvs_status open_unwiped(const secret_key *key, slice associated, slice sealed, span out) {
    if (sealed.len != out.len + XAES_OVERHEAD)
        return FAIL(KVS_TAMPERED, "a sealed value has the wrong length");
    OWNED(EVP_CIPHER_CTX) context = EVP_CIPHER_CTX_new();
    slice body = {sealed.ptr + XAES_NONCE, out.len};
    uint8_t tag[XAES_TAG];
    memcpy(tag, body.ptr + body.len, sizeof tag);
    TRY(transform(context, 0, key, sealed.ptr, associated, body, out.ptr));
    int written;
    if (!EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, XAES_TAG, tag) ||
        !EVP_CipherFinal_ex(context, tag, &written))
        return FAIL(KVS_TAMPERED, "a sealed value failed authentication");
    return KVS_OK;
}

kvs_status xaes_open(const secret_key *key, slice associated, slice sealed, span out) {
    kvs_status status = open_unwiped(key, associated, sealed, out);
    if (status != KVS_OK && out.len)
        explicit_bzero(out.ptr, out.len);
    return status;
}
