/* One engine process, and the gate before each of its routes. A route is open only while the
 * replica is up and a proof made since its last start allows it. Any thread may call. */
#pragma once

#include "engine/engine.h"

enum { ENGINE_MAX_REPLICAS = 64 };

typedef enum {
    PROOF_PENDING,
    PROOF_ISOLATED,
    PROOF_SAMPLED, /* isolated on whichever processes behind a router answered */
    PROOF_NO_CACHE,
    PROOF_WAIVED,
    PROOF_LEAKS,
    PROOF_INCONCLUSIVE,
} proof_verdict;

typedef enum { CACHING_UNKNOWN, CACHING_OFF, CACHING_ON } caching_claim;

/* What an engine that kvseal did not start says of itself. Zero or "" where it does not say. */
typedef struct {
    unsigned routes; /* ROUTE_BITs that it has and that take a salt */
    caching_claim caching;
    uint64_t block_tokens, context_tokens;
    bool other_tier; /* it keeps state in an offload tier of its own */
    bool tells_logging, logs_requests;
    char model[256], version[32], block_hash[32];
} replica_traits;

/* Prompt tokens since the process started, from all its callers. */
typedef struct {
    uint64_t looked_up, reused;
} cache_counters;

/* Replicas live as long as their engine, though a retired one may come to stand for another
 * process. NULL past the last. */
replica *engine_replica(engine *e, size_t index);
size_t replica_index(const replica *r);

/* For adapters. Adds a replica, down at first; NULL past ENGINE_MAX_REPLICAS or without memory. */
replica *replica_add(engine *e, const char *label);

/* For adapters. A retired replica is down and left out of status, until it is assigned anew.
 * `org`, for which it is reserved, may be NULL and must outlive the engine. */
void replica_retire(replica *r);
void replica_assign(replica *r, const char *label, const char *org);

/* For adapters, while the replica is down. */
void replica_set_traits(replica *r, const replica_traits *traits);
/* False for an engine that kvseal runs itself, whose counts of reused tokens are exact. */
bool replica_get_traits(replica *r, replica_traits *out);

/* For adapters, while the replica is down: a hash of its weights, or of what it says of them. */
void replica_set_weights(replica *r, const digest *weights);
/* False while it is down. */
bool replica_get_weights(replica *r, digest *out);

/* From the engine's metrics, if it has them. Blocks. */
KVS_MUST_USE kvs_status replica_read_counters(replica *r, cache_counters *out);

/* For adapters. The process answers and passed the adapter's own checks. `fresh` says that it may
 * have restarted since it was last up, which voids its proofs. */
void replica_set_up(replica *r, bool fresh);
/* For adapters. `cause` gives the reason and the remedy; status and refusals show it. */
void replica_set_down(replica *r, const char *cause);

/* For adapters. It may have restarted, though nothing shows that: its proofs stand, but are due. */
void replica_doubt(replica *r);

/* Whether that org's requests are sent to it: those of an org with reserved replicas go only there.
 */
bool replica_serves(replica *r, slice org);

/* Whether tenants may use the route. Takes no lock. */
bool replica_is_open(const replica *r, engine_route route);

/* KVS_OK once its start-up proofs are finished and have opened a route, else the cause. */
KVS_MUST_USE kvs_status replica_ready(replica *r);

/* Whether some route has had no proof since the last start. */
bool replica_is_proving(replica *r);

/* KVS_OK if tenants may use the route, else KVS_UNAVAILABLE with the cause. */
KVS_MUST_USE kvs_status replica_admits(replica *r, engine_route route);

/* Counts the starts of the process; 0 while it is down. */
uint64_t replica_epoch(replica *r);

/* Returns the epoch. A doubt that arises from here on needs a further proof. */
uint64_t replica_begin_proof(replica *r, engine_route route);

/* Records a proof that began in `epoch`, unless the replica has restarted since. A leak closes the
 * route and alerts. An inconclusive repeat keeps the earlier verdict and alerts. */
void replica_record_proof(replica *r, engine_route route, uint64_t epoch, proof_verdict verdict,
                          const char *evidence);

/* Whether the route should be proven at `now_ms`: after a start or a doubt, on the model's
 * schedule, and at growing intervals while its last proof failed. */
bool replica_proof_due(replica *r, engine_route route, uint64_t now_ms);
