/* What a request is charged, in limits, usage and metrics. Declared in visit.h. */
#include <sys/param.h>

#include "base/clock.h"
#include "gateway/visit.h"
#include "watch/reach.h"

enum { BYTES_PER_TOKEN = 4 };

/* Far above any real request. It keeps a faulty engine from overflowing the sums. */
#define MOST_REPORTED UINT64_C(1000000000)

bool visit_spends_tokens(const visit *v) {
    return v->api->route != ROUTE_COUNT_TOKENS && v->api->route != ROUTE_CHAT_TOKENS;
}

uint64_t visit_estimate_prompt(const visit *v) {
    uint64_t context = v->request.conversion.model->context;
    return MIN(v->request.body_size / BYTES_PER_TOKEN + 1,
               context ? context : VISIT_MOST_ESTIMATED);
}

static uint64_t known_or(uint64_t tokens, uint64_t otherwise) {
    return tokens == TOKENS_UNKNOWN ? otherwise : MIN(tokens, MOST_REPORTED);
}

static void count_tokens(const visit *v, uint64_t counts[USAGE_COUNTS]) {
    const conversion *c = &v->request.conversion;
    uint64_t prompt = known_or(c->tokens.prompt, v->request.ticket.prompt_tokens);
    if (prompt == TOKENS_UNKNOWN)
        prompt = counts[USAGE_ESTIMATED] = visit_estimate_prompt(v);
    counts[USAGE_PROMPT] = prompt;
    counts[USAGE_CACHED] = MIN(known_or(c->tokens.cached, 0), prompt);
    counts[USAGE_COMPLETION] = known_or(c->tokens.completion, 0);
    /* A stream that was cut may have reported its count only at the start. */
    if (!c->finished || c->tokens.completion == TOKENS_UNKNOWN)
        counts[USAGE_COMPLETION] = MAX(counts[USAGE_COMPLETION], c->pieces);
}

static void count_in_metrics(const visit *v, const uint64_t counts[USAGE_COUNTS]) {
    traffic *t = &v->model->traffic;
    traffic_end end = strcmp(v->result, "ok") == 0 ? TRAFFIC_OK
                      : v->exchange                ? TRAFFIC_FAILED
                                                   : TRAFFIC_CLIENT_LEFT;
    t->ends[end]++;
    for (size_t i = USAGE_PROMPT; i <= USAGE_COMPLETION; i++)
        t->counts[i] += counts[i];
    metric_observe(&t->duration, clock_us() - v->started_us);
}

void visit_charge(visit *v) {
    if (v->charged)
        return;
    v->charged = true;
    const request *r = &v->request;
    limits_time now = limits_now();
    usage_row row = {now.wall_ms / CALENDAR_DAY_MS, slice_text(v->credential.org),
                     slice_text(v->credential.project), SLICE_OF(v->credential.id)};
    if (r->reached_engine || r->begun || visit_was_recalled(v)) {
        row.model = slice_text(r->conversion.model->name);
        row.counts[USAGE_REQUESTS] = 1;
        row.counts[USAGE_UNNAMED] = !v->named;
        if (visit_spends_tokens(v))
            count_tokens(v, row.counts);
        visit_watch_leave(v, row.counts);
        meter_add(r->lane->gateway->parts.meter, lane_index(r->lane), &row);
    }
    reach_end(r->lane->gateway->parts.reach, TAKE(v->sample),
              row.counts[USAGE_PROMPT] - row.counts[USAGE_ESTIMATED], row.counts[USAGE_CACHED]);
    limits_leave(&v->pass, row.counts[USAGE_PROMPT] + row.counts[USAGE_COMPLETION], now);
    if (r->state != REQUEST_NEW)
        count_in_metrics(v, row.counts);
}
