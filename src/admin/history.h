/* Traffic and tier use over time, in a ring of fixed size. No I/O, and not thread-safe. */
#pragma once

#include "store/store.h"

enum { HISTORY_STEPS = 360 };

/* As a reading, the counts are since some start; in the ring, they are those of one step. `used`
 * is a level in both. */
typedef struct {
    uint64_t wall_ms; /* when it was read, or the step ended */
    uint64_t requests, prompt_tokens, cached_tokens;
    size_t tier_count;
    struct {
        uint64_t used, hits, misses;
    } tiers[STORE_MAX_TIERS];
} history_point;

/* Set `step_ms` and zero the rest. */
typedef struct {
    uint64_t step_ms;
    uint64_t newest; /* the number of the step in progress, from 0 */
    history_point latest, steps[HISTORY_STEPS];
} history;

/* Adds what changed since the last reading to the step that `elapsed_ms` falls into, which never
 * goes back. A count that fell has restarted, and adds nothing this once. */
void history_note(history *h, const history_point *reading, uint64_t elapsed_ms);

/* Appends the members "step_s" and "points", oldest first. The last is the step in progress. */
void history_write(const history *h, buf *out);
