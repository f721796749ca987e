/* The detectors: from finished requests to findings. docs/watch.md gives each rule. No I/O, no
 * locks, and the clock is passed in. */
#pragma once

#include "watch/prints.h"

enum {
    DETECT_HALF_LIFE_MS = 600000, /* of every count */
    DETECT_BRIEF_TOKENS = 16,
    DETECT_HANG_UP_TOKENS = 128, /* a fast engine sends many before it notices */
};

typedef enum {
    FOUND_PROBING,
    FOUND_SPREAD, /* probing, by several users together */
    FOUND_FLOOD,
    FOUND_POPULATION,
    FOUND_BULK_READ,
    FOUND_HIT_RATIO,
    FOUND_KINDS
} found_kind;

typedef enum {
    /* These start again with each finding of probing. */
    COUNT_SCORE,
    COUNT_UNRELATED, /* this and the next three are indexed by sketch_kin */
    COUNT_CONTINUED,
    COUNT_SWEPT,
    COUNT_CREEPING,
    COUNT_HANG_UPS,
    COUNT_WEAK,  /* the part of the score that ordinary requests take back */
    COUNT_USERS, /* of an org */
    COUNT_LEAD,  /* by how much of an org's score its leading project is ahead */
    COUNT_LENT,  /* what a user added to its org's score */

    COUNT_REQUESTS,
    COUNT_FLOOD_REQUESTS,
    COUNT_FLOOD_TOKENS,
    COUNT_WRITTEN,
    COUNT_UNREPORTED,     /* of those, since the last finding */
    COUNT_OTHERS_WRITTEN, /* only in a finding */
    COUNT_FOREIGN_TOKENS,
    COUNT_FOREIGN_HITS,
    COUNT_KINDS
} detect_count;

/* Of one user, or of one org's users where reuse crosses them. Zero-initialise it. */
typedef struct {
    uint64_t faded_ms;
    uint64_t requests;       /* since it was first seen */
    uint64_t close_until_ms; /* until then, its bodies should be read whole */
    uint64_t leading_project;
    uint64_t warned_until_ms[FOUND_KINDS];
    double counts[COUNT_KINDS];
    prints prompts;
} habits;

typedef struct {
    const sketch *sketch;
    uint64_t prompt_tokens, cached_tokens, completion_tokens;
    bool hung_up;
    bool embeds;             /* its route has no output */
    bool audited;            /* half a threshold gives an early finding */
    uint64_t probes, tokens; /* the thresholds */
    uint64_t project_tag;
} sighting;

typedef struct {
    found_kind kind;
    uint64_t requests;
    double counts[COUNT_KINDS];
    bool early; /* it is short of its threshold, and no count starts again */
} detect_finding;

/* Brings the counts up to date. */
void detect_fade(habits *h, uint64_t now_ms);

/* How near it is to a finding: 1 at a threshold. */
double detect_suspicion(const habits *h, const sighting *thresholds);

/* Returns the number of findings. `org` is NULL where reuse does not cross users. */
size_t detect_observe(habits *user, habits *org, const sighting *seen, uint64_t now_ms,
                      detect_finding out[FOUND_KINDS]);
