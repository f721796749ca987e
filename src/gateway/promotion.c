#include "gateway/promotion.h"

#include "preamble/render.h"
#include "store/pinned.h"
#include "json/write.h"

/* One org's promoted blocks may take this fraction of the memory. */
enum { ORG_PARTS = 4 };

static kvs_status render(promotion_site *at, const promotion *work, engine_rendering *out) {
    SCOPED(cleartext) one = {0};
    SCOPED(cleartext) other = {0};
    outline_write(work->outline, work->cut, RENDER_ENDING, &one);
    outline_write(work->outline, work->cut, RENDER_OTHER_ENDING, &other);
    TRY(buf_status(&one));
    TRY(buf_status(&other));
    *out = (engine_rendering){slice_text(work->sent->org), &at->cancel};
    return render_common(at->engine, buf_slice(&one), buf_slice(&other), out);
}

/* It names no user: the prefix is several users' by now. */
static kvs_status log_promotion(const promotion_site *at, const promotion *work, slice tokens) {
    const sharing_settings *s = screen_settings(work->leave->rules);
    SCOPED(buf) details = {0};
    jwrite_text(&details, "model", engine_model(at->engine)->name);
    jwrite_u64(&details, "tokens", tokens.len / sizeof(uint32_t));
    jwrite_u64(&details, "min_users", s->min_users);
    jwrite_bool(&details, "classified", s->classifier.url != NULL);
    TRY(buf_status(&details));
    return audit_append(at->lane->gateway->parts.log,
                        &(audit_record){"promotion", slice_text(work->sent->org),
                                        slice_text(work->sent->project),
                                        .details = buf_slice(&details)});
}

static kvs_status compute(promotion_site *at, const promotion *work) {
    SCOPED(engine_rendering) rendering = {0};
    TRY(render(at, work, &rendering));
    slice tokens = buf_slice(&rendering.tokens);
    if (work->is_new)
        TRY(log_promotion(at, work, tokens));
    probe_target target = {at->lane, at->engine, .route = ROUTE_COMPLETIONS, .stop = &at->stop};
    replica *used;
    return probe_prefill(&target, work->leave->generation, rendering.org, tokens, &used);
}

kvs_status promotion_run(promotion_site *at, const promotion *work) {
    pinned *blocks = store_pinned(at->lane->gateway->parts.store);
    pin *generation = work->leave->generation;
    uint64_t memory = screen_settings(work->leave->rules)->memory;
    TRY(pinned_extend(blocks, generation, (pinned_limits){memory, memory / ORG_PARTS, true}));
    kvs_status status = compute(at, work);
    pinned_close(blocks, generation);
    if (!pin_alive(generation)) /* it may have been freed before it was opened here */
        pinned_forget(blocks, generation);
    TRY(status);
    if (!pinned_state_of(blocks, generation).blocks)
        return FAIL(KVS_UNAVAILABLE, "the engine handed over no block");
    return KVS_OK;
}
