#include "engine/salted/facts.h"

#include "base/text.h"
#include "crypto/hash.h"
#include "engine/salted/metrics.h"
#include "json/scan.h"

enum {
    ANTHROPIC = ROUTE_BIT(ROUTE_MESSAGES) | ROUTE_BIT(ROUTE_COUNT_TOKENS),
    OPENAI = ROUTE_BIT(ROUTE_CHAT) | ROUTE_BIT(ROUTE_COMPLETIONS) | ROUTE_BIT(ROUTE_RESPONSES),
    NAMES_SHOWN = 4,
};

/* What an engine says reaches logs and terminals. */
static bool copy_printable(span out, slice text) {
    SCOPED(buf) printable = {0};
    text_printable(&printable, text);
    if (!text.len || text.len >= out.len || !slice_equal(buf_slice(&printable), text))
        return false;
    memcpy(out.ptr, text.ptr, text.len);
    out.ptr[text.len] = 0;
    return true;
}

static void copy_string(span out, const jnode *node) {
    SCOPED(buf) scratch = {0};
    copy_printable(out, jnode_string(node, &scratch));
}

static bool is_adapter(const jnode *card) {
    return jnode_is_set(jnode_get(card, "parent"));
}

static const jnode *card_named(const jnode *cards, const char *name) {
    JNODE_EACH(card, cards) {
        if (jnode_is(jnode_get(card, "id"), name))
            return card;
    }
    return NULL;
}

/* vLLM lists one model under each of its served names, all with the same root. */
static const jnode *only_base(const jnode *cards) {
    const jnode *first = NULL;
    JNODE_EACH(card, cards) {
        if (is_adapter(card))
            continue;
        slice root = jnode_inside(jnode_get(card, "root"));
        if (!first)
            first = card;
        else if (!root.len || !slice_equal(root, jnode_inside(jnode_get(first, "root"))))
            return NULL;
    }
    return first;
}

static kvs_status refuse_choice(const jnode *cards, const char *wanted, const char *remedy) {
    SCOPED(buf) names = {0};
    for (size_t i = 0; i < NAMES_SHOWN && jnode_at(cards, i); i++) {
        buf_text(&names, i ? ", " : "");
        text_printable(&names, slice_first(jnode_inside(jnode_get(jnode_at(cards, i), "id")), 64));
    }
    return FAIL(KVS_NOT_FOUND, "it lists [%s%s] and not %.64s; %s", buf_cstr(&names),
                jnode_at(cards, NAMES_SHOWN) ? ", ..." : "", wanted, remedy);
}

static kvs_status choose_card(const model_settings *model, const jnode *cards, const jnode **out) {
    if (model->adapter) {
        *out = card_named(cards, model->adapter);
        if (!*out)
            return refuse_choice(cards, model->adapter, "load that adapter, or correct `adapter`");
        if (!is_adapter(*out))
            return FAIL(KVS_INVALID, "%.64s is its base model; remove `adapter`", model->adapter);
        return KVS_OK;
    }
    const char *wanted = model->engine_model ? model->engine_model : model->name;
    *out = card_named(cards, wanted);
    if (!*out && !model->engine_model)
        *out = only_base(cards);
    return *out ? KVS_OK : refuse_choice(cards, wanted, "set `engine_model` to one of them");
}

static kvs_status read_card(engine_kind kind, const jnode *cards, const jnode *card, facts *out) {
    SCOPED(buf) name = {0};
    /* SGLang takes any other name for its base model. */
    if (kind == ENGINE_SGLANG && is_adapter(card)) {
        jnode_unescape(jnode_get(card, "parent"), &name);
        buf_u8(&name, ':');
    }
    jnode_unescape(jnode_get(card, "id"), &name);
    TRY(buf_status(&name));
    if (!copy_printable(SPAN_OF(out->traits.model), buf_slice(&name)))
        return FAIL(KVS_INVALID, "its name for the model must be 1 to %zu bytes of printable text",
                    sizeof out->traits.model - 1);
    const jnode *base = is_adapter(card) ? only_base(cards) : card;
    hasher h;
    hash_start(&h);
    hash_add_field(&h, buf_slice(&name));
    hash_add_field(&h, jnode_raw(jnode_get(card, "root")));
    hash_add_field(&h, jnode_raw(jnode_get(base, "root")));
    out->weights = hash_finish(&h);
    out->traits.context_tokens = jnode_u64_or(jnode_get(base, "max_model_len"), 0);
    return KVS_OK;
}

static kvs_status read_cards(jdoc *doc, slice page, const jnode **out) {
    *out = jdoc_scan(doc, page) == KVS_OK ? jnode_get(doc->root, "data") : NULL;
    if (!jnode_has_kind(*out, J_ARRAY))
        return FAIL(KVS_INVALID, "its /v1/models is not a list of models; check the address");
    return KVS_OK;
}

kvs_status facts_read_models(const model_settings *model, slice page, facts *out) {
    SCOPED(jdoc) doc = {0};
    const jnode *cards, *card;
    TRY(read_cards(&doc, page, &cards));
    TRY(choose_card(model, cards, &card));
    return read_card(model->engine, cards, card, out);
}

kvs_status facts_guess(slice page, engine_kind *kind, facts *out) {
    static const char *const owners[] = {
        [ENGINE_VLLM] = "vllm", [ENGINE_SGLANG] = "sglang", [ENGINE_TENSORRT_LLM] = "tensorrt_llm"};
    SCOPED(jdoc) doc = {0};
    const jnode *cards;
    TRY(read_cards(&doc, page, &cards));
    const jnode *card = jnode_at(cards, 0);
    for (*kind = ENGINE_VLLM; *kind < COUNT_OF(owners); ++*kind)
        if (jnode_is(jnode_get(card, "owned_by"), owners[*kind]))
            return read_card(*kind, cards, card, out);
    return FAIL(KVS_INVALID, "it lists no model of vLLM, SGLang or TensorRT-LLM");
}

const char *facts_settings_path(engine_kind kind) {
    return kind == ENGINE_VLLM ? "/metrics" : kind == ENGINE_SGLANG ? "/server_info" : NULL;
}

static uint64_t mark_of(slice text) {
    digest hash = hash_of(text);
    return digest_u64(&hash) | 1;
}

static void read_vllm(slice page, facts *out) {
    replica_traits *t = &out->traits;
    t->routes = OPENAI | ANTHROPIC | ROUTE_BIT(ROUTE_EMBEDDINGS);
    metric_sample sample;
    slice rest = page;
    if (metrics_next(&rest, "process_start_time_seconds", &sample))
        out->start_mark = mark_of(sample.value);
    if (!metrics_next(&page, "vllm:cache_config_info", &sample))
        return;
    slice caching = metrics_label(sample.labels, "enable_prefix_caching");
    t->caching = slice_is_nocase(caching, "true")    ? CACHING_ON
                 : slice_is_nocase(caching, "false") ? CACHING_OFF
                                                     : CACHING_UNKNOWN;
    if (!slice_to_u64(metrics_label(sample.labels, "block_size"), &t->block_tokens))
        t->block_tokens = 0;
    slice hash = metrics_label(sample.labels, "prefix_caching_hash_algo");
    copy_printable(SPAN_OF(t->block_hash), slice_first(hash, sizeof t->block_hash - 1));
    slice offload = metrics_label(sample.labels, "kv_offloading_size");
    t->other_tier = offload.len && !slice_is(offload, "None");
}

static void read_sglang(slice page, facts *out) {
    replica_traits *t = &out->traits;
    SCOPED(jdoc) doc = {0};
    const jnode *info = jdoc_scan(&doc, page) == KVS_OK ? doc.root : NULL;
    const jnode *off = jnode_get(info, "disable_radix_cache");
    if (jnode_has_kind(off, J_BOOL))
        t->caching = jnode_is_true(off) ? CACHING_OFF : CACHING_ON;
    t->block_tokens = jnode_u64_or(jnode_get(info, "page_size"), 0);
    t->other_tier = jnode_is_true(jnode_get(info, "enable_hierarchical_cache")) ||
                    jnode_is_true(jnode_get(info, "enable_lmcache"));
    t->tells_logging = jnode_has_kind(jnode_get(info, "log_requests"), J_BOOL);
    t->logs_requests = jnode_is_true(jnode_get(info, "log_requests"));
    copy_string(SPAN_OF(t->version), jnode_get(info, "version"));
    /* How long each phase of the start took, to the nanosecond. */
    const jnode *startup = jnode_get(info, "startup_time");
    if (jnode_is_set(startup))
        out->start_mark = mark_of(jnode_raw(startup));

    slice version = slice_text(t->version);
    uint64_t major = 0;
    bool salts_messages = slice_to_u64(slice_split(&version, '.'), &major) && major >= 1;
    if (jnode_is_true(jnode_get(info, "is_embedding")))
        t->routes = t->caching == CACHING_OFF ? ROUTE_BIT(ROUTE_EMBEDDINGS) : 0;
    else
        t->routes = OPENAI | (salts_messages ? ANTHROPIC : ROUTE_BIT(ROUTE_COUNT_TOKENS));
}

void facts_read_settings(engine_kind kind, slice page, facts *out) {
    if (kind == ENGINE_VLLM)
        read_vllm(page, out);
    else if (kind == ENGINE_SGLANG)
        read_sglang(page, out);
    else
        out->traits.routes = ROUTE_BIT(ROUTE_CHAT);
}

void facts_read_version(slice page, facts *out) {
    SCOPED(jdoc) doc = {0};
    if (jdoc_scan(&doc, page) == KVS_OK)
        copy_string(SPAN_OF(out->traits.version), jnode_get(doc.root, "version"));
}

kvs_status facts_check(const facts *f) {
    const replica_traits *t = &f->traits;
    if (!t->routes)
        return FAIL(KVS_DENIED, "SGLang's embeddings take no salt, so its prefix cache would be "
                                "shared; start it with --disable-radix-cache");
    if (t->caching != CACHING_OFF && t->block_hash[0] &&
        !slice_starts(slice_text(t->block_hash), "sha256"))
        return FAIL(KVS_DENIED,
                    "its block hash %s is not cryptographic, so one tenant could collide with "
                    "another's blocks; start it with --prefix-caching-hash-algo sha256",
                    t->block_hash);
    return KVS_OK;
}

kvs_status facts_read_counters(engine_kind kind, slice page, cache_counters *out) {
    *out = (cache_counters){0};
    if (kind == ENGINE_VLLM &&
        metrics_add(page, "vllm:prefix_cache_queries_total", &out->looked_up) &&
        metrics_add(page, "vllm:prefix_cache_hits_total", &out->reused)) {
        metrics_add(page, "vllm:external_prefix_cache_hits_total", &out->reused);
        return KVS_OK;
    }
    if (kind == ENGINE_SGLANG && metrics_add(page, "sglang:prompt_tokens_total", &out->looked_up)) {
        metrics_add(page, "sglang:cached_tokens_total", &out->reused); /* absent until a hit */
        return KVS_OK;
    }
    return FAIL(KVS_NOT_FOUND, "its metrics have no counters of the prefix cache");
}
