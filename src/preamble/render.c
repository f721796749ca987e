#include "preamble/render.h"

#include "json/write.h"

static kvs_status write_chat(slice text, const char *ending, buf *out) {
    SCOPED(buf) content = {0};
    buf_add(&content, text);
    buf_text(&content, ending);
    TRY(buf_status(&content));
    buf_text(out, "\"messages\":[{\"role\":\"system\"");
    jwrite_slice(out, "content", buf_slice(&content));
    buf_text(out, "},{\"role\":\"user\",\"content\":\"a\"}]");
    return buf_status(out);
}

/* The text is rendered with two endings that differ from their first character. The tokens that
 * both have cannot reach past the text, whatever markers the template uses or the text holds. */
kvs_status render_common(engine *e, slice chat, slice other_chat, engine_rendering *out) {
    SCOPED(engine_rendering) other = {out->org, out->stop};
    TRY(engine_render(e, chat, out));
    TRY(engine_render(e, other_chat, &other));
    if (slice_equal(buf_slice(&out->tokens), buf_slice(&other.tokens)))
        return FAIL(KVS_INVALID, "the model's chat template leaves the system prompt out");
    size_t same = 0;
    while (same < out->tokens.len && same < other.tokens.len &&
           out->tokens.ptr[same] == other.tokens.ptr[same])
        same++;
    size_t count = same / sizeof(uint32_t);
    if (!out->block_tokens || count < out->block_tokens)
        return FAIL(KVS_INVALID, "the text ends at token %zu, inside the first block of %zu tokens",
                    count, out->block_tokens);
    out->tokens.len =
        (out->keeps_partial ? count : count - count % out->block_tokens) * sizeof(uint32_t);
    return KVS_OK;
}

kvs_status render_preamble(engine *e, slice text, engine_rendering *out) {
    SCOPED(buf) one = {0};
    SCOPED(buf) other = {0};
    TRY(write_chat(text, RENDER_ENDING, &one));
    TRY(write_chat(text, RENDER_OTHER_ENDING, &other));
    return render_common(e, buf_slice(&one), buf_slice(&other), out);
}
