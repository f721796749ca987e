#include "engine/engine.h"

#include <stdlib.h>

#include "engine/internal.h"
#include "json/write.h"

DEFINE_OWNED(engine, engine_free)

static const struct {
    const char *name;
    const engine_adapter *adapter;
} kinds[] = {
    [ENGINE_LLAMA_SERVER] = {"llama-server", &llama_adapter},
    [ENGINE_VLLM] = {"vllm", &salted_adapter},
    [ENGINE_SGLANG] = {"sglang", &salted_adapter},
    [ENGINE_TENSORRT_LLM] = {"tensorrt-llm", &salted_adapter},
};

const char *engine_kind_name(engine_kind kind) {
    return kinds[kind].name;
}

const char *engine_route_path(engine_route route) {
    static const char *const paths[ROUTE_COUNT] = {
        [ROUTE_CHAT] = "/v1/chat/completions",
        [ROUTE_COMPLETIONS] = "/v1/completions",
        [ROUTE_EMBEDDINGS] = "/v1/embeddings",
        [ROUTE_RESPONSES] = "/v1/responses",
        [ROUTE_MESSAGES] = "/v1/messages",
        [ROUTE_COUNT_TOKENS] = "/v1/messages/count_tokens",
        [ROUTE_CHAT_TOKENS] = "/v1/chat/completions/input_tokens",
    };
    return paths[route];
}

kvs_status engine_start(const engine_options *options, engine **out) {
    OWNED(engine) e = calloc(1, sizeof *e);
    if (!e)
        return FAIL_NO_MEMORY();
    e->options = *options;
    settings_retain(options->settings);
    e->adapter = kinds[options->model->engine].adapter;
    pthread_mutex_init(&e->adding, NULL);
    TRY_IN(e->adapter->start(e, &e->options, &e->state), "model %s", options->model->name);
    *out = TAKE(e);
    return KVS_OK;
}

void engine_free(engine *e) {
    if (!e)
        return;
    if (e->state)
        e->adapter->stop(e->state);
    for (size_t i = 0; i < e->replica_count; i++)
        replica_free(e->replicas[i]);
    settings_release(e->options.settings);
    free(e);
}

const model_settings *engine_model(const engine *e) {
    return e->options.model;
}

bool engine_offers(const engine *e, engine_route route) {
    return e->adapter->offers(e->state, route);
}

kvs_status engine_serves(const engine *e, engine_route route) {
    if (engine_offers(e, route))
        return KVS_OK;
    const char *why = e->adapter->why_not ? e->adapter->why_not(e->state, route) : NULL;
    return FAIL(KVS_INVALID, "model %s does not serve %s%s%s", e->options.model->name,
                engine_route_path(route), why ? ": " : "", why ? why : "");
}

static bool find_weights(engine *e, digest *out) {
    bool found = false;
    replica *r;
    for (size_t i = 0; (r = engine_replica(e, i)); i++) {
        digest own;
        if (!replica_get_weights(r, &own))
            continue;
        if (found && !digest_equal(&own, out))
            return false;
        *out = own;
        found = true;
    }
    return found;
}

bool engine_identity(engine *e, digest *out) {
    const model_settings *m = e->options.model;
    digest weights;
    if (!find_weights(e, &weights))
        return false;
    hasher h;
    hash_start(&h);
    hash_add(&h, SLICE_OF(weights));
    hash_add_field(&h, slice_text(engine_kind_name(m->engine)));
    hash_add_field(&h, slice_text(m->name));
    hash_add_field(&h, slice_text(m->revision));
    for (size_t i = 0; i < m->args.count; i++)
        hash_add_field(&h, slice_text(m->args.items[i]));
    *out = hash_finish(&h);
    return true;
}

kvs_status engine_shares_preambles(engine *e) {
    const char *why = e->adapter->why_no_preambles(e->state);
    return why ? FAIL(KVS_INVALID, "%s", why) : KVS_OK;
}

void engine_rendering_cleanup(engine_rendering *r) {
    if (r->tokens.ptr)
        explicit_bzero(r->tokens.ptr, r->tokens.cap);
    buf_cleanup(&r->tokens);
}

kvs_status engine_render(engine *e, slice messages, engine_rendering *out) {
    return e->adapter->render(e->state, messages, out);
}

replica *engine_replica(engine *e, size_t index) {
    return index < e->replica_count ? e->replicas[index] : NULL;
}

void engine_acquire(engine *e, ticket *t) {
    t->prompt_tokens = t->most_cached = t->cached_tokens = TOKENS_UNKNOWN;
    e->adapter->acquire(e->state, t);
}

void engine_cancel(engine *e, ticket *t) {
    e->adapter->cancel(e->state, t);
}

void engine_release(engine *e, ticket *t) {
    e->adapter->release(e->state, t);
}

copy_fate engine_scrub(engine *e, uint64_t deadline_ms) {
    return e->adapter->scrub(e->state, deadline_ms);
}

kvs_status engine_purge(engine *e, purge_reach *out) {
    kvs_status status = e->adapter->purge(e->state, out);
    if (status == KVS_OK)
        return KVS_OK;
    outcome failure;
    outcome_save(&failure, status);
    audit_alert(e->options.log, "purge-failed", "model %s: %s", e->options.model->name,
                failure.message);
    return outcome_restore(&failure);
}

void engine_describe(engine *e, buf *out) {
    jwrite_open(out, NULL, '{');
    jwrite_text(out, "name", e->options.model->name);
    jwrite_text(out, "engine", engine_kind_name(e->options.model->engine));
    jwrite_open(out, "replicas", '[');
    for (size_t i = 0; i < e->replica_count; i++)
        replica_describe(e->replicas[i], out);
    buf_u8(out, ']');
    e->adapter->describe(e->state, out);
    buf_u8(out, '}');
}
