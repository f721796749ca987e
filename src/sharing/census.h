/* Who has sent each prefix, and what was decided about it. It holds only keyed hashes, in a fixed
 * table that forgets the least recently seen. One thread at a time; no I/O. */
#pragma once

#include "config/sharing_settings.h"
#include "keys/pin.h"
#include "sharing/outline.h"

typedef enum { PREFIX_UNJUDGED, PREFIX_CLEARED, PREFIX_REFUSED } prefix_verdict;

typedef struct {
    uint64_t name[2], seen;
    uint64_t due_ms; /* before this, it is not worked on again */
    uint32_t users[SHARING_MAX_USERS];
    uint8_t user_count, verdict;
    bool promoted;
} prefix;

typedef struct census census;

KVS_MUST_USE kvs_status census_new(census **out);
void census_free(census *c);

/* Notes that `user` has sent the first `count` cuts of the outline. Names are keyed by
 * `generation`, so its entries mean nothing once that is destroyed. `out` gets the entry of each
 * leading cut that `min_users` have now sent, and *common how many those are. The entries last
 * until the next call. */
KVS_MUST_USE kvs_status census_count(census *c, const pin *generation, const opaque_id *user,
                                     const outline *o, size_t count, size_t min_users, prefix **out,
                                     size_t *common);
