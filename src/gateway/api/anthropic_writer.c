/* Writes an answer as one of Anthropic's messages, or as its events. */
#include "gateway/api/anthropic.h"
#include "json/write.h"

/* A block up to its text, and the same for a delta. */
static const struct {
    const char *block, *delta;
} starts[] = {
    [BLOCK_TEXT] = {"{\"type\":\"text\",\"text\":\"", "{\"type\":\"text_delta\",\"text\":\""},
    [BLOCK_REASONING] = {"{\"type\":\"thinking\",\"signature\":\"unsigned\",\"thinking\":\"",
                         "{\"type\":\"thinking_delta\",\"thinking\":\""},
    [BLOCK_CALL] = {"{\"type\":\"tool_use\"", "{\"type\":\"input_json_delta\",\"partial_json\":\""},
};

static void write_usage(const conversion *c, buf *out) {
    uint64_t prompt = tokens_or_zero(c->tokens.prompt), cached = conversion_cached(c);
    jwrite_open(out, "usage", '{');
    jwrite_u64(out, "input_tokens", prompt > cached ? prompt - cached : 0);
    jwrite_u64(out, "cache_creation_input_tokens", 0);
    jwrite_u64(out, "cache_read_input_tokens", cached);
    jwrite_u64(out, "output_tokens", tokens_or_zero(c->tokens.completion));
    buf_u8(out, '}');
}

static void begin(conversion *c, buf *out) {
    if (c->stream) {
        answer_open_event(out, "message_start");
        jwrite_key(out, "message");
    }
    buf_u8(out, '{');
    conversion_write_id(c, "id", "msg_", out);
    jwrite_text(out, "model", c->model->name);
    buf_text(out, ",\"type\":\"message\",\"role\":\"assistant\",\"content\":[");
    if (c->stream) {
        buf_text(out, "],\"stop_reason\":null,\"stop_sequence\":null");
        write_usage(c, out);
        buf_text(out, "}}\n\n");
    }
}

static void open_block_event(const answer *a, const char *type, buf *out) {
    answer_open_event(out, type);
    jwrite_u64(out, "index", a->index);
}

static void open_block(conversion *c, buf *out) {
    const answer *a = c->state;
    if (c->stream)
        open_block_event(a, "content_block_start", out);
    jwrite_raw(out, c->stream ? "content_block" : NULL, slice_text(starts[a->open].block));
    if (a->open == BLOCK_CALL) {
        answer_write_text(out, "id", buf_slice(&a->call_id));
        answer_write_text(out, "name", buf_slice(&a->call_name));
    }
    if (c->stream)
        buf_text(out, a->open == BLOCK_CALL ? ",\"input\":{}}}\n\n" : "\"}}\n\n");
}

static void add(conversion *c, slice text, const jnode *logprobs, buf *out) {
    answer *a = c->state;
    (void)logprobs;
    if (!c->stream) {
        buf_add(a->open == BLOCK_CALL ? &a->text : out, text);
        return;
    }
    open_block_event(a, "content_block_delta", out);
    jwrite_raw(out, "delta", slice_text(starts[a->open].delta));
    buf_add(out, text);
    buf_text(out, "\"}}\n\n");
}

/* `input` must be an object, which arguments that were cut short are not. */
static void write_input(const answer *a, buf *out) {
    SCOPED(buf) json = {0};
    SCOPED(jdoc) doc = {0};
    const jnode *input = answer_parse_text(a, &json, &doc);
    jwrite_raw(out, "input", jnode_has_kind(input, J_OBJECT) ? jnode_raw(input) : SLICE("{}"));
    out->failed |= json.failed;
}

static void close_block(conversion *c, buf *out) {
    const answer *a = c->state;
    if (c->stream)
        open_block_event(a, "content_block_stop", out);
    else if (a->open == BLOCK_CALL)
        write_input(a, out);
    else
        buf_u8(out, '"');
    buf_text(out, c->stream ? "}\n\n" : "}");
}

static void write_stop(const answer *a, buf *out) {
    static const char *const reasons[] = {
        [STOP_DONE] = "end_turn",
        [STOP_LENGTH] = "max_tokens",
        [STOP_SEQUENCE] = "stop_sequence",
        [STOP_FILTER] = "refusal",
    };
    bool calls = a->has_calls && (a->stop == STOP_DONE || a->stop == STOP_SEQUENCE);
    jwrite_text(out, "stop_reason", calls ? "tool_use" : reasons[a->stop]);
    if (a->stop == STOP_SEQUENCE && !calls)
        answer_write_text(out, "stop_sequence", buf_slice(&a->stop_sequence));
    else
        jwrite_raw(out, "stop_sequence", SLICE("null"));
}

static void end(conversion *c, buf *out) {
    if (c->stream) {
        answer_open_event(out, "message_delta");
        jwrite_open(out, "delta", '{');
        write_stop(c->state, out);
        buf_u8(out, '}');
        write_usage(c, out);
        buf_text(out, "}\n\n");
        answer_open_event(out, "message_stop");
        buf_text(out, "}\n\n");
        return;
    }
    buf_u8(out, ']');
    write_stop(c->state, out);
    write_usage(c, out);
    buf_u8(out, '}');
}

const answer_writer anthropic_writer = {begin, open_block, add, close_block, end};
