/* A request's hold on the generation of its reuse scope. Counted; any thread may call. None of
 * these blocks, except pin_wait_durable. */
#pragma once

#include "base/list.h"
#include "base/scope.h"
#include "crypto/hash.h"

typedef struct pin pin;

/* A generation that exists only in this pin and dies with it, for proofs. Its state may be reused
 * inside an engine, but is never stored. */
KVS_MUST_USE kvs_status pin_ephemeral(pin **out);

pin *pin_retain(pin *p);
void pin_release(pin *p);
DEFINE_OWNED(pin, pin_release)

/* Whether anyone but the caller holds it. */
bool pin_is_shared(const pin *p);

/* Equal for two pins exactly if they may reuse each other's state. */
const opaque_id *pin_generation(const pin *p);
/* For fairness and shares of a tier. Unset for an ephemeral pin. */
const opaque_id *pin_org(const pin *p);
const opaque_id *pin_user(const pin *p);
/* How the log names the user: keyed by the user's identity, so erasure unlinks it. */
const opaque_id *pin_pseudonym(const pin *p);

/* False from the moment that its generation is destroyed or its caller's scope is erased, or
 * in a fleet, that its node's lease runs out. */
bool pin_alive(const pin *p);

/* Whether its caller's scope was erased. A pin that died otherwise (a neighbour's erasure, expiry,
 * a change of policy) stores nothing more, but its request may finish. */
bool pin_caller_erased(const pin *p);

/* False where the request runs uncached: `reuse: request`, past the quota, no keys, ephemeral. */
bool pin_stores(const pin *p);

/* Whether its generation was made for it. */
bool pin_allocated(const pin *p);

/* In a fleet: whether its scope is new to this node, and the database has yet to say if it is new
 * to all. Once that turns false, pinning again gives the generation that the fleet agreed on. */
bool pin_is_provisional(const pin *p);

/* Whether it is a preamble's. No tenant's own pin ever is. */
bool pin_is_public(const pin *p);

/* A public generation that exists only in memory, stores, and dies with the public pin `parent` or
 * by pin_kill, whichever comes first. */
KVS_MUST_USE kvs_status pin_fork(const pin *parent, pin **out);
void pin_kill(pin *forked);

/* Blocks until the generation is in the database, which must precede its first block. */
KVS_MUST_USE kvs_status pin_wait_durable(pin *p, uint64_t deadline_ms);

enum { PIN_SALT_LENGTH = 43 };

/* The engine salt: HMAC over the length-prefixed fields, base64url, with a NUL. This and the
 * functions below give KVS_ERASED once the pin is dead, as its keys are wiped by then. */
KVS_MUST_USE kvs_status pin_salt(const pin *p, slice model, slice adapter, slice revision,
                                 char out[PIN_SALT_LENGTH + 1]);

/* A keyed hash of `parent` and `content`, for chaining block names and scoping client ids. */
KVS_MUST_USE kvs_status pin_name(const pin *p, const digest *parent, slice content, digest *out);

/* The key that seals the block of that name. The caller wipes it. */
KVS_MUST_USE kvs_status pin_block_key(const pin *p, const digest *name, secret_key *out);

/* Embed it in the state that `died` needs. */
typedef struct pin_watch {
    list link;
    /* Called once, on the erasing thread and under a lock: post a message, and call no pin_*. */
    void (*died)(struct pin_watch *);
    bool caller_only; /* wait for pin_caller_erased, even if the pin dies otherwise before */
} pin_watch;

/* False, with nothing registered, if what it waits for has happened. */
KVS_MUST_USE bool pin_watch_start(pin *p, pin_watch *watch);
/* Once this returns, `died` is not running and will not run. Harmless if it ran or never started.
 */
void pin_watch_stop(pin *p, pin_watch *watch);
