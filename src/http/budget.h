/* Bounds the memory that bodies of one sort hold, in all and for each org. Any thread may call. */
#pragma once

#include "base/slice.h"
#include "base/status.h"

#define BUDGET_TOTAL ((size_t)2 << 30)
#define BUDGET_PER_ORG ((size_t)512 << 20)

/* Orgs are spread over this many counters by a hash of their name. */
enum { BUDGET_SHARES = 1024 };

typedef struct {
    const char *holders; /* names them in a refusal; the rest starts as zero */
    _Atomic size_t total, shares[BUDGET_SHARES];
} budget;

/* What one body holds. Zero-initialise it. */
typedef struct {
    budget *budget;
    _Atomic size_t *share;
    size_t bytes;
} budget_claim;

/* Raises the claim to `bytes`. KVS_BUSY past a limit; the claim must be released either way. */
KVS_MUST_USE kvs_status budget_raise(budget *b, slice org, size_t bytes, budget_claim *claim);
void budget_release(budget_claim *claim);
