/* One org's part of the commons: its generation, and the terms on which each project's prompts
 * went into it. Private to src/sharing. Not thread-safe; no I/O. */
#pragma once

#include "identity/policy.h"

typedef enum {
    DEMOTED_BY_ERASURE,
    DEMOTED_BY_RETENTION,
    DEMOTED_BY_POLICY,
    DEMOTED_BY_RULES,
    DEMOTED_BY_PROBING,
    DEMOTED_BY_DAMAGE,
    DEMOTED_BY_STOP,
    DEMOTIONS
} demotion;

extern const char *const demotion_names[DEMOTIONS];

typedef struct {
    list link;
    pin *generation; /* may be NULL */
    bool demoted;    /* it is dead, and its blocks are not yet freed */
    uint64_t born_ms, lifetime_ms;
    uint64_t halted_until_ms;
    buf members;
    policy_snapshot *checked; /* the members' terms hold under it */
    char org[];
} plot;

KVS_MUST_USE kvs_status plot_new(slice org, plot **out);
void plot_free(plot *p);
DEFINE_OWNED(plot, plot_free)

/* Gives it a generation, which dies with `parent`. */
KVS_MUST_USE kvs_status plot_sow(plot *p, const pin *parent, uint64_t now_ms);

/* Hands over the generation, and forgets its members. */
pin *plot_clear(plot *p);

/* From now on the generation answers to that project's policy. */
KVS_MUST_USE kvs_status plot_admit(plot *p, const policy_snapshot *rules, slice project);

/* Whether the generation must end, and why. `rules` is the snapshot in force. */
bool plot_has_lapsed(plot *p, const policy_snapshot *rules, uint64_t now_ms, demotion *cause);
