/* Admission: scan the body, find the model, pin the caller's generation, rebuild, log. */
#include <stdio.h>

#include "base/encode.h"
#include "gateway/identify.h"
#include "gateway/primer.h"
#include "gateway/promoter.h"
#include "gateway/visit.h"
#include "sharing/commons.h"

static kvs_status scan_body(visit *v) {
    slice coding = http_header(v->exchange, "content-encoding");
    if (coding.len && !slice_is_nocase(coding, "identity"))
        return FAIL(KVS_INVALID, "compressed bodies are not supported; send plain JSON");
    slice text = buf_slice(&v->exchange->body);
    if (slice_starts(text, "\xef\xbb\xbf")) /* as Windows tools save a file for curl */
        text = slice_after(text, 3);
    if (slice_starts(text, "\xff\xfe") || slice_starts(text, "\xfe\xff"))
        return FAIL(KVS_INVALID, "the body is UTF-16; send it as UTF-8");
    jdoc *doc = &v->request.lane->doc;
    TRY(jdoc_scan(doc, text));
    return doc->root->kind == J_OBJECT ? KVS_OK
                                       : FAIL(KVS_INVALID, "the body must be a JSON object");
}

static kvs_status find_model(visit *v, const policy *rules, const jnode *name) {
    if (!jnode_has_kind(name, J_STRING))
        return FAIL(KVS_INVALID, "`model` must be a string; GET /v1/models lists the names");
    SCOPED(buf) scratch = {0};
    TRY(served_find(v->request.lane->lineup, rules, jnode_string(name, &scratch), &v->model));
    engine *e = v->request.engine = v->model->engine;
    if (!engine_offers(e, v->api->route) && v->api->through_chat)
        v->api = v->api->through_chat;
    return engine_serves(e, v->api->route);
}

/* The key is checked before pinning, so that a slow upload cannot bring an erased scope back, and
 * after, since an erasure revokes keys before it kills pins. */
static kvs_status pin_caller(visit *v, const policy *rules, refusal *why) {
    const lane *l = v->request.lane;
    caller who;
    SCOPED(buf) names = {0};
    TRY(refusal_from(identify_caller(l, v->exchange, l->doc.root, &v->credential, &names, &who),
                     NULL, why));
    v->named = !opaque_id_equal(&who.user_id, &v->credential.id);
    TRY(refusal_from(identify_recheck(l, &v->credential), NULL, why));
    TRY(visit_pin_watched(v, rules, &who, why));
    v->request.public_count = primer_lend(v->model->primer, &who.path, v->request.public_pins);
    return refusal_from(identify_recheck(l, &v->credential), NULL, why);
}

/* W3C Trace Context, version 00. Anything else is left out, as the specification asks. */
static void pass_trace_on(visit *v) {
    static const char pattern[] = "00-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
    slice value = http_header(v->exchange, "traceparent");
    if (value.len != sizeof pattern - 1)
        return;
    for (size_t i = 0; i < value.len; i++)
        if (pattern[i] == 'x' ? decode_hex_digit(value.ptr[i]) < 0
                              : value.ptr[i] != (uint8_t)pattern[i])
            return;
    int length = snprintf(v->trace, sizeof v->trace, "traceparent: %.*s\r\n", SLICE_ARG(value));
    v->request.headers = slice_make(v->trace, (size_t)length);
}

kvs_status visit_admit(visit *v, refusal *why) {
    request *r = &v->request;
    TRY(refusal_from(scan_body(v), "invalid_json", why));
    const jnode *body = r->lane->doc.root;

    policy_pair rules = visit_policy(r->lane, &v->credential);
    kvs_status status = find_model(v, rules.project, jnode_get(body, "model"));
    TRY(refusal_from(status, status == KVS_NOT_FOUND ? "model_not_found" : NULL, why));

    pass_trace_on(v);
    TRY(pin_caller(v, rules.project, why));

    r->media_hosts = &policy_value(rules.project, RULE_MEDIA_HOSTS)->items;
    status = refusal_from(request_prepare(r, v->api, v->pin, body), NULL, why);
    why->param = r->conversion.param;
    TRY(status);
    TRY(visit_reserve(v, rules, body, why));
    visit_watch_read(v, body);
    if (commons_wanted(rules.project) && !v->watch.narrowed)
        v->offer = promoter_admit(v->model->promoter, &v->credential, r);
    visit_sample_reach(v, rules.project, body);
    visit_plan_recall(v, rules.project, body);
    return refusal_from(visit_log_start(v), "log_unwritable", why);
}
