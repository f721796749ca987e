/* One request's passage by the watch: enter once it is pinned, read once it is rebuilt, leave when
 * its answer ends. For loops: memory only, and no lock that all requests share. */
#pragma once

#include "identity/credentials.h"
#include "identity/policy.h"
#include "watch/prompt_text.h"
#include "watch/tracker.h"
#include "watch/watch.h"

/* Zero-initialise it. */
typedef struct {
    tracker_subject who;
    sketch sketch;
    uint64_t probes, tokens;
    bool watched, closely, audited;
    bool narrowed; /* it must not share state with other users */
} watch_pass;

/* `shared` says whether `rules` let its reuse cross users. `now_ms` is by clock_ms. KVS_DENIED
 * under a suspension and KVS_BUSY under a throttle, with `retry_after_s`. */
KVS_MUST_USE kvs_status pass_enter(watch *w, watch_pass *pass, const credential *key, const pin *p,
                                   const policy *rules, bool shared, uint64_t now_ms,
                                   uint64_t *retry_after_s);

/* `asked` is the client's body for `route`, and `sent` what the engine gets. */
void pass_read(const watch *w, watch_pass *pass, engine_route route, const jnode *asked,
               slice sent);

/* Takes the tokens and the ending from `seen`. `p` is the pin that the request ran under. */
void pass_leave(watch *w, watch_pass *pass, const credential *key, const pin *p,
                const policy *rules, sighting seen, uint64_t now_ms);
