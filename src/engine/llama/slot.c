#include "engine/llama/slot.h"

#include <poll.h>

#include "base/clock.h"
#include "engine/llama/embed.h"

enum {
    DRAIN_POLL_MS = 10,
    DRAIN_EAGER_MS = 100,
    DRAIN_GAP_MS = 1200,
    /* An abandoned request that was never seen to run may still be on its way through the engine's
     * parser. It gets this long, plus a multiple of what the same work took for us. */
    STRAGGLER_MS = 1500,
    STRAGGLER_FACTOR = 4,
    HANDOVER_MIN_CELLS = 256,
    PACE_MIN_TOKENS = 64,
};

static void forget(slot *s) {
    s->generation = (opaque_id){0};
    s->cells = 0;
    prompt_wipe(&s->tokens);
}

static void remember(slot *s, const visit *v, slice tokens, uint64_t cells) {
    forget(s);
    buf_add(&s->tokens, tokens);
    s->generation = *pin_generation(v->pin);
    s->cells = cells;
}

static void note_use(slot *s, uint64_t cells) {
    if (cells > s->high_water)
        s->high_water = cells < s->host->traits.context ? cells : s->host->traits.context;
}

static kvs_status erase(slot *s) {
    forget(s);
    if (s->host->traits.embedding_slots)
        return embed_empty_slots(&s->host->control, s->host->traits.embedding_slots);
    return s->host->traits.erases ? control_erase(&s->host->control, s->id) : KVS_OK;
}

/* A refusal leaves the engine in a known state; silence does not. */
static kvs_status unless_refused(kvs_status status) {
    return status == KVS_DENIED ? KVS_OK : status;
}

/* Erasing drops only the engine's index of the cells. Restoring zeros replaces their bytes. */
static kvs_status overwrite(slot *s, size_t cells, bool *overwritten) {
    const slot_host *host = s->host;
    *overwritten = false;
    TRY(erase(s));
    if (host->traits.saves != SAVES_BLOCKS ||
        tray_make(&s->tray, slotfile_size(&host->traits.layout, cells)) != KVS_OK)
        return KVS_OK;
    slotfile zeros;
    slotfile_frame(&host->traits.layout, cells, (slice){0}, s->tray.bytes, &zeros);
    size_t restored = 0;
    kvs_status status = control_restore(&host->control, s->id, &restored);
    tray_drop(&s->tray);
    TRY(unless_refused(status));
    *overwritten = status == KVS_OK && restored >= cells;
    if (*overwritten)
        s->high_water = 0;
    return erase(s);
}

kvs_status slot_scrub(slot *s, bool *overwritten) {
    return overwrite(s, s->host->traits.context, overwritten);
}

/* The engine fills a slot from its first cell, so only that many need overwriting. The count is
 * rounded up, or the next org could time the length of the last one's prompt. */
static kvs_status hand_over(slot *s, const visit *v) {
    const opaque_id *org =
        opaque_id_is_set(pin_org(v->pin)) ? pin_org(v->pin) : pin_generation(v->pin);
    if (v->is_proof || opaque_id_equal(org, &s->org))
        return KVS_OK;
    bool had_owner = opaque_id_is_set(&s->org), overwritten;
    s->org = *org;
    if (!had_owner || s->high_water == 0 || s->host->traits.saves != SAVES_BLOCKS)
        return KVS_OK;
    size_t cells = HANDOVER_MIN_CELLS, context = s->host->traits.context;
    while (cells < s->high_water)
        cells *= 2;
    return overwrite(s, cells < context ? cells : context, &overwritten);
}

size_t slot_holds(const slot *s, const visit *v) {
    if (!opaque_id_equal(&s->generation, pin_generation(v->pin)) || !pin_alive(v->pin))
        return 0;
    return prompt_shared(buf_slice(&s->tokens), buf_slice(&v->prompt.tokens));
}

static bool is_stored(const slot *s, const visit *v) {
    return s->host->traits.saves != SAVES_NOTHING && pin_stores(v->pin) && pin_alive(v->pin);
}

static stash stash_for(const slot *s, visit *v) {
    return (stash){s->host->store, &s->host->traits, v->pin, &v->tally, s->token_ns, &v->publics};
}

static kvs_status restore(slot *s, const visit *v, slice tokens) {
    TRY(erase(s));
    size_t cells = 0;
    kvs_status status = control_restore(&s->host->control, s->id, &cells);
    TRY(unless_refused(status));
    note_use(s, status == KVS_OK ? cells : TOKENS_UNKNOWN);
    if (status == KVS_OK)
        remember(s, v, tokens, cells);
    return KVS_OK;
}

static kvs_status restore_if_better(slot *s, visit *v, size_t held) {
    slice tokens = buf_slice(&v->prompt.tokens);
    stash from = stash_for(s, v);
    size_t count = stash_load(&from, tokens, held, v->is_proof ? 0 : s->host->min_batch, &s->tray);
    kvs_status status = count ? restore(s, v, slice_first(tokens, count * TOKEN_BYTES)) : KVS_OK;
    tray_wipe(&s->tray);
    return status;
}

kvs_status slot_prepare(slot *s, visit *v) {
    const traits *engine_is = &s->host->traits;
    if (engine_is->embedding_slots)
        return erase(s);
    size_t count = v->prompt.tokens.len / TOKEN_BYTES;
    bool several = v->prompt.prompts > 1;
    TRY(hand_over(s, v));
    size_t held = slot_holds(s, v);
    /* The engine always computes the last token again. */
    if (held + 1 < count && (is_stored(s, v) || (v->publics.count && pin_alive(v->pin))))
        TRY(restore_if_better(s, v, held));
    held = slot_holds(s, v);
    /* Asked to step back over that token, a recurrent model aborts the engine. */
    if (held == 0 || (!engine_is->rewinds && (held == count || s->cells == count || several)))
        TRY(erase(s));
    /* Without `reuses` the engine itself drops the state: all there is where erasing is refused. */
    v->reuses = s->cells > 0 || (several && engine_is->erases && engine_is->rewinds);
    v->most_cached = several && v->reuses ? TOKENS_UNKNOWN : s->cells;
    s->to_compute = several ? 0 : count - held;
    s->prepared_us = clock_us();
    return KVS_OK;
}

/* The time includes the reply's, so the best so far is the nearest to the prompt's alone. */
static void note_pace(slot *s) {
    if (s->to_compute < PACE_MIN_TOKENS)
        return;
    uint64_t token_ns = (clock_us() - s->prepared_us) * 1000 / s->to_compute;
    if (!s->token_ns || token_ns < s->token_ns)
        s->token_ns = token_ns;
}

/* Unless it is writing tokens to it, the engine notices a closed connection only after a second in
 * which it has answered nobody. So once a stream would have ended, asking must leave such gaps, and
 * slots that drain together must ask at the same moments. */
static int pause_ms(uint64_t busy_for_ms) {
    if (busy_for_ms < DRAIN_EAGER_MS)
        return DRAIN_POLL_MS;
    return DRAIN_GAP_MS - (busy_for_ms < DRAIN_GAP_MS ? 0 : (int)(clock_ms() % DRAIN_GAP_MS));
}

/* Waits until the slot is idle and has either been seen busy or stayed idle for `quiet_ms`. The
 * context bounds how long it can be busy. */
static kvs_status drain(const slot *s, uint64_t quiet_ms, bool *seen_busy) {
    size_t count = s->host->traits.embedding_slots ? s->host->traits.embedding_slots : 1;
    for (uint64_t began = clock_ms(), idle_at = began;;) {
        uint64_t now = clock_ms();
        bool busy = false;
        TRY(control_is_busy(&s->host->control, s->id, count, &busy));
        *seen_busy |= busy;
        if (!busy && (*seen_busy || now - began >= quiet_ms))
            return KVS_OK;
        if (!busy)
            idle_at = now;
        poll(NULL, 0, pause_ms(clock_ms() - idle_at));
    }
}

static void seal_tray(slot *s, visit *v, bool complete) {
    const slot_host *host = s->host;
    if (tray_map(&s->tray) != KVS_OK || !weights_intact(&host->weights))
        return;
    stash to = stash_for(s, v);
    slotfile file;
    if (host->traits.saves == SAVES_BLOCKS && slotfile_parse(s->tray.bytes, &file) == KVS_OK &&
        slotfile_same_layout(&file.layout, &host->traits.layout)) {
        remember(s, v, file.tokens, s->cells);
        stash_save_blocks(&to, &file, v->prompt.tokens.len / TOKEN_BYTES);
    } else if (complete && v->prompt.prompts == 1) {
        stash_save_snapshot(&to, buf_slice(&v->prompt.tokens), s->tray.bytes);
    }
}

static kvs_status save(slot *s, visit *v, bool complete) {
    s->cells = TOKENS_UNKNOWN;
    if (!is_stored(s, v))
        return KVS_OK;
    size_t cells = 0;
    kvs_status status = control_save(&s->host->control, s->id, &cells);
    if (status == KVS_OK) {
        s->cells = cells;
        seal_tray(s, v, complete);
    }
    tray_wipe(&s->tray);
    return unless_refused(status);
}

/* The work done so far is saved, as a client that gave up on a long prompt tends to send it again.
 */
static kvs_status settle_abandoned(slot *s, visit *v) {
    uint64_t before = s->cells;
    bool ran = false;
    TRY(drain(s, 0, &ran));
    if (s->host->traits.erases)
        TRY(save(s, v, false));
    ran |= before != TOKENS_UNKNOWN && s->cells != TOKENS_UNKNOWN && s->cells != before;
    if (!ran || v->prompt.prompts > 1) {
        bool seen_busy = false;
        TRY(drain(s, STRAGGLER_MS + STRAGGLER_FACTOR * v->prompt.took_ms, &seen_busy));
    }
    note_use(s, ran && v->prompt.prompts == 1 ? s->cells : TOKENS_UNKNOWN);
    return erase(s);
}

kvs_status slot_settle(slot *s, visit *v, call_end end) {
    if (end == CALL_NOT_SENT)
        return KVS_OK;
    if (end == CALL_ABANDONED || end == CALL_BROKEN)
        return settle_abandoned(s, v);
    if (end == CALL_REJECTED) {
        bool seen_busy = false;
        TRY(drain(s, 0, &seen_busy));
        note_use(s, TOKENS_UNKNOWN);
        return erase(s);
    }
    if (s->host->traits.embedding_slots)
        return erase(s);
    note_pace(s);
    remember(s, v, buf_slice(&v->prompt.tokens), TOKENS_UNKNOWN);
    TRY(save(s, v, true));
    if (!v->is_proof)
        note_use(s, v->prompt.prompts == 1 ? s->cells : TOKENS_UNKNOWN);
    return KVS_OK;
}

void slot_reset(slot *s) {
    forget(s);
    tray_wipe(&s->tray);
    s->org = (opaque_id){0};
    s->high_water = 0;
}
