#include "erase/places.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "identity/policies.h"
#include "keys/destroy.h"
#include "json/write.h"

enum { SCRUB_MS = 30000, SHARING_PLACES = 2 };

typedef struct {
    place_status status;
    const char *detail;
    const char *remark; /* on a purge; may be NULL */
} finding;

static const finding ENGINE_CACHE[] = {
    [COPY_OVERWRITTEN] =
        {PLACE_OVERWRITTEN,
         "No slot or page of the engine holds KV state of a destroyed generation."},
    [COPY_ENGINE_RESTARTED] =
        {PLACE_ENGINE_RESTARTED,
         "No slot of the running engine held the state; any process that did has ended."},
    [COPY_UNREACHABLE] =
        {PLACE_UNREACHABLE,
         "No request can reuse the state, which stays in clear until evicted: in the engine's "
         "device and host pools, and in LMCache's memory where that is used."},
    [COPY_IN_USE] =
        {PLACE_UNREACHABLE,
         "No new request can reuse the state, but another caller's request was still running in a "
         "slot that holds it. That slot is overwritten when the request ends."},
    [COPY_NOT_COVERED] = {PLACE_NOT_COVERED, "The engine's copy could not be cleared or observed."},
};
static const finding BEHIND_ROUTER = {
    PLACE_UNREACHABLE,
    "The salt is replaced, and the state stays in clear until evicted. The engines are behind a "
    "router, so the proof that they honour salts is sampled: it may not have reached them all."};
static const finding PURGED = {PLACE_ENGINE_RESTARTED,
                               "The engine's process was ended after the keys were destroyed. A "
                               "canary planted before that was "
                               "cold afterwards."};
static const char *const PURGE_REMARKS[] = {
    [PURGE_NOTHING] = "A purge was asked for, but this engine offers no further step.",
    [PURGE_FLUSHED] = ("Each replica flushed its cache, which frees the memory without overwriting "
                       "it. A canary planted before that was cold afterwards."),
    [PURGE_CLEARED] = "A canary planted before the pages were cleared was cold afterwards.",
};
static const char PURGE_FAILED[] = "A purge was asked for, and did not succeed.";
static const char CANARY_SURVIVED[] =
    "A purge was asked for and failed: a canary planted before it "
    "was still cached afterwards.";
/* Said even after a restart that was no purge: a prompt can reach an engine without ever taking a
 * slot. */
static const finding ENGINE_HEAP = {
    PLACE_NOT_COVERED,
    "Prompt text, tokens and buffers may stay in the engine's memory until it restarts."};
static const finding ENGINE_UNSEEN = {
    PLACE_NOT_COVERED, "No server was serving this model, so its engine was not observed."};
static const finding TIER = {PLACE_KEY_DESTROYED,
                             "Sealed blocks may stay until swept; their keys are destroyed."};
static const finding REMOTE_TIER = {
    PLACE_KEY_DESTROYED,
    "Sealed blocks may stay until swept, and in the server's replicas, snapshots and versions; "
    "their keys are destroyed. The server was not contacted."};
static const finding DATABASE = {
    PLACE_KEY_DESTROYED,
    "Earlier key pages, in the database, its journal or any copy, need a root that is destroyed. "
    "The names of orgs and projects stay in clear, with the hashes of revoked keys."};
static const finding PROMOTED = {
    PLACE_KEY_DESTROYED,
    "All that the org shared selectively was sealed in memory only, under keys that are destroyed. "
    "An engine's copy is part of its KV cache. Others who sent the same text keep their own."};
static const finding RESPONSES = {
    PLACE_KEY_DESTROYED,
    "Answers, questions and their vectors were sealed blocks on the tiers. For semantic matches, "
    "questions also went to the embeddings model's engine, which is listed with the others."};
static const finding CLASSIFIER = {
    PLACE_NOT_COVERED,
    "If the org has ever shared selectively, it was sent the common prefixes, and may keep them."};

void places_cleanup(places *p) {
    for (size_t i = 0; i < p->count; i++) {
        free((char *)p->items[i].name);
        free((char *)p->items[i].detail);
        buf_cleanup(&p->items[i].nodes);
    }
    free(p->items);
}

static certificate_place *find_equal(const places *p, const certificate_place *place) {
    for (size_t i = 0; i < p->count; i++)
        if (p->items[i].status == place->status && !strcmp(p->items[i].name, place->name) &&
            !strcmp(p->items[i].detail, place->detail))
            return &p->items[i];
    return NULL;
}

static kvs_status append_copy(places *p, const certificate_place *place) {
    certificate_place *grown = realloc(p->items, (p->count + 1) * sizeof *grown);
    if (!grown)
        return FAIL_NO_MEMORY();
    p->items = grown;
    certificate_place *copy = &grown[p->count++];
    *copy = (certificate_place){strdup(place->name), place->status, strdup(place->detail)};
    return copy->name && copy->detail ? KVS_OK : FAIL_NO_MEMORY();
}

kvs_status places_add(places *p, const certificate_place *place, slice node) {
    certificate_place *it = find_equal(p, place);
    if (it && !it->node_count)
        return KVS_OK;
    if (!it) {
        TRY(append_copy(p, place));
        it = &p->items[p->count - 1];
    }
    jwrite_slice(&it->nodes, NULL, node);
    it->node_count++;
    return buf_status(&it->nodes);
}

static kvs_status add_place(places *p, finding found, const char *noun, const char *which,
                            const char *part) {
    SCOPED(buf) name = {0};
    SCOPED(buf) detail = {0};
    buf_printf(&name, "%s %s%s", noun, which, part);
    buf_printf(&detail, "%s%s%s", found.detail, found.remark ? " " : "",
               found.remark ? found.remark : "");
    certificate_place place = {buf_cstr(&name), found.status, buf_cstr(&detail)};
    return name.failed || detail.failed ? FAIL_NO_MEMORY() : append_copy(p, &place);
}

static kvs_status add_tiers(places *p, const settings *s) {
    for (size_t i = 0; i < s->tier_count; i++) {
        size_t alike = 1;
        for (size_t j = 0; j < i; j++)
            alike += s->tiers[j].type == s->tiers[i].type;
        char number[24] = "";
        if (alike > 1)
            snprintf(number, sizeof number, " %zu", alike);
        tier_kind type = s->tiers[i].type;
        TRY(add_place(p, tier_is_remote(type) ? REMOTE_TIER : TIER, "tier", tier_kind_names[type],
                      number));
    }
    return KVS_OK;
}

static void note_unpurged(buf *unpurged, const char *model, const char *cause) {
    jwrite_open(unpurged, NULL, '{');
    jwrite_text(unpurged, "model", model);
    jwrite_text(unpurged, "cause", cause);
    buf_u8(unpurged, '}');
}

/* A canary that survives also discredits what the engine said of the scrub. */
static void purge_engine(engine *e, buf *unpurged, finding *cache, finding *heap) {
    purge_reach reach = PURGE_NOTHING;
    kvs_status status = engine_purge(e, &reach);
    if (status != KVS_OK) {
        note_unpurged(unpurged, engine_model(e)->name, status_message());
        if (status == KVS_TAMPERED)
            *cache = ENGINE_CACHE[COPY_UNREACHABLE];
        cache->remark = status == KVS_TAMPERED ? CANARY_SURVIVED : PURGE_FAILED;
    } else if (reach == PURGE_RESTARTED) {
        *cache = *heap = PURGED;
    } else {
        if (reach == PURGE_CLEARED)
            *cache = ENGINE_CACHE[COPY_OVERWRITTEN];
        cache->remark = PURGE_REMARKS[reach];
    }
}

static kvs_status add_engine(places *p, engine *e, buf *unpurged) {
    const char *model = engine_model(e)->name;
    finding cache = ENGINE_CACHE[engine_scrub(e, clock_ms() + SCRUB_MS)], heap = ENGINE_HEAP;
    if (engine_model(e)->proof == PROOFS_SAMPLED)
        cache = BEHIND_ROUTER;
    if (unpurged)
        purge_engine(e, unpurged, &cache, &heap);
    TRY(add_place(p, cache, "engine", model, " KV cache"));
    return add_place(p, heap, "engine", model, " heap");
}

static kvs_status add_unseen(places *p, const char *model, buf *unpurged) {
    if (unpurged)
        note_unpurged(unpurged, model, "no server is running");
    return add_place(p, ENGINE_UNSEEN, "engine", model, "");
}

kvs_status places_observe_shared(const erase_context *context, places *out) {
    const root_provider *root = destroy_root(context->keyring);
    TRY(add_tiers(out, context->settings));
    TRY(add_place(out, DATABASE, "key", "database", ""));
    /* Vault and a token only report that the key is gone; no overwriting is observed there. */
    place_status fate = strcmp(root->location, "file") ? PLACE_KEY_DESTROYED : PLACE_OVERWRITTEN;
    return add_place(out, (finding){fate, root->assurance}, "root", root->location, "");
}

static kvs_status add_engines(const erase_context *context, buf *unpurged, places *out) {
    const settings *s = context->settings;
    for (size_t i = 0; i < context->engine_count; i++)
        TRY(add_engine(out, context->engines[i], unpurged));
    for (size_t i = 0; i < s->model_count && !context->engine_count; i++)
        TRY(add_unseen(out, s->models[i].name, unpurged));
    return unpurged ? buf_status(unpurged) : KVS_OK;
}

kvs_status places_observe_node(const erase_context *context, buf *unpurged, places *out) {
    TRY(add_tiers(out, context->settings));
    return add_engines(context, unpurged, out);
}

kvs_status places_observe(const erase_context *context, buf *unpurged, places *out) {
    TRY(places_observe_shared(context, out));
    return add_engines(context, unpurged, out);
}

kvs_status places_add_sharing(const erase_context *context, slice org, places *out) {
    OWNED(policy_snapshot) held = NULL;
    if (!context->policies)
        return KVS_OK;
    const policy_snapshot *rules = policies_follow(context->policies, &held);
    if (policy_is_on_within(rules, org, RULE_RESPONSES))
        TRY(add_place(out, RESPONSES, "cached", "responses", ""));
    if (policy_is_on_within(rules, org, RULE_SHARING))
        TRY(add_place(out, PROMOTED, "promoted", "blocks", ""));
    if (context->settings->sharing.classifier.url) /* opting out takes nothing back from it */
        TRY(add_place(out, CLASSIFIER, "sharing", "classifier", ""));
    return KVS_OK;
}
