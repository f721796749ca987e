/* Sets of JSON Web Keys (RFC 7517): P-256 and Ed25519. Any thread may read a set. */
#pragma once

#include <jansson.h>

#include "crypto/sign.h"

enum { JWK_MAX_KEYS = 4096, JWK_MAX_SET_BYTES = 1 << 20 };

typedef struct {
    char *kid;
    sign_key *key;
} jwk;

/* Zero-initialise it. Keys keep the order of the document. */
typedef struct jwk_set {
    jwk *keys;
    _Atomic size_t count; /* so that a set with room to spare can grow while it is read */
} jwk_set;

/* JWK_PRIVATE reads the private halves that are there, and writes that of each kind's newest key.
 */
typedef enum { JWK_PUBLIC, JWK_PRIVATE } jwk_parts;

void jwk_set_cleanup(jwk_set *set);

/* Adds the keys of {"keys": [...]}. Those of another type or use are skipped, as RFC 7517 section 5
 * asks; it is an error if none is left. */
KVS_MUST_USE kvs_status jwk_set_read(jwk_set *set, const json_t *document, jwk_parts parts);

/* The same for the public parts, from text. */
KVS_MUST_USE kvs_status jwk_set_parse(jwk_set *set, slice text);

/* Adds a fresh key, whose kid is its RFC 7638 thumbprint. */
KVS_MUST_USE kvs_status jwk_set_generate(jwk_set *set, sign_algorithm algorithm);

/* Appends the member "keys" to an open JSON object. */
void jwk_set_write(const jwk_set *set, jwk_parts parts, buf *out);

/* NULL if there is none. */
const jwk *jwk_set_find(const jwk_set *set, sign_algorithm algorithm, slice kid);
const jwk *jwk_set_newest(const jwk_set *set, sign_algorithm algorithm);

/* "ES256" or "EdDSA". */
const char *jwk_algorithm_name(sign_algorithm algorithm);
