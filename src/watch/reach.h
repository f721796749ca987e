/* Measures what wider reuse would gain each project: how much more of a prompt its user, project or
 * org had sent before than its present reuse scope had. It keeps no prompt. A loop fingerprints a
 * sample of the users' requests, and a thread of its own does the rest. Any thread may call. */
#pragma once

#include "base/status.h"
#include "keys/pin.h"

typedef struct reach reach;
typedef struct reach_sample reach_sample;

enum { REACH_MOST_PROJECTS = 16384, REACH_SAMPLES_PER_S = 500, REACH_BYTES_PER_S = 8 << 20 };

/* With a tray for each loop. Nothing expires and the sampling stays until reach_start. */
KVS_MUST_USE kvs_status reach_new(size_t trays, reach **out);
KVS_MUST_USE kvs_status reach_start(reach *r);
void reach_free(reach *r);
DEFINE_OWNED(reach, reach_free)

typedef struct {
    slice org, project;
    const pin *pin;
    size_t tray;
} reach_caller;

/* NULL unless the caller is in the sample. None of these three blocks. */
reach_sample *reach_begin(reach *r, const reach_caller *who);

/* `lifetime_ms` is how long the project's policy would keep the prompt's state. */
void reach_read(reach *r, reach_sample *s, slice model, const slice *pieces, size_t count,
                scope_level reuse, uint64_t lifetime_ms);

/* Takes the sample, which may be NULL, with what the engine counted. With no tokens it is dropped.
 */
void reach_end(reach *r, reach_sample *s, uint64_t prompt_tokens, uint64_t cached_tokens);

/* Wipes every fingerprint of the org, or of all if it is empty. Call it once an erasure has killed
 * its pins. `r` may be NULL. */
void reach_forget(reach *r, slice org);

/* Follows that for a project that is gone, or an org if `project` is empty. `r` may be NULL. */
void reach_drop_totals(reach *r, slice org, slice project);

/* What its thread does each second. `now_ms` is by clock_ms. */
void reach_tick(reach *r, uint64_t now_ms);

typedef struct {
    scope_level reuse; /* under which it was measured */
    uint64_t since_wall_ms, requests;
    double tokens, gained[SCOPE_SESSION]; /* prompt tokens; by the wider scope */
} reach_totals;

/* Zeros for a project with no sample under that reuse scope. */
reach_totals reach_totals_of(reach *r, slice org, slice project, scope_level reuse);
