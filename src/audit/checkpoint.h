/* Signed tree heads: c2sp.org/tlog-checkpoint inside a c2sp.org/signed-note, with Ed25519. */
#pragma once

#include "crypto/hash.h"
#include "crypto/jwk.h"

/* Room for the sixteen signatures of 5 kB that the specification asks verifiers to accept. */
enum { CHECKPOINT_MAX_BYTES = 128 << 10, CHECKPOINT_ORIGIN_MAX = 128 };

typedef struct {
    char origin[CHECKPOINT_ORIGIN_MAX]; /* names the node's log, and the key in the note */
    uint64_t size;
    digest root;
} checkpoint;

/* A name that no log has had. */
void checkpoint_new_origin(char out[CHECKPOINT_ORIGIN_MAX]);

/* Appends the note, signed by the newest Ed25519 key of `keys`. */
KVS_MUST_USE kvs_status checkpoint_sign(const checkpoint *head, const jwk_set *keys, buf *out);

/* Succeeds only if a key of `trust` signed the note. Other signatures, such as a witness's, are
 * ignored. KVS_INVALID, KVS_UNKNOWN_KEY or KVS_TAMPERED. */
KVS_MUST_USE kvs_status checkpoint_verify(slice note, const jwk_set *trust, checkpoint *out);

/* Reads a hash in base64, as checkpoints and proofs spell it. */
KVS_MUST_USE bool checkpoint_decode_hash(slice text, digest *out);
