/* Which prefixes each scope has sent lately, as keyed hashes in a table of fixed size. When it is
 * full, what would expire first goes. Not thread-safe. Zero-initialise it. Does no I/O. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { REACH_SKETCH_SETS = 1 << 16, REACH_SKETCH_WAYS = 4 };

typedef struct {
    uint64_t hash;
    uint32_t org;
    uint32_t expires_s; /* 0 in an empty cell */
} reach_cell;

typedef struct {
    reach_cell sets[REACH_SKETCH_SETS][REACH_SKETCH_WAYS];
} reach_sketch;

/* Stores the cell, and says whether it was there and live. */
bool reach_sketch_touch(reach_sketch *s, reach_cell cell, uint32_t now_s);

/* Zeroes the cells that have expired and, unless `org` is NULL, those of that org. */
void reach_sketch_wipe(reach_sketch *s, const uint32_t *org, uint32_t now_s);
