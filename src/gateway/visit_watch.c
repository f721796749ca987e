/* Where a request meets the watch: responses, timing noise, and what it is seen to do. Declared in
 * visit.h. */
#include <stdlib.h>

#include "base/clock.h"
#include "crypto/random.h"
#include "gateway/visit.h"

static watch *watch_of(const visit *v) {
    return v->request.lane->gateway->parts.watch;
}

static bool crosses_users(const policy *rules) {
    return policy_value(rules, RULE_REUSE)->number < SCOPE_USER ||
           policy_value(rules, RULE_SHARING)->number;
}

static kvs_status pin_within(visit *v, const caller *who, scope_level widest, refusal *why) {
    pin_release(TAKE(v->pin));
    keyring *keys = v->request.lane->gateway->parts.keyring;
    TRY(refusal_from(keyring_pin(keys, who, v->uncached ? SCOPE_REQUEST : widest, &v->pin), NULL,
                     why));
    /* A narrowed request has been counted already, and at worst goes cold once. */
    if (widest == SCOPE_ORG && !v->uncached && pin_is_provisional(v->pin))
        return VISIT_MUST_WAIT;
    if (pin_allocated(v->pin))
        visit_log_allocation(v);
    return KVS_OK;
}

/* Only a pin tells who the user is, so a narrowed request is pinned twice. */
kvs_status visit_pin_watched(visit *v, const policy *rules, const caller *who, refusal *why) {
    TRY(pin_within(v, who, SCOPE_ORG, why));
    bool shared = crosses_users(rules);
    uint64_t retry_after_s = 0;
    kvs_status status = pass_enter(watch_of(v), &v->watch, &v->credential, v->pin, rules, shared,
                                   v->started_us / 1000, &retry_after_s);
    if (status != KVS_OK) {
        *why = refusal_of(status, status == KVS_BUSY ? "throttled" : "suspended");
        why->retry_after_s = retry_after_s;
        return status;
    }
    uint64_t noise_ms = shared ? policy_value(rules, RULE_TIMING_NOISE)->number : 0;
    v->delay_ms = noise_ms ? random_below(noise_ms + 1) : 0;
    return v->watch.narrowed ? pin_within(v, who, SCOPE_USER, why) : KVS_OK;
}

void visit_watch_read(visit *v, const jnode *body) {
    pass_read(watch_of(v), &v->watch, api_at(v->exchange->path)->route, body,
              buf_slice(&v->request.body));
}

void visit_watch_leave(visit *v, const uint64_t counts[USAGE_COUNTS]) {
    bool hung_up = !v->exchange;
    if (!visit_spends_tokens(v) || (!hung_up && strcmp(v->result, "ok") != 0))
        return;
    sighting seen = {.prompt_tokens = counts[USAGE_PROMPT],
                     .cached_tokens = counts[USAGE_CACHED],
                     .completion_tokens = counts[USAGE_COMPLETION],
                     .hung_up = hung_up,
                     .embeds = v->api->route == ROUTE_EMBEDDINGS};
    if (visit_was_recalled(v)) /* it is a guess like any other, but moves no blocks */
        seen.prompt_tokens = seen.cached_tokens = 0;
    pass_leave(watch_of(v), &v->watch, &v->credential, v->pin,
               visit_policy(v->request.lane, &v->credential).project, seen, clock_ms());
}

static void free_timer(uv_handle_t *timer) {
    free(timer);
}

void visit_hurry(visit *v) {
    if (!v->delay)
        return;
    uv_close((uv_handle_t *)TAKE(v->delay), free_timer);
    visit_run(v);
}

static void on_delay_over(uv_timer_t *timer) {
    visit_hurry(timer->data);
}

void visit_start(visit *v) {
    if (!v->delay_ms || !(v->delay = malloc(sizeof *v->delay))) {
        visit_run(v);
        return;
    }
    uv_timer_init(loop_uv(v->request.lane->loop), v->delay);
    v->delay->data = v;
    uv_timer_start(v->delay, on_delay_over, v->delay_ms, 0);
}
