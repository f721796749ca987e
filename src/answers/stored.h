/* What the response cache puts in a block, before sealing; see docs/formats.md. Does no I/O. */
#pragma once

#include "base/buf.h"
#include "crypto/hash.h"

enum {
    STORED_MAX_ANSWER = 1 << 20,
    STORED_MAX_DIMENSIONS = 8192,
    STORED_MAX = STORED_MAX_ANSWER + 64
};

/* Starts an entry. The payload follows: an answer's bytes, or a card. */
void stored_write_head(buf *out, uint64_t created_ms);

/* False for another version, or an entry made before `oldest_ms`. */
bool stored_read(slice entry, uint64_t oldest_ms, slice *payload);

/* One line of a user's semantic index. */
typedef struct {
    digest answer; /* its key */
    slice question;
    slice vector; /* little-endian float32 */
} card;

void card_write(buf *out, const card *c);
/* `out` points into `payload`. */
bool card_read(slice payload, card *out);

void vector_add(buf *vector, float value);
/* The cosine of their angle; 0 unless both have one length, and are finite and not zero. */
double vector_similarity(slice a, slice b);
