#include "http/budget.h"

#include <stdatomic.h>

#include "crypto/hash.h"

/* A body this small is paid for by the limit on connections, and is never refused. */
enum { FREE_BYTES = 64 << 10 };

kvs_status budget_raise(budget *b, slice org, size_t bytes, budget_claim *claim) {
    if (bytes <= FREE_BYTES || bytes <= claim->bytes)
        return KVS_OK;
    if (!claim->budget) {
        digest hash = hash_of(org);
        *claim = (budget_claim){b, &b->shares[digest_u64(&hash) % BUDGET_SHARES], 0};
    }
    size_t more = bytes - claim->bytes;
    size_t total = atomic_fetch_add(&b->total, more) + more;
    size_t share = atomic_fetch_add(claim->share, more) + more;
    claim->bytes = bytes;
    if (total > BUDGET_TOTAL || share > BUDGET_PER_ORG)
        return FAIL(KVS_BUSY, "%s may hold %zu MiB for one org and %zu MiB in all; try again",
                    b->holders, BUDGET_PER_ORG >> 20, BUDGET_TOTAL >> 20);
    return KVS_OK;
}

void budget_release(budget_claim *claim) {
    if (claim->budget) {
        claim->budget->total -= claim->bytes;
        *claim->share -= claim->bytes;
    }
    *claim = (budget_claim){0};
}
