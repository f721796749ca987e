/* The log from its end backwards, a bounded step at a time. Takes no lock. */
#pragma once

#include "audit/entry_filter.h"
#include "audit/reader.h"

enum { SEARCH_MATCHES = 50, SEARCH_WINDOW = 8192, SEARCH_TEXT_MAX = 256 };

#define SEARCH_NEWEST UINT64_MAX

typedef struct {
    entry_filter filter;
    slice text;      /* that a line must hold as well; may be empty */
    uint64_t below;  /* only records with lower numbers are read; 0 once none is left */
    uint64_t window; /* how many a step reads */
} log_search;

/* Sends up to SEARCH_MATCHES records of the next window, newest first and proven to be under the
 * checkpoint, and lowers `below`. A whole window from before the filter's earliest time ends the
 * search. `trust` may be NULL. */
KVS_MUST_USE kvs_status search_step(const char *state_folder, const jwk_set *trust, log_search *s,
                                    const line_sink *sink);
