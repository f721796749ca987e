/* A request's passage through the limits of its project and of its org: enter on its head, reserve
 * on its body, leave when its answer ends. Memory only, and no lock.
 *
 * In a fleet a node cannot know what the others took since they last spoke (see tidings.h), so it
 * supposes that each took as much as it did itself. */
#pragma once

#include "identity/accounts.h"

typedef struct {
    uint64_t steady_ns, wall_ms;
} limits_time;

limits_time limits_now(void);

/* What one request holds. Zero-initialise it. Indexed by SCOPE_ORG and SCOPE_PROJECT. */
typedef struct {
    account *accounts[2];
    bool entered[2];
    uint64_t reserved[2];
    bool shared[2];  /* other nodes are to hear of it */
    uint64_t others; /* how many there are */
} limits_pass;

/* The limit that stands in the way for longest. */
typedef struct {
    rule_id rule;
    uint64_t retry_after_s;
} limits_breach;

/* Both give KVS_BUSY at a limit, and fill in `breach`. A refused request counts against nothing. */
KVS_MUST_USE kvs_status limits_enter(accounts *all, const scope_path *scope, policy_pair rules,
                                     limits_time now, limits_pass *pass, limits_breach *breach);
KVS_MUST_USE kvs_status limits_reserve(limits_pass *pass, policy_pair rules, uint64_t tokens,
                                       limits_time now, limits_breach *breach);

/* Charges `tokens` in place of the reservation, and gives the request's place back. Harmless on a
 * pass that was refused or has left. */
void limits_leave(limits_pass *pass, uint64_t tokens, limits_time now);
