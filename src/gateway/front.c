#include "gateway/front.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/encode.h"
#include "gateway/api/openai.h"
#include "gateway/identify.h"
#include "gateway/self_erase.h"
#include "gateway/visit.h"
#include "json/write.h"

#define MODELS_PATH "/v1/models"

static void refuse(lane *l, http_exchange *x, kvs_status status, const char *code) {
    refusal why = refusal_of(status, code);
    visit_log_refusal(l, NULL, NULL, &why);
    visit_refuse(l, x, api_at(x->path), &why, (slice){0});
}

static void refuse_method(lane *l, http_exchange *x, const char *allowed) {
    status_set("this route takes only %s", allowed);
    refusal why = {405, "method_not_allowed", status_message()};
    SCOPED(buf) header = {0};
    buf_printf(&header, "Allow: %s\r\n", allowed);
    visit_log_refusal(l, NULL, NULL, &why);
    visit_refuse(l, x, api_at(x->path), &why, buf_slice(&header));
}

static void reply_json(http_exchange *x, int status, slice json) {
    http_reply(x, status, "application/json", (slice){0}, json);
}

static void write_model(buf *out, const served_model *model) {
    jwrite_open(out, NULL, '{');
    jwrite_text(out, "id", engine_model(model->engine)->name);
    buf_text(out, ",\"object\":\"model\",\"created\":0,\"owned_by\":\"kvseal\"}");
}

static kvs_status describe_models(const lane *l, const http_exchange *x, const policy *rules,
                                  buf *out) {
    if (slice_is(x->path, MODELS_PATH)) {
        buf_text(out, "{\"object\":\"list\",\"data\":[");
        for (size_t i = 0; i < l->lineup->model_count; i++) {
            const served_model *model = l->lineup->models[i];
            if (rule_lists(policy_value(rules, RULE_MODELS), engine_model(model->engine)->name))
                write_model(out, model);
        }
        buf_text(out, "]}");
        return buf_status(out);
    }
    SCOPED(buf) name = {0};
    if (!decode_percent(&name, slice_after(x->path, sizeof MODELS_PATH)))
        return FAIL(KVS_INVALID, "the path has a wrong percent escape");
    served_model *model;
    TRY(served_find(l->lineup, rules, buf_slice(&name), &model));
    write_model(out, model);
    return buf_status(out);
}

static kvs_status list_models(lane *l, const http_exchange *x, buf *out, refusal *why) {
    credential key;
    TRY(refusal_from(identify_sender(l, x, &key), NULL, why));
    const policy *rules = visit_policy(l, &key).project;
    TRY(refusal_from(visit_check_network(l, x, rules), VISIT_WRONG_NETWORK, why));
    kvs_status status = describe_models(l, x, rules, out);
    return refusal_from(status, status == KVS_NOT_FOUND ? "model_not_found" : NULL, why);
}

static void serve_models(lane *l, http_exchange *x) {
    SCOPED(buf) json = {0};
    refusal why;
    if (list_models(l, x, &json, &why) == KVS_OK) {
        reply_json(x, 200, buf_slice(&json));
        return;
    }
    visit_log_refusal(l, NULL, NULL, &why);
    visit_refuse(l, x, NULL, &why, (slice){0});
}

static void serve_live(lane *l, http_exchange *x) {
    (void)l;
    reply_json(x, 200, SLICE("{\"status\":\"ok\"}"));
}

/* Needs no key, so it gives no cause. */
static void serve_health(lane *l, http_exchange *x) {
    if (gateway_health(l->gateway) == KVS_OK) {
        serve_live(l, x);
        return;
    }
    SCOPED(buf) json = {0};
    openai_error(&json,
                 &(refusal){503, "unavailable", "kvseal is not ready; `kvseal status` says why"});
    reply_json(x, 503, buf_slice(&json));
}

static const char *advise(slice path) {
    if (slice_starts(path, "/v1/v1/"))
        return "this client adds /v1 itself, so take /v1 off its base URL";
    return slice_starts(path, "/v1/") ? "kvseal does not serve it, see docs/api.md"
                                      : "a base URL ends in /v1";
}

static void serve_page(lane *l, http_exchange *x) {
    void (*serve)(lane *, http_exchange *) = NULL;
    if (slice_is(x->path, "/live"))
        serve = serve_live;
    else if (slice_is(x->path, "/health"))
        serve = serve_health;
    else if (slice_is(x->path, MODELS_PATH) || slice_starts(x->path, MODELS_PATH "/"))
        serve = serve_models;

    if (!serve)
        refuse(l, x, FAIL(KVS_NOT_FOUND, "there is no such route; %s", advise(x->path)), NULL);
    else if (!slice_is(x->method, "GET") && !slice_is(x->method, "HEAD"))
        refuse_method(l, x, "GET, HEAD");
    else
        serve(l, x);
}

static kvs_status open_visit(lane *l, http_exchange *x, const api *a) {
    credential key;
    TRY(identify_sender(l, x, &key));
    visit *v = calloc(1, sizeof *v);
    if (!v)
        return FAIL_NO_MEMORY();
    v->exchange = x;
    v->api = a;
    v->credential = key;
    v->started_us = clock_us();
    v->request.lane = l;
    v->request.sink = &visit_sink;
    v->request.org = slice_text(v->credential.org);
    v->request.timeout_ms = l->lineup->settings->timeouts.engine_ms;
    x->owner = v;
    return KVS_OK;
}

static void turn_away(visit *v, const refusal *why) {
    visit_charge(v);
    visit_log_refusal(v->request.lane, &v->credential, v->pin, why);
    visit_refuse(v->request.lane, v->exchange, v->api, why, (slice){0});
    visit_free(v);
}

static bool is_erasure(const http_exchange *x) {
    return slice_is(x->path, SELF_ERASE_PATH);
}

/* Whatever can be refused without the body is refused here, so nobody uploads without a key. */
static void on_head(void *context, http_exchange *x) {
    lane *l = context;
    const api *a = api_at(x->path);
    kvs_status status;
    refusal why;
    if (!a && !is_erasure(x))
        serve_page(l, x);
    else if (!slice_is(x->method, "POST"))
        refuse_method(l, x, "POST");
    else if (!a)
        self_erase_head(l, x);
    else if ((status = open_visit(l, x, a)) != KVS_OK)
        refuse(l, x, status, NULL);
    else if (visit_enter(x->owner, &why) != KVS_OK)
        turn_away(x->owner, &why);
}

static void on_progress(http_exchange *x) {
    if (is_erasure(x)) {
        self_erase_progress(x);
        return;
    }
    visit *v = x->owner;
    request *r = &v->request;
    kvs_status status = budget_raise(&r->lane->gateway->bodies, r->org, x->body.len, &r->claim);
    refusal why;
    if (refusal_from(status, "too_many_large_requests", &why) != KVS_OK)
        turn_away(v, &why);
}

static void admit(visit *v) {
    lane *l = v->request.lane;
    refusal why;
    kvs_status status = visit_admit(v, &why);
    lane_trim(l);
    if (status == VISIT_MUST_WAIT &&
        (status = refusal_from(visit_wait_start(v, admit), NULL, &why)) == KVS_OK)
        return;
    buf_cleanup(&v->exchange->body);
    if (status != KVS_OK) {
        turn_away(v, &why);
        return;
    }
    l->admitted++;
    l->running++;
    v->model->running++;
    l->dropped_fields += v->request.conversion.dropped_count;
    visit_start(v);
}

static void on_body(void *context, http_exchange *x) {
    (void)context;
    if (is_erasure(x))
        self_erase_body(x);
    else
        admit(x->owner);
}

static void on_gone(http_exchange *x) {
    if (is_erasure(x)) {
        self_erase_gone(x);
        return;
    }
    visit *v = x->owner;
    v->exchange = NULL;
    v->result = "client-left";
    visit_hurry(v);
    if (v->recalling)
        return;
    if (v->request.state == REQUEST_NEW) {
        visit_free(v);
        return;
    }
    request_cancel(&v->request);
    visit_charge(v);
}

static void on_drained(http_exchange *x) {
    request_resume(&((visit *)x->owner)->request);
}

static void describe(buf *out, slice path, int status, const char *message) {
    const api *a = api_at(path);
    const char *code = status == 408                    ? "request_timeout"
                       : status == 413 || status == 431 ? "request_too_large"
                       : status == 503                  ? "unavailable"
                                                        : "invalid_http";
    (a ? a->error : openai_error)(out, &(refusal){status, code, message});
}

const http_handler front_handler = {
    .head = on_head,
    .progress = on_progress,
    .body = on_body,
    .gone = on_gone,
    .drained = on_drained,
    .describe = describe,
};
