/* The APIs that clients speak. Each turns a client's request into an engine's, and the engine's
 * reply into the client's, by writing only fields that it knows. None of this does I/O. */
#pragma once

#include "engine/engine.h"
#include "gateway/refusal.h"
#include "json/scan.h"

typedef struct api api;

/* Each is TOKENS_UNKNOWN until the engine reports it. `prompt` includes `cached`. */
typedef struct {
    uint64_t prompt, cached, completion;
} token_counts;

static inline uint64_t tokens_or_zero(uint64_t tokens) {
    return tokens == TOKENS_UNKNOWN ? 0 : tokens;
}

enum { REQUEST_ID_LENGTH = 24, MAX_DROPPED_NAMES = 32 };

/* One request on its way through an api. */
typedef struct {
    /* Set by the caller. */
    const api *api;
    const model_settings *model;
    pin *pin;
    const text_list *media_hosts;   /* where engines may fetch media: "host" or "host:port" */
    char id[REQUEST_ID_LENGTH + 1]; /* minted by kvseal */
    bool replayed;                  /* the reply comes from the response cache */
    uint64_t created;               /* seconds since 1970 */

    /* Set by `request`, which may also change `api` to its `through_chat`. */
    bool stream, wants_usage, wants_base64;
    bool needs_chat;    /* it asks for something that the engine does only on its chat route */
    bool fetches_media; /* from a URL */
    const char *param;  /* after a refusal: the field at fault */
    buf dropped;        /* names of fields that were left out, as the value of a header */
    size_t dropped_count;

    /* Set by `reply` and `event`. */
    token_counts tokens;
    uint64_t reasoning_tokens; /* of tokens.completion; 0 unless the engine says */
    uint64_t pieces; /* events that carried output: the count of tokens if the stream is cut */
    bool finished;   /* the stream's last event has come; "[DONE]" sets this too */

    void *state; /* the api's own */
} conversion;

/* The prompt's tokens that were not computed for this request. */
static inline uint64_t conversion_cached(const conversion *c) {
    return tokens_or_zero(c->replayed ? c->tokens.prompt : c->tokens.cached);
}

struct api {
    const char *path;        /* where clients post */
    engine_route route;      /* what the engine is asked */
    const api *through_chat; /* serves the path on an engine that does not offer `route` */

    /* Each appends to `out`; the caller checks buf_status. `request` writes a JSON object that has
     * a member. KVS_INVALID from it is the client's fault, and any failure of the others the
     * engine's. `event` writes any number of server-sent events for one of the engine's, and
     * `finish` those that close a stream which the engine completed; an api that never streams
     * has neither. */
    kvs_status (*request)(conversion *c, const jnode *body, buf *out);
    kvs_status (*reply)(conversion *c, const jnode *body, buf *out);
    kvs_status (*event)(conversion *c, const jnode *data, buf *out);
    void (*finish)(conversion *c, buf *out);

    /* The JSON body of a refusal, and the event that ends a stream with one. */
    void (*error)(buf *out, const refusal *why);
    void (*error_event)(conversion *c, buf *out, const refusal *why);

    /* Writes the members of the smallest request whose prompt is `text`, for proofs. */
    void (*probe)(buf *out, slice text);

    /* Optional. Frees `state`. */
    void (*cleanup)(conversion *c);
};

/* What serves that path, or NULL. */
const api *api_at(slice path);
/* What speaks the engine's own route. */
const api *api_for(engine_route route);

void conversion_start(conversion *c, const api *a, const model_settings *model, pin *p);
void conversion_cleanup(conversion *c);

/* Writes the member `key` with an id of this request: the prefix, then c->id. */
void conversion_write_id(const conversion *c, const char *key, const char *prefix, buf *out);

/* Notes a field that was left out. `parent` names the field around it, or is NULL. */
void conversion_drop(conversion *c, const char *parent, slice name);
