/* The `cache` section. */
#include "config/quantity.h"
#include "config/sections.h"

static const char *const levels[] = {
    [SCOPE_ORG] = "org",         [SCOPE_PROJECT] = "project", [SCOPE_USER] = "user",
    [SCOPE_SESSION] = "session", [SCOPE_REQUEST] = "request", NULL};

enum { PERCENT = QUANTITY_WHOLE / 100 };

static kvs_status read_whole_percent(const place *at, const setting *s, void *field) {
    uint64_t *share = field;
    TRY(type_percent.read(at, s, share));
    if (*share % PERCENT)
        return FAIL_AT(at, "takes no decimals; write for example 85%%");
    *share /= PERCENT;
    return KVS_OK;
}

static const setting_type type_whole_percent = {"percentage", read_whole_percent,
                                                quantity_write_percent};

static const setting rows[] = {
    {"reuse", &type_choice, offsetof(cache_settings, reuse),
     "The scope inside which requests may reuse each other's state. `request` stores nothing.",
     .fallback = "user", .choices = levels},
    {"retention", &type_duration, offsetof(cache_settings, retention_ms),
     "A scope's cache key is destroyed once it has been idle for this long.", .fallback = "24h",
     .min = SECONDS(1), .max = DAYS(3650)},
    {"max_age", &type_duration, offsetof(cache_settings, max_age_ms),
     "A cache key in use is replaced too, at a random point in the last quarter of this time.",
     .fallback = "7d", .min = SECONDS(1), .max = DAYS(3650)},
    {"max_orgs", &type_number, offsetof(cache_settings, max_orgs),
     "Past this many orgs, requests that name a new one run uncached.", .fallback = "100000",
     .min = 1, .max = 10000000},
    {"max_projects", &type_number, offsetof(cache_settings, max_projects),
     "Projects per org. Past it, requests that name a new one run uncached.", .fallback = "10000",
     .min = 1, .max = 10000000},
    {"max_scopes", &type_number, offsetof(cache_settings, max_scopes),
     "Users and sessions per project. Past it, requests of new ones run uncached.",
     .fallback = "1000000", .min = 1, .max = 100000000},
    {"preamble_memory", &type_size, offsetof(cache_settings, preamble_memory),
     "The most that the blocks of preambles may hold, beside the tiers. One org's may hold a "
     "quarter of it.",
     .fallback = "4GiB", .min = 1ULL << 20, .max = 1ULL << 50},
    {"responses", &type_choice, offsetof(cache_settings, responses),
     "Whether a user's repeated request is answered from the [response cache](responses.md).",
     .fallback = "off", .choices = rule_words[RULE_RESPONSES]},
    {"response_ttl", &type_duration, offsetof(cache_settings, response_ttl_ms),
     "How long a cached response is served at most.", .fallback = "1h", .min = SECONDS(1),
     .max = DAYS(365)},
    {"embeddings_model", &type_text, offsetof(cache_settings, embeddings_model),
     "The entry of `models` that compares questions under `responses: semantic`."},
    {"similarity", &type_whole_percent, offsetof(cache_settings, similarity),
     "The least cosine similarity at which two questions can be the same.", .fallback = "80%",
     .min = QUANTITY_WHOLE / 2, .max = QUANTITY_WHOLE},
    {0},
};

kvs_status section_cache_finish_all(const place *at, const settings *s) {
    const char *name = s->cache.embeddings_model;
    if (!name && s->cache.responses == RESPONSES_SEMANTIC)
        return FAIL_AT(at, "`responses: semantic` needs `embeddings_model`, the name of a model");
    for (size_t i = 0; name && i < s->model_count; i++)
        if (strcmp(s->models[i].name, name) == 0)
            return KVS_OK;
    return name ? FAIL_AT(at, "`embeddings_model` must be the name of an entry in `models`")
                : KVS_OK;
}

const section section_cache = {sizeof(cache_settings), rows};
