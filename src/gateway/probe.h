/* One request of kvseal's own, sent down the tenants' path and waited for. From any thread that is
 * not a loop. */
#pragma once

#include "base/thread.h"
#include "engine/replica.h"
#include "gateway/request.h"

typedef struct {
    lane *lane;
    engine *engine;
    replica *replica; /* NULL: one that is open, as for a tenant */
    engine_route route;
    uint64_t epoch;       /* the probe is cancelled once the replica leaves it */
    latch *stop;          /* cancels the probe */
    uint64_t deadline_ms; /* likewise, by clock_ms; 0 for none */
} probe_target;

typedef struct {
    token_counts tokens;
    uint64_t micros; /* from sending to the whole reply */
} probe_result;

/* Asks for one token after `text`, under the generation of `p`. KVS_INVALID if the engine
 * rejects the request itself, as it does one that is too long. */
KVS_MUST_USE kvs_status probe_send(const probe_target *target, pin *p, slice text,
                                   probe_result *out);

/* Has the engine compute and save exactly these tokens, under the generation of `p` and on a
 * replica that serves `org`, which it gives. The target's route is ROUTE_COMPLETIONS. */
KVS_MUST_USE kvs_status probe_prefill(const probe_target *target, pin *p, slice org, slice tokens,
                                      replica **used);

/* Appends each text's vector, as little-endian float32, to its buffer in `out`. The target's route
 * is ROUTE_EMBEDDINGS. */
KVS_MUST_USE kvs_status probe_embed(const probe_target *target, pin *p, slice org,
                                    const slice *texts, size_t count, buf *out);
