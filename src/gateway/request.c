/* The steps, in order: acquire, on_answered, send, on_data and on_done, release, on_settled.
 * A replica that fails before the first byte leads from on_settled back to acquire. */
#include "gateway/request.h"

#include <inttypes.h>
#include <stdio.h>

#include "engine/replica.h"
#include "gateway/recording.h"

/* A request that kills engines should not get to try them all. */
enum { MAX_ATTEMPTS = 3 };

kvs_status request_prepare(request *r, const api *a, pin *p, const jnode *body) {
    conversion_start(&r->conversion, a, engine_model(r->engine), p);
    r->conversion.media_hosts = TAKE(r->media_hosts);
    r->relay = (relay){.conversion = &r->conversion, .ticket = &r->ticket, .doc = &r->lane->doc};
    buf_reserve(&r->body, jnode_raw(body).len + 128);
    TRY(a->request(&r->conversion, body, &r->body));
    r->body_size = r->body.len;
    return buf_status(&r->body);
}

static void drop_body(request *r) {
    buf_cleanup(&r->body);
    budget_release(&r->claim);
}

void request_cleanup(request *r) {
    drop_body(r);
    budget_release(&r->reply_claim);
    relay_cleanup(&r->relay);
    conversion_cleanup(&r->conversion);
    pin_release(r->stand_in);
    while (r->public_count)
        pin_release(r->public_pins[--r->public_count]);
}

static buf *fresh_output(request *r) {
    buf_clear(&r->lane->output);
    return &r->lane->output;
}

/* `events` holds what may still go out before the error. */
static void fail_after(request *r, buf *events, const refusal *why) {
    if (r->answered)
        return;
    r->answered = true;
    if (!r->begun) {
        r->sink->refuse(r, why);
        return;
    }
    r->conversion.api->error_event(&r->conversion, events, why);
    r->sink->end(r, buf_slice(events), why);
}

static void fail(request *r, refusal why) {
    fail_after(r, fresh_output(r), &why);
}

static refusal erased(void) {
    return refusal_of(FAIL(KVS_ERASED, "the request was cancelled, as its scope was erased"), NULL);
}

static void next_step(request *r, void (*step)(job *)) {
    r->step.run = step;
    loop_post(r->lane->loop, &r->step);
}

static void on_answered(job *j);
static void on_settled(job *j);

static void post_answered(ticket *t) {
    next_step(CONTAINER_OF(t, request, ticket), on_answered);
}

static void post_settled(ticket *t) {
    next_step(CONTAINER_OF(t, request, ticket), on_settled);
}

static void acquire(request *r) {
    r->ticket = (ticket){
        .route = r->conversion.api->route,
        .pin = r->stand_in ? r->stand_in : r->conversion.pin,
        .public_pins = r->public_pins,
        .public_count = r->public_count,
        .body = buf_slice(&r->body),
        .org = r->org,
        .prove = r->prove,
        .avoid = r->ticket.avoid,
        .answered = post_answered,
        .settled = post_settled,
    };
    r->state = REQUEST_WAITING;
    r->attempts++;
    engine_acquire(r->engine, &r->ticket);
}

static void release(request *r, call_end end) {
    http_call_cancel(&r->call);
    r->reached_engine |= end == CALL_COMPLETE || end == CALL_ABANDONED || r->begun;
    if (r->answered)
        drop_body(r);
    r->state = REQUEST_RELEASED;
    r->ticket.end = end;
    token_counts told = r->conversion.tokens;
    r->ticket.cached_tokens = told.cached;
    if (told.prompt != TOKENS_UNKNOWN && told.cached < told.prompt)
        r->ticket.computed_tokens = told.prompt - told.cached;
    engine_release(r->engine, &r->ticket);
}

static void on_settled(job *j) {
    request *r = CONTAINER_OF(j, request, step);
    budget_release(&r->reply_claim);
    if (!r->answered) {
        relay_cleanup(&r->relay);
        if (r->relay.recording)
            recording_restart(r->relay.recording);
        acquire(r);
        return;
    }
    pin_watch_stop(r->conversion.pin, &r->watch);
    loop_unpost(r->lane->loop, &r->on_death);
    lane_trim(r->lane);
    r->sink->settled(r);
}

/* Marks the replica to be avoided, if the request can go on to another. */
static bool fail_over(request *r) {
    uint64_t avoid = r->ticket.avoid | (uint64_t)1 << replica_index(r->ticket.replica);
    if (r->begun || r->prove || r->attempts >= MAX_ATTEMPTS)
        return false;
    replica *other;
    for (size_t i = 0; (other = engine_replica(r->engine, i)); i++) {
        if (!(avoid >> i & 1) && replica_epoch(other)) {
            r->ticket.avoid = avoid;
            return true;
        }
    }
    return false;
}

static void engine_lost(request *r, kvs_status status) {
    bool slow = status == KVS_TIMEOUT;
    r->reached_engine |= slow && r->call.sent;
    if (slow || !fail_over(r)) {
        status_prefix("the engine of model %s did not answer", r->conversion.model->name);
        fail(r, (refusal){slow ? 504 : 502, slow ? "engine_timeout" : "engine_lost",
                          status_message()});
    }
    release(r, !r->call.sent ? CALL_NOT_SENT : slow ? CALL_ABANDONED : CALL_BROKEN);
}

static bool is_stream(const request *r) {
    return r->conversion.stream && r->call.event_stream && r->call.status / 100 == 2;
}

/* Held back until there is an event to send: up to then, a failure can still get its own status. */
static void begin(request *r, const buf *events) {
    if (r->begun || !events->len)
        return;
    r->begun = true;
    drop_body(r);
    r->sink->begin(r);
}

kvs_status request_claim_reply(request *r, size_t bytes, refusal *why) {
    kvs_status status = budget_raise(&r->lane->gateway->replies, r->org, bytes, &r->reply_claim);
    if (status != KVS_OK)
        budget_release(&r->reply_claim);
    return refusal_from(status, "too_many_large_replies", why);
}

/* Fails the request if there is no room for so much of its reply. */
static bool hold_reply(request *r, size_t bytes) {
    refusal why;
    if (request_claim_reply(r, bytes, &why) == KVS_OK)
        return true;
    r->reached_engine = true;
    fail(r, why);
    return false;
}

static void on_data(http_call *call, buf *received) {
    request *r = CONTAINER_OF(call, request, call);
    if (!is_stream(r)) {
        if (received->len > RELAY_MAX_REPLY) {
            r->reached_engine = true;
            status_set("the engine's reply is larger than %d bytes", RELAY_MAX_REPLY);
            fail(r, (refusal){502, "bad_engine_reply", status_message()});
            release(r, CALL_ABANDONED);
        } else if (!hold_reply(r, received->len)) {
            release(r, CALL_ABANDONED);
        }
        return;
    }
    buf *events = fresh_output(r);
    kvs_status status = relay_events(&r->relay, received, events);
    begin(r, events);
    if (status != KVS_OK) {
        r->reached_engine = true;
        fail_after(r, events, &r->relay.why);
        release(r, CALL_ABANDONED);
    } else if (events->len && !r->sink->write(r, buf_slice(events))) {
        http_call_pause(call, true);
    }
}

/* Comes before the reply's last bytes, so that an instant repeat finds the engine's state saved or
 * being saved. */
static void complete(request *r) {
    r->answered = true;
    release(r, CALL_COMPLETE);
}

static void end_stream(request *r, buf *received) {
    buf *events = fresh_output(r);
    kvs_status status = relay_events(&r->relay, received, events);
    if (status == KVS_OK)
        status = relay_end(&r->relay, events);
    begin(r, events);
    if (status == KVS_OK) {
        complete(r);
        r->sink->end(r, buf_slice(events), NULL);
        return;
    }
    fail_after(r, events, &r->relay.why);
    release(r, CALL_REJECTED);
}

static void end_whole(request *r, slice body) {
    buf *json = fresh_output(r);
    int code = r->call.status;
    if (relay_whole(&r->relay, code, body, json) != KVS_OK) {
        if ((code != 429 && code < 500) || !fail_over(r))
            fail(r, r->relay.why);
        release(r, CALL_REJECTED);
        return;
    }
    budget_release(&r->reply_claim); /* the client's reply may be much smaller than the engine's */
    if (!hold_reply(r, json->len)) {
        release(r, CALL_COMPLETE);
    } else {
        complete(r);
        r->sink->reply(r, buf_slice(json));
    }
}

static void send_to_engine(request *r, bool fresh);

static void on_done(http_call *call, kvs_status status, buf *received) {
    request *r = CONTAINER_OF(call, request, call);
    if (call->stale)
        send_to_engine(r, true);
    else if (status != KVS_OK)
        engine_lost(r, status);
    else if (is_stream(r))
        end_stream(r, received);
    else
        end_whole(r, buf_slice(received));
}

static void send_to_engine(request *r, bool fresh) {
    static const http_call_events events = {on_data, on_done};
    char room[TICKET_MEMBERS_MAX + 2];
    buf tail = BUF_ON(room); /* the ticket's members go in before the body's closing brace */
    if (r->ticket.members[0])
        buf_u8(&tail, ',');
    buf_text(&tail, r->ticket.members);
    buf_u8(&tail, '}');
    http_post post = {
        .to = r->ticket.endpoint,
        .path = engine_route_path(r->ticket.route),
        .headers = r->headers,
        .body = {slice_make(r->body.ptr, r->body.len - 1), buf_slice(&tail)},
        .timeout_ms = r->timeout_ms,
        .fresh = fresh,
    };
    r->state = REQUEST_SENT;
    kvs_status status = http_call_send(&r->call, &r->lane->client, &post, &events);
    if (status != KVS_OK)
        engine_lost(r, status);
}

/* A generation that expired, or went with a neighbour's erasure, costs a recompute and no more. */
static void refused_by_engine(request *r, kvs_status status) {
    r->state = REQUEST_RELEASED;
    if (status != KVS_ERASED || r->stand_in || pin_ephemeral(&r->stand_in) != KVS_OK) {
        refusal why = refusal_of(status, status == KVS_INVALID ? "engine_refused" : NULL);
        why.quotes_engine = status == KVS_INVALID;
        fail(r, why);
    }
    next_step(r, on_settled);
}

/* The adapter counted the tokens itself, so there is nothing to send. */
static void answer_count(request *r) {
    char json[64];
    (void)snprintf(json, sizeof json, "{\"input_tokens\":%" PRIu64 "}", r->ticket.prompt_tokens);
    r->call.status = 200;
    end_whole(r, slice_text(json));
}

static void on_answered(job *j) {
    request *r = CONTAINER_OF(j, request, step);
    if (pin_caller_erased(r->conversion.pin))
        fail(r, erased());
    kvs_status status = outcome_restore(&r->ticket.result);
    if (status != KVS_OK)
        refused_by_engine(r, status);
    else if (r->answered)
        release(r, CALL_NOT_SENT);
    else if (r->ticket.endpoint)
        send_to_engine(r, false);
    else
        answer_count(r);
}

void request_cancel(request *r) {
    r->answered = true;
    if (r->state == REQUEST_WAITING)
        engine_cancel(r->engine, &r->ticket);
    else if (r->state == REQUEST_SENT)
        release(r, CALL_ABANDONED);
}

void request_resume(request *r) {
    http_call_pause(&r->call, false);
}

static void on_death(job *j) {
    request *r = CONTAINER_OF(j, request, on_death);
    r->reached_engine |= r->state == REQUEST_SENT;
    fail(r, erased());
    request_cancel(r);
}

static void post_death(pin_watch *watch) {
    request *r = CONTAINER_OF(watch, request, watch);
    loop_post(r->lane->loop, &r->on_death);
}

void request_run(request *r) {
    r->on_death.run = on_death;
    r->watch = (pin_watch){.died = post_death, .caller_only = true};
    if (!pin_watch_start(r->conversion.pin, &r->watch))
        post_death(&r->watch);
    acquire(r);
}
