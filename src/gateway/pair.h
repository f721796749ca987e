/* Three probes with one fresh prefix: its owner twice, then a stranger. All block. */
#pragma once

#include "gateway/probe.h"

typedef enum { PAIR_FIRST, PAIR_SAME, PAIR_OTHER, PAIR_STEPS } pair_step;

/* How many tokens a probe reused. Other traffic can blur what counters show into a range. */
typedef struct {
    uint64_t least, most;
} reuse;

typedef struct {
    reuse reused[PAIR_STEPS];
    double micros[PAIR_STEPS];
    uint64_t prompt_tokens; /* or TOKENS_UNKNOWN */
    bool reported;          /* some reply had a count; the others are taken for zero */
} pair;

typedef enum { BY_REPLIES, BY_COUNTERS } pair_gauge;

/* Appends random words, each with a space. Each is at least one token, and seldom more. */
void pair_write_words(buf *out, size_t count);

KVS_MUST_USE kvs_status pair_run(const probe_target *target, size_t words, pair_gauge gauge,
                                 pair *out);
