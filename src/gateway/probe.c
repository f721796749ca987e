#include "gateway/probe.h"

#include "answers/stored.h"
#include "base/clock.h"
#include "base/cursor.h"
#include "json/write.h"

enum { PROBE_TIMEOUT_MS = 300000, STOP_POLL_MS = 20 };

typedef struct {
    request request;
    const api *api;
    pin *pin;
    buf body;
    buf *reply; /* may be NULL */
    uint64_t started_us, micros;
    outcome result;
    latch settled;
} probe;

static probe *probe_of(request *r) {
    return CONTAINER_OF(r, probe, request);
}

static void on_reply(request *r, slice json) {
    probe *p = probe_of(r);
    if (p->reply)
        buf_add(p->reply, json);
    p->micros = clock_us() - p->started_us;
    outcome_save(&p->result, KVS_OK);
}

static void on_refusal(request *r, const refusal *why) {
    bool rejected = why->status == 400 || why->status == 413 || why->status == 422;
    outcome_save(&probe_of(r)->result,
                 FAIL(rejected ? KVS_INVALID : KVS_UNAVAILABLE, "%s", why->message));
}

static void on_settled(request *r) {
    latch_open(&probe_of(r)->settled);
}

static kvs_status start(void *context) {
    probe *p = context;
    jdoc *doc = &p->request.lane->doc;
    TRY(jdoc_scan(doc, buf_slice(&p->body)));
    TRY(request_prepare(&p->request, p->api, p->pin, doc->root));
    p->started_us = clock_us();
    request_run(&p->request);
    return KVS_OK;
}

static kvs_status cancel(void *context) {
    request_cancel(&((probe *)context)->request);
    return KVS_OK;
}

static kvs_status run(probe *p, const probe_target *target) {
    loop *l = p->request.lane->loop;
    TRY(buf_status(&p->body));
    TRY(loop_call(l, start, p));
    while (!latch_wait_for(&p->settled, STOP_POLL_MS))
        if (latch_wait_for(target->stop, 0) ||
            (target->deadline_ms && clock_ms() >= target->deadline_ms) ||
            (target->replica && replica_epoch(target->replica) != target->epoch))
            TRY(loop_call(l, cancel, p));
    return outcome_restore(&p->result);
}

static probe probe_for(const probe_target *target, pin *p) {
    static const sink to_probe = {.reply = on_reply, .refuse = on_refusal, .settled = on_settled};
    return (probe){
        .request = {.lane = target->lane,
                    .sink = &to_probe,
                    .engine = target->engine,
                    .prove = target->replica,
                    .timeout_ms = PROBE_TIMEOUT_MS},
        .api = api_for(target->route),
        .pin = p,
        .result = {KVS_CANCELLED, "the probe was cancelled"},
        .settled = LATCH_INIT,
    };
}

static void probe_cleanup(probe *p) {
    request_cleanup(&p->request);
    buf_cleanup(&p->body);
}

kvs_status probe_send(const probe_target *target, pin *p, slice text, probe_result *out) {
    SCOPED(probe) one = probe_for(target, p);
    buf_u8(&one.body, '{');
    one.api->probe(&one.body, text);
    buf_u8(&one.body, '}');
    kvs_status status = run(&one, target);
    *out = (probe_result){one.request.conversion.tokens, one.micros};
    /* Where a reply has no count, an adapter that saw the engine's slots empty has one. */
    if (out->tokens.cached == TOKENS_UNKNOWN && target->route == ROUTE_EMBEDDINGS)
        out->tokens.cached = one.request.ticket.most_cached;
    return status;
}

kvs_status probe_prefill(const probe_target *target, pin *p, slice org, slice tokens,
                         replica **used) {
    SCOPED(probe) one = probe_for(target, p);
    one.request.org = org;
    buf_text(&one.body, "{\"max_tokens\":1,\"prompt\":[");
    for (cursor c = {tokens}; c.rest.len;)
        jwrite_u64(&one.body, NULL, cursor_u32(&c));
    buf_text(&one.body, "]}");
    TRY(run(&one, target));
    *used = one.request.ticket.replica;
    return KVS_OK;
}

static kvs_status read_vectors(const buf *reply, size_t count, buf *out) {
    SCOPED(jdoc) doc = {0};
    TRY(buf_status(reply));
    TRY(jdoc_scan(&doc, buf_slice(reply)));
    JNODE_EACH(item, jnode_get(doc.root, "data")) {
        uint64_t index = jnode_u64_or(jnode_get(item, "index"), count);
        const jnode *numbers = jnode_get(item, "embedding");
        if (index >= count || out[index].len || jnode_count(numbers) > STORED_MAX_DIMENSIONS)
            return FAIL(KVS_INVALID, "the engine gave an embedding that does not fit");
        JNODE_EACH(number, numbers) {
            double value = 0;
            vector_add(&out[index], jnode_double(number, &value) ? (float)value : 0);
        }
        TRY(buf_status(&out[index]));
    }
    return KVS_OK;
}

kvs_status probe_embed(const probe_target *target, pin *p, slice org, const slice *texts,
                       size_t count, buf *out) {
    TRY(engine_serves(target->engine, ROUTE_EMBEDDINGS));
    SCOPED(buf) reply = {0};
    SCOPED(probe) one = probe_for(target, p);
    one.request.org = org;
    one.reply = &reply;
    buf_text(&one.body, "{\"input\":[");
    for (size_t i = 0; i < count; i++)
        jwrite_slice(&one.body, NULL, texts[i]);
    buf_text(&one.body, "]}");
    TRY(run(&one, target));
    return read_vectors(&reply, count, out);
}
