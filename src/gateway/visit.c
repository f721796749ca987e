/* The sink that writes a request's answer to its HTTP client. */
#include "gateway/visit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "gateway/api/openai.h"
#include "sharing/offers.h"

enum { HEADERS_ROOM = 512 };

void visit_refuse(lane *l, http_exchange *x, const api *a, const refusal *why, slice headers) {
    refusal_tally_add(&l->gateway->refusals, why);
    char body_room[1024], head_room[HEADERS_ROOM];
    SCOPED(buf) body = BUF_ON(body_room);
    SCOPED(buf) head = BUF_ON(head_room);
    (a ? a->error : openai_error)(&body, why);
    buf_add(&head, headers);
    if (why->retry_after_s)
        buf_printf(&head, "Retry-After: %llu\r\n", (unsigned long long)why->retry_after_s);
    if (why->status == 401)
        buf_text(&head, "WWW-Authenticate: Bearer\r\n");
    if (why->status == 409) /* or the official clients would repeat it, and refill the cache */
        buf_text(&head, "X-Should-Retry: false\r\n");
    http_reply(x, why->status, "application/json", buf_slice(&head), buf_slice(&body));
}

static visit *visit_of(request *r) {
    return CONTAINER_OF(r, visit, request);
}

static slice write_headers(request *r, buf *out) {
    static const char *const recalled[RECALL_RESULTS] = {
        [RECALL_BYPASS] = "bypass", "miss", "hit", "hit"};
    const conversion *c = &r->conversion;
    buf_text(out, "X-Request-Id: ");
    buf_text(out, c->id);
    if (c->dropped.len) {
        buf_text(out, "\r\nX-Kvseal-Dropped: ");
        buf_add(out, buf_slice(&c->dropped));
    }
    if (recalled[visit_of(r)->recalled])
        buf_printf(out, "\r\nX-Kvseal-Cache: %s", recalled[visit_of(r)->recalled]);
    if (c->stream) /* asks an nginx in front not to buffer */
        buf_text(out, "\r\nX-Accel-Buffering: no");
    buf_text(out, "\r\n");
    return out->failed ? (slice){0} : buf_slice(out);
}

static void note_first_byte(const visit *v) {
    metric_observe(&v->model->traffic.first_byte, clock_us() - v->started_us);
}

static http_exchange *conclude(visit *v, const char *result) {
    v->result = result;
    if (v->offer && strcmp(result, "ok") == 0 && !visit_was_recalled(v))
        offer_submit(TAKE(v->offer));
    if (v->recall && strcmp(result, "ok") == 0)
        visit_keep_answer(v);
    visit_charge(v);
    return TAKE(v->exchange);
}

static void reply(request *r, slice json) {
    char room[HEADERS_ROOM];
    SCOPED(buf) headers = BUF_ON(room);
    visit *v = visit_of(r);
    note_first_byte(v);
    http_reply_hold(v->exchange, &r->reply_claim);
    http_reply(conclude(v, "ok"), 200, "application/json", write_headers(r, &headers), json);
}

static void refuse(request *r, const refusal *why) {
    char room[HEADERS_ROOM];
    SCOPED(buf) headers = BUF_ON(room);
    visit *v = visit_of(r);
    visit_refuse(r->lane, conclude(v, why->code), v->api, why, write_headers(r, &headers));
}

static void begin(request *r) {
    char room[HEADERS_ROOM];
    SCOPED(buf) headers = BUF_ON(room);
    note_first_byte(visit_of(r));
    http_reply_begin(visit_of(r)->exchange, 200, "text/event-stream", write_headers(r, &headers));
}

static bool write_events(request *r, slice events) {
    return http_reply_write(visit_of(r)->exchange, events);
}

static void end(request *r, slice events, const refusal *why) {
    if (why)
        refusal_tally_add(&r->lane->gateway->refusals, why);
    http_reply_hold(visit_of(r)->exchange, &r->reply_claim);
    http_reply_end(conclude(visit_of(r), why ? why->code : "ok"), events);
}

static void settled(request *r) {
    lane *l = r->lane;
    visit *v = visit_of(r);
    served_model *model = v->model;
    visit_log_end(v);
    visit_free(v);
    model->running--;
    l->running--;
}

const sink visit_sink = {reply, refuse, begin, write_events, end, settled};

void visit_free(visit *v) {
    if (!v)
        return;
    visit_charge(v);
    offer_free(v->offer);
    request_cleanup(&v->request);
    recall_free(v->recall);
    visit_wait_free(v->wait);
    pin_release(v->pin);
    free(v);
}
