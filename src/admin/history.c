#include "admin/history.h"

#include "json/write.h"

static uint64_t growth(uint64_t before, uint64_t now) {
    return now > before ? now - before : 0;
}

/* Steps without a reading, as when the process was stopped, stay as they were left: idle. */
static history_point *reach_step(history *h, uint64_t number) {
    history_point idle = {.wall_ms = h->latest.wall_ms, .tier_count = h->latest.tier_count};
    for (size_t i = 0; i < idle.tier_count; i++)
        idle.tiers[i].used = h->latest.tiers[i].used;
    while (h->newest < number) {
        idle.wall_ms += h->step_ms;
        h->steps[++h->newest % HISTORY_STEPS] = idle;
    }
    return &h->steps[h->newest % HISTORY_STEPS];
}

void history_note(history *h, const history_point *reading, uint64_t elapsed_ms) {
    history_point *step = reach_step(h, elapsed_ms / h->step_ms);
    const history_point *before = &h->latest;
    step->wall_ms = reading->wall_ms;
    step->requests += growth(before->requests, reading->requests);
    step->prompt_tokens += growth(before->prompt_tokens, reading->prompt_tokens);
    step->cached_tokens += growth(before->cached_tokens, reading->cached_tokens);
    step->tier_count = reading->tier_count;
    for (size_t i = 0; i < reading->tier_count; i++) {
        step->tiers[i].used = reading->tiers[i].used;
        step->tiers[i].hits += growth(before->tiers[i].hits, reading->tiers[i].hits);
        step->tiers[i].misses += growth(before->tiers[i].misses, reading->tiers[i].misses);
    }
    h->latest = *reading;
}

static void write_point(const history_point *point, buf *out) {
    jwrite_open(out, NULL, '{');
    jwrite_time(out, "time", point->wall_ms);
    jwrite_u64(out, "requests", point->requests);
    jwrite_u64(out, "prompt_tokens", point->prompt_tokens);
    jwrite_u64(out, "cached_tokens", point->cached_tokens);
    jwrite_open(out, "tiers", '[');
    for (size_t i = 0; i < point->tier_count; i++) {
        jwrite_open(out, NULL, '{');
        jwrite_u64(out, "used", point->tiers[i].used);
        jwrite_u64(out, "hits", point->tiers[i].hits);
        jwrite_u64(out, "misses", point->tiers[i].misses);
        buf_u8(out, '}');
    }
    buf_text(out, "]}");
}

void history_write(const history *h, buf *out) {
    jwrite_u64(out, "step_s", h->step_ms / 1000);
    jwrite_open(out, "points", '[');
    for (uint64_t number = growth(HISTORY_STEPS - 1, h->newest); number <= h->newest; number++)
        write_point(&h->steps[number % HISTORY_STEPS], out);
    buf_u8(out, ']');
}
