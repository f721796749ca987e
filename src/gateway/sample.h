/* A proof through a router, where any request may reach any process. Blocks.
 *
 * A pair would misjudge there: its repeat can miss for landing elsewhere, and so can its stranger
 * on an engine that leaks. But the first request under a salt must reuse nothing wherever it lands,
 * and two that meet on a process which drops the salt do. */
#pragma once

#include "gateway/finding.h"

typedef struct {
    finding found;
    uint64_t prompt_tokens; /* or TOKENS_UNKNOWN */
} sample;

/* Goes by the counts in replies alone: counters and times would be those of different processes.
 * Replaces `evidence`. */
KVS_MUST_USE kvs_status sample_run(const probe_target *target, size_t words, buf *evidence,
                                   sample *out);
