/* One configured model and the replicas that serve it. The gateway sends each request itself; an
 * engine only says where to, and what must be added to isolate it. Any thread may call. */
#pragma once

#include "audit/audit.h"
#include "config/settings.h"
#include "http/endpoint.h"
#include "store/store.h"

typedef struct engine engine;
typedef struct replica replica;

/* The routes of an engine that kvseal may call. */
typedef enum {
    ROUTE_CHAT,
    ROUTE_COMPLETIONS,
    ROUTE_EMBEDDINGS,
    ROUTE_RESPONSES,
    ROUTE_MESSAGES,
    ROUTE_COUNT_TOKENS, /* of a request in Anthropic's form */
    ROUTE_CHAT_TOKENS,  /* of a chat request; the adapter answers, in ticket.prompt_tokens */
    ROUTE_COUNT
} engine_route;

#define ROUTE_BIT(route) (1U << (route))

/* Counting tokens touches no cache. */
static inline bool engine_route_needs_proof(engine_route route) {
    return route < ROUTE_COUNT_TOKENS;
}

/* As the settings write it. */
const char *engine_kind_name(engine_kind kind);

/* "/v1/chat/completions" and so on. */
const char *engine_route_path(engine_route route);

typedef struct {
    const settings *settings; /* the engine retains it */
    const model_settings *model;
    store *store;
    audit_log *log;
    struct offload_hub *offload; /* for a model with an `offload` socket; outlives the engine */
} engine_options;

/* Checks what can be checked at once (binary, file, flags) and brings the engine up in the
 * background. `store` and `log` must outlive it. */
KVS_MUST_USE kvs_status engine_start(const engine_options *options, engine **out);

/* Every ticket must have been refused or released. Finishes pending saves, then stops the engine.
 */
void engine_free(engine *e);

const model_settings *engine_model(const engine *e);
bool engine_offers(const engine *e, engine_route route);
/* engine_offers, as KVS_INVALID with a message that tells the client why not. */
KVS_MUST_USE kvs_status engine_serves(const engine *e, engine_route route);

/* Stands for all that decides the model's answers, as far as kvseal can see it. False while no
 * replica is up, or those that are up differ. */
bool engine_identity(engine *e, digest *out);

/* KVS_INVALID with the reason, unless requests to it can read a preamble's blocks. */
KVS_MUST_USE kvs_status engine_shares_preambles(engine *e);

typedef struct {
    /* Set by the caller. */
    slice org; /* for replicas that are reserved */
    const _Atomic bool *stop;

    buf tokens; /* little-endian u32 */
    size_t block_tokens;
    bool keeps_partial; /* a last block that is not whole is stored too */
} engine_rendering;

void engine_rendering_cleanup(engine_rendering *r);

/* The tokens that an engine which shares preambles makes of a chat. `messages` is that member of a
 * request, with its key. Blocks. */
KVS_MUST_USE kvs_status engine_render(engine *e, slice messages, engine_rendering *out);

/* How the exchange with the engine ended. */
typedef enum {
    CALL_NOT_SENT,  /* the engine never saw the request */
    CALL_COMPLETE,  /* a whole 2xx reply */
    CALL_REJECTED,  /* a whole reply with another status */
    CALL_ABANDONED, /* we closed the connection; the engine may still be working */
    CALL_BROKEN,    /* the engine closed it, or could not be reached */
} call_end;

enum { TICKET_MEMBERS_MAX = 600, TICKET_MAX_PUBLIC = 49 };
#define TOKENS_UNKNOWN UINT64_MAX

/* One request's use of an engine: acquire, `answered`, and if that granted it, send, release,
 * `settled`. The caller zeroes it and keeps it, and all it points to, until the last callback. */
typedef struct ticket {
    /* Set by the caller. Callbacks come once each, on any thread, possibly inside the call. */
    engine_route route;
    pin *pin;
    /* Generations that the request may read and never writes, tried in order before its own. */
    pin *const *public_pins;
    size_t public_count; /* at most TICKET_MAX_PUBLIC */
    slice body;          /* the rebuilt request, a JSON object; valid only until `answered` */
    slice org;           /* for replicas that are reserved */
    replica *prove;      /* a proof: use this replica, whether or not the route is open */
    uint64_t avoid;      /* on a retry, the bits (1 << replica index) that failed */
    void (*answered)(struct ticket *);
    void (*settled)(struct ticket *);

    /* Set before `answered`. */
    outcome result;
    replica *replica;
    const http_endpoint *endpoint;
    char members[TICKET_MEMBERS_MAX]; /* JSON members to add to the body: slot, or model and salt */
    uint64_t prompt_tokens;           /* or TOKENS_UNKNOWN */
    uint64_t most_cached; /* a reply that reused more came from foreign state; or TOKENS_UNKNOWN */

    /* Set by the caller before engine_release. */
    call_end end;
    uint64_t cached_tokens;   /* as the reply gave it, or TOKENS_UNKNOWN */
    uint64_t computed_tokens; /* the rest of the prompt, or 0 if the reply does not say */

    /* Set before `settled`, which comes once the request's saves have ended. */
    store_tally tally;

    void *adapter_state;
    uint64_t granted_us; /* the adapter's too */
    list waiting;        /* likewise */
} ticket;

/* None of these three blocks. */
void engine_acquire(engine *e, ticket *t);
/* Hurries `answered`, with KVS_CANCELLED unless the grant won the race. Safe at any time from the
 * return of engine_acquire until engine_release or until the caller frees a refused ticket. */
void engine_cancel(engine *e, ticket *t);
void engine_release(engine *e, ticket *t);

/* What became of an engine's own copy of erased state, in the words of a certificate. */
typedef enum {
    COPY_OVERWRITTEN,
    COPY_ENGINE_RESTARTED,
    COPY_UNREACHABLE,
    COPY_IN_USE, /* another caller's request is running on it, and it is cleared afterwards */
    COPY_NOT_COVERED
} copy_fate;

/* Clears what the engine holds for pins that are dead, and says how far that got. Blocks. */
copy_fate engine_scrub(engine *e, uint64_t deadline_ms);

/* How far an engine lets a purge go. */
typedef enum {
    PURGE_NOTHING,   /* no further than a scrub */
    PURGE_FLUSHED,   /* its index is dropped, and the bytes stay */
    PURGE_CLEARED,   /* a plug-in has zeroed the pages of dead pins */
    PURGE_RESTARTED, /* the process is a new one */
} purge_reach;

/* Goes as far as the engine allows, and succeeds only if a canary planted before is cold
 * afterwards: KVS_TAMPERED if it is not. Running requests get timeouts.drain to end, or else it is
 * KVS_BUSY. New ones wait or go to another replica. Blocks. */
KVS_MUST_USE kvs_status engine_purge(engine *e, purge_reach *out);

/* Appends this model's JSON object for `kvseal status`. */
void engine_describe(engine *e, buf *out);
