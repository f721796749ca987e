/* A tenant's request and the response cache. Declared in visit.h. */
#include <stdlib.h>

#include "answers/keys.h"
#include "gateway/visit.h"

static bool asks_to_bypass(const http_exchange *x) {
    static const char header[] = "cache-control";
    for (size_t i = 0; i < http_header_count(x, header); i++) {
        for (slice rest = http_header_at(x, header, i); rest.len;) {
            slice directive = slice_trim(slice_split(&rest, ','));
            if (slice_is_nocase(directive, "no-cache") || slice_is_nocase(directive, "no-store"))
                return true;
        }
    }
    return false;
}

static bool takes(const visit *v, const jnode *body) {
    const conversion *c = &v->request.conversion;
    return visit_spends_tokens(v) && c->api->route != ROUTE_EMBEDDINGS && !c->fetches_media &&
           answer_is_repeatable(body) && !asks_to_bypass(v->exchange) && pin_stores(v->pin);
}

static served_model *find_embeddings(const lineup *u) {
    const char *name = u->settings->cache.embeddings_model;
    for (size_t i = 0; name && i < u->model_count; i++)
        if (strcmp(engine_model(u->models[i]->engine)->name, name) == 0)
            return u->models[i];
    return NULL;
}

static void on_found(job *j);

void visit_plan_recall(visit *v, const policy *rules, const jnode *body) {
    uint64_t reuse = policy_value(rules, RULE_RESPONSES)->number;
    if (reuse == RESPONSES_OFF)
        return;
    v->recalled = RECALL_BYPASS;
    if (!takes(v, body) || !(v->recall = calloc(1, sizeof *v->recall)))
        return;
    const request *r = &v->request;
    const cache_settings *cache = &r->lane->lineup->settings->cache;
    *v->recall = (recall){
        .lane = r->lane,
        .pin = pin_retain(v->pin),
        .conversion = &r->conversion,
        .request = buf_slice(&r->body),
        .org = r->org,
        .engine = r->engine,
        /* Behind a key that names no user there may be many people, and a near match would give
         * one of them an answer to another's words. */
        .semantic = reuse == RESPONSES_SEMANTIC && v->named,
        .policy = policy_digest(r->lane->policy, r->org, rules),
        .ttl_ms = cache->response_ttl_ms,
        .similarity = cache->similarity,
        .found.run = on_found,
        .owner = v,
    };
}

static void ask_engine(visit *v) {
    if (v->recalled == RECALL_MISS) {
        recording_restart(&v->recall->recording);
        v->request.relay.recording = &v->recall->recording;
    } else {
        recall_free(TAKE(v->recall));
    }
    if (v->recalled != RECALL_OFF)
        recall_count(v->request.lane->gateway->recalls, v->recalled);
    request_run(&v->request);
}

void visit_run(visit *v) {
    /* Not before now: a reload may have replaced it during the timing noise. */
    if (v->recall && v->recall->semantic &&
        (v->embeddings = find_embeddings(v->request.lane->lineup)))
        v->recall->embeddings = v->embeddings->engine;
    if (!v->recall || !recall_look_up(v->recall)) {
        ask_engine(v);
        return;
    }
    v->recalling = true;
    if (v->embeddings) /* keeps a reload from stopping it */
        v->embeddings->running++;
}

static kvs_status replay(request *r, const recording *kept, buf *out) {
    r->ticket = (ticket){.prompt_tokens = TOKENS_UNKNOWN, .most_cached = TOKENS_UNKNOWN};
    r->conversion.replayed = true;
    if (!r->conversion.stream)
        return relay_whole(&r->relay, 200, buf_slice(&kept->bytes), out);
    SCOPED(buf) events = {0};
    TRY(recording_as_events(kept, &r->lane->doc, &events));
    TRY(relay_events(&r->relay, &events, out));
    return relay_end(&r->relay, out);
}

static void answer_from_cache(visit *v) {
    request *r = &v->request;
    SCOPED(buf) out = {0};
    refusal why;
    kvs_status status = refusal_from(replay(r, &v->recall->recording, &out), NULL, &why);
    if (status == KVS_OK)
        status = request_claim_reply(r, out.len, &why);
    recall_free(TAKE(v->recall));
    recall_count(r->lane->gateway->recalls, v->recalled);
    r->conversion.tokens.cached = r->conversion.tokens.prompt;
    r->state = REQUEST_RELEASED;
    if (status != KVS_OK) {
        r->sink->refuse(r, &why);
    } else if (r->conversion.stream) {
        r->sink->begin(r);
        r->sink->end(r, buf_slice(&out), NULL);
    } else {
        r->sink->reply(r, buf_slice(&out));
    }
    lane_trim(r->lane);
    r->sink->settled(r);
}

static void on_found(job *j) {
    visit *v = CONTAINER_OF(j, recall, found)->owner;
    v->recalling = false;
    if (v->embeddings)
        v->embeddings->running--;
    if (!v->exchange) {
        v->request.sink->settled(&v->request);
        return;
    }
    v->recalled = pin_alive(v->pin) ? v->recall->result : RECALL_BYPASS;
    if (visit_was_recalled(v))
        answer_from_cache(v);
    else
        ask_engine(v);
}

void visit_keep_answer(visit *v) {
    v->request.relay.recording = NULL;
    /* A restart or a fail-over since the lookup may have led to other weights. */
    digest model;
    if (engine_identity(v->request.engine, &model) && digest_equal(&model, &v->recall->model) &&
        recording_finish(&v->recall->recording, &v->request.conversion))
        recall_save(TAKE(v->recall));
}
