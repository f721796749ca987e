/* One request's way to an engine and back, for tenants and proofs alike. The answer goes to a sink.
 * Everything here happens on the request's loop. */
#pragma once

#include "gateway/lane.h"
#include "gateway/relay.h"

typedef struct request request;

/* A request ends its answer with one of `reply`, `refuse` or `end`, unless it was cancelled. */
typedef struct {
    void (*reply)(request *r, slice json);
    void (*refuse)(request *r, const refusal *why);
    /* Optional for a request that does not stream. `write` returns false to be given no more until
     * request_resume. `why` is set if the last events report a failure. */
    void (*begin)(request *r);
    bool (*write)(request *r, slice events);
    void (*end)(request *r, slice events, const refusal *why);
    /* The last call, once the request's saves have ended. The owner may free it. */
    void (*settled)(request *r);
} sink;

typedef enum { REQUEST_NEW, REQUEST_WAITING, REQUEST_SENT, REQUEST_RELEASED } request_state;

/* Embed it, zeroed, in its owner. */
struct request {
    /* Set by the owner, which keeps them valid. */
    lane *lane;
    const sink *sink;
    engine *engine;
    replica *prove; /* see ticket */
    slice org;
    const text_list *media_hosts; /* read only by request_prepare; may be NULL */
    slice headers;                /* for the engine: lines that each end in CRLF */
    uint64_t timeout_ms;
    pin *public_pins[TICKET_MAX_PUBLIC]; /* request_cleanup releases them */
    size_t public_count;

    /* For the owner to read. */
    conversion conversion;
    ticket ticket;
    size_t body_size;
    bool reached_engine; /* it may have done work; known by the time that the answer ends */

    budget_claim claim;       /* released as soon as the body is no longer needed */
    budget_claim reply_claim; /* for a reply that is held whole; the sink may take it */
    buf body;
    relay relay;
    http_call call;
    pin *stand_in; /* used in place of a pin that died through no act against its caller */
    pin_watch watch;
    job step, on_death;
    request_state state;
    unsigned attempts;
    bool begun, answered;
};

/* Rebuilds the client's request for the engine. `p` must outlive the request. After a failure,
 * conversion.param may name the field. */
KVS_MUST_USE kvs_status request_prepare(request *r, const api *a, pin *p, const jnode *body);

/* From here on the request lives until `settled`, which never comes from inside a call. */
void request_run(request *r);

/* Raises `reply_claim` to `bytes`. Without room it is left empty, and `why` is filled in. */
KVS_MUST_USE kvs_status request_claim_reply(request *r, size_t bytes, refusal *why);

/* The client has left: stops the work, and calls nothing more but `settled`. */
void request_cancel(request *r);
void request_resume(request *r);

void request_cleanup(request *r);
