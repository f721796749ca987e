/* Counted bytes, immutable once shared. Tiers exchange only these and never see a caller's buffer,
 * so a call that outlives its deadline can harm nobody. Any thread may call. */
#pragma once

#include <stdatomic.h>
#include <stdlib.h>

#include "base/slice.h"
#include "base/status.h"

enum { BLOB_PAGE = 4096, BLOB_LARGE = 1 << 20 };

typedef struct {
    atomic_size_t holders;
    size_t len;
    uint8_t *bytes; /* until it is shared, its maker may narrow these two to a part */
    uint8_t *mapping;
    size_t mapped;
} blob;

/* Uninitialised bytes, or NULL. From BLOB_LARGE bytes on they are aligned to BLOB_PAGE. */
blob *blob_new(size_t len);

static inline blob *blob_retain(blob *b) {
    if (b)
        atomic_fetch_add(&b->holders, 1);
    return b;
}

void blob_release(blob *b);
DEFINE_OWNED(blob, blob_release)

static inline slice blob_slice(const blob *b) {
    return (slice){b->bytes, b->len};
}
