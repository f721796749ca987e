/* vLLM, SGLang and TensorRT-LLM as engines: others run them, and a salt keeps scopes apart. */
#include "engine/adapter.h"

#include <stdlib.h>

#include "engine/salted/facts.h"
#include "engine/salted/grant.h"
#include "engine/salted/purge.h"
#include "engine/salted/resolver.h"
#include "engine/salted/scrub.h"
#include "engine/salted/tokenize.h"
#include "json/write.h"

/* The gateway can translate these to chat. */
enum { TRANSLATABLE = ROUTE_BIT(ROUTE_RESPONSES) | ROUTE_BIT(ROUTE_MESSAGES) };

static kvs_status add_origins(crew *c, const text_list *urls, const char *org) {
    for (size_t i = 0; i < urls->count; i++) {
        if (c->origin_count == COUNT_OF(c->origins))
            return FAIL(KVS_TOO_LARGE, "a model has at most %d replicas", ENGINE_MAX_REPLICAS);
        origin *o = &c->origins[c->origin_count++];
        o->org = org;
        TRY(engine_url_parse(urls->items[i], &o->url));
    }
    return KVS_OK;
}

static digest identity_of(const model_settings *model) {
    hasher h;
    hash_start(&h);
    hash_add_field(&h, slice_text(model->name));
    hash_add_field(&h, slice_text(model->adapter));
    hash_add_field(&h, slice_text(model->revision));
    return hash_finish(&h);
}

static kvs_status start(engine *e, const engine_options *options, void **state) {
    crew *c = *state = calloc(1, sizeof *c);
    if (!c)
        return FAIL_NO_MEMORY();
    c->engine = e;
    c->options = options;
    c->stop = LATCH_INIT;
    pthread_mutex_init(&c->mutex, NULL);
    pthread_mutex_init(&c->purging, NULL);
    list_init(&c->waiting);
    const model_settings *model = options->model;
    TRY(site_access_load(model, &c->access));
    for (size_t i = 0; i < model->reserved_count; i++)
        TRY(add_origins(c, &model->reserved[i].urls, model->reserved[i].org));
    TRY(add_origins(c, &model->urls, NULL));
    if (model->offload)
        TRY(offload_open(options->offload, model->offload, model->offload_user, &c->offload));
    c->identity = identity_of(model);
    return resolver_start(c);
}

static void stop(void *state) {
    crew *c = state;
    resolver_stop(c);
    offload_close(c->offload);
    site_access_cleanup(&c->access);
    for (size_t i = 0; i < CREW_MAX_NAMES; i++)
        free(c->names[i]);
    free(c);
}

/* A route that can be translated is used only if every replica has it, so that all share the load.
 * Until a replica has answered, a request should hear that, and not that its route is missing. */
static bool offers(const void *state, engine_route route) {
    const crew *c = state;
    unsigned some = 0, all = ~0U;
    for (size_t i = 0, count = c->count; i < count; i++) {
        unsigned routes = c->members[i].routes;
        some |= routes;
        all &= routes ? routes : ~0U;
    }
    if (!some)
        return route != ROUTE_CHAT_TOKENS;
    return ((some & ~(unsigned)TRANSLATABLE) | all) & ROUTE_BIT(route);
}

static const char *why_not(const void *state, engine_route route) {
    engine_kind kind = ((const crew *)state)->options->model->engine;
    if (kind == ENGINE_TENSORRT_LLM)
        return "TensorRT-LLM keeps tenants apart on chat only; use /v1/chat/completions";
    if (route == ROUTE_EMBEDDINGS && kind == ENGINE_SGLANG)
        return "SGLang's embeddings take no salt, so they are served only by an engine started "
               "with --is-embedding and --disable-radix-cache";
    if (route == ROUTE_EMBEDDINGS)
        return "it is not an embedding model; vLLM serves those with --runner pooling";
    return offers(state, ROUTE_EMBEDDINGS) ? "it is an embedding model; use /v1/embeddings"
                                           : "its engine does not have that route";
}

static copy_fate scrub(void *state, uint64_t deadline_ms) {
    return scrub_replicas(state, deadline_ms);
}

static kvs_status purge(void *state, purge_reach *out) {
    return purge_replicas(state, out);
}

static void describe(void *state, buf *out) {
    crew *c = state;
    if (c->offload)
        offload_describe(c->offload, out);
    LOCKED(&c->mutex);
    jwrite_open(out, "problems", '[');
    for (const origin *o = c->origins; o < c->origins + c->origin_count; o++)
        if (o->problem[0])
            jwrite_text(out, NULL, o->problem);
    buf_u8(out, ']');
}

static kvs_status read_counters(void *state, replica *r, cache_counters *out) {
    crew *c = state;
    member *m = NULL;
    TRY(grant_replica(c, r, &m));
    SCOPED(fetch_reply) reply = {0};
    kvs_status status = site_get(&m->site, NULL, &m->stop, "/metrics", &reply);
    m->load--;
    TRY(status);
    return facts_read_counters(c->options->model->engine, buf_slice(&reply.body), out);
}

/* The other engines hand their plug-ins only hashes that are salted already. */
static const char *why_no_preambles(void *state) {
    const crew *c = state;
    if (c->options->model->engine != ENGINE_VLLM)
        return "only llama-server and vLLM can share preambles";
    if (!offers(c, ROUTE_COMPLETIONS))
        return "it does not serve completions";
    return c->offload ? NULL : "it needs an `offload` socket, and kvseal's connector in vLLM";
}

static kvs_status render(void *state, slice messages, engine_rendering *out) {
    OWNED(pin) nobody = NULL;
    TRY(pin_ephemeral(&nobody));
    member *m = NULL;
    TRY(grant_member(state, &(ticket){ROUTE_COMPLETIONS, nobody, .org = out->org}, &m));
    kvs_status status = tokenize_chat(m, messages, out);
    m->load--;
    return status;
}

const engine_adapter salted_adapter = {
    .start = start,
    .stop = stop,
    .offers = offers,
    .acquire = grant_acquire,
    .cancel = grant_cancel,
    .release = grant_release,
    .scrub = scrub,
    .describe = describe,
    .why_not = why_not,
    .read_counters = read_counters,
    .why_no_preambles = why_no_preambles,
    .render = render,
    .purge = purge,
};
