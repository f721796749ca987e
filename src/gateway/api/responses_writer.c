/* Writes an answer as a response, or as its events. The closing events repeat all that came before,
 * so this keeps the text, in buffers that double. */
#include "gateway/api/openai.h"
#include "gateway/api/responses.h"
#include "json/write.h"

typedef struct {
    const char *type, *id_prefix;
    const char *part; /* the type of its one part of content, if it has that */
    const char *text; /* the member that holds its text */
    const char *delta_event, *done_event;
} item_kind;

static const item_kind message = {"message",
                                  "msg_",
                                  "output_text",
                                  "text",
                                  "response.output_text.delta",
                                  "response.output_text.done"};
static const item_kind reasoning = {"reasoning",
                                    "rs_",
                                    "reasoning_text",
                                    "text",
                                    "response.reasoning_text.delta",
                                    "response.reasoning_text.done"};
static const item_kind function_call = {"function_call",
                                        "fc_",
                                        NULL,
                                        "arguments",
                                        "response.function_call_arguments.delta",
                                        "response.function_call_arguments.done"};
static const item_kind custom_call = {"custom_tool_call",
                                      "ctc_",
                                      NULL,
                                      "input",
                                      "response.custom_tool_call_input.delta",
                                      "response.custom_tool_call_input.done"};

static const item_kind *kind_of(const responses_state *s) {
    if (s->answer.open == BLOCK_CALL)
        return s->tool.custom ? &custom_call : &function_call;
    return s->answer.open == BLOCK_TEXT ? &message : &reasoning;
}

static bool is_cut(const answer *a) {
    return a->stop == STOP_LENGTH || a->stop == STOP_FILTER;
}

static void open_event(responses_state *s, const char *type, buf *out) {
    answer_open_event(out, type);
    jwrite_u64(out, "sequence_number", s->sequence++);
}

static void close_event(buf *out) {
    buf_text(out, "}\n\n");
}

static void write_item_id(const conversion *c, const char *key, buf *out) {
    const responses_state *s = c->state;
    conversion_write_id(c, key, kind_of(s)->id_prefix, out);
    out->len -= !out->failed; /* the item's number goes inside the quotes */
    buf_decimal(out, s->answer.index);
    buf_u8(out, '"');
}

/* An event about the inside of the open item. */
static void open_inner_event(conversion *c, const char *type, buf *out) {
    responses_state *s = c->state;
    open_event(s, type, out);
    write_item_id(c, "item_id", out);
    jwrite_u64(out, "output_index", s->answer.index);
    if (kind_of(s)->part)
        buf_text(out, ",\"content_index\":0");
}

static void write_logprobs(slice entries, buf *out) {
    jwrite_open(out, "logprobs", '[');
    buf_add(out, entries);
    buf_u8(out, ']');
}

static void write_part(const responses_state *s, const char *key, slice text, buf *out) {
    jwrite_open(out, key, '{');
    jwrite_text(out, "type", kind_of(s)->part);
    answer_write_text(out, "text", text);
    if (kind_of(s) == &message) {
        buf_text(out, ",\"annotations\":[]");
        write_logprobs(buf_slice(&s->logprobs), out);
    }
    buf_u8(out, '}');
}

/* `text` is NULL for an item that has just been opened. */
static void write_item(const conversion *c, const char *key, const slice *text, buf *out) {
    const responses_state *s = c->state;
    const answer *a = &s->answer;
    const item_kind *kind = kind_of(s);
    jwrite_open(out, key, '{');
    jwrite_text(out, "type", kind->type);
    write_item_id(c, "id", out);
    jwrite_text(out, "status",
                !text                    ? "in_progress"
                : a->ending && is_cut(a) ? "incomplete"
                                         : "completed");
    if (kind->part) {
        buf_text(out, kind == &message ? ",\"role\":\"assistant\"" : ",\"summary\":[]");
        jwrite_open(out, "content", '[');
        if (text)
            write_part(s, NULL, *text, out);
        buf_u8(out, ']');
    } else {
        answer_write_text(out, "call_id", buf_slice(&a->call_id));
        answer_write_text(out, "name", s->tool.name);
        if (s->tool.space.len)
            answer_write_text(out, "namespace", s->tool.space);
        answer_write_text(out, kind->text, text ? *text : (slice){0});
    }
    buf_u8(out, '}');
}

static void write_item_event(conversion *c, const char *type, const slice *text, buf *out) {
    responses_state *s = c->state;
    open_event(s, type, out);
    jwrite_u64(out, "output_index", s->answer.index);
    write_item(c, "item", text, out);
    close_event(out);
}

static void write_part_event(conversion *c, const char *type, slice text, buf *out) {
    if (!kind_of(c->state)->part)
        return;
    open_inner_event(c, type, out);
    write_part(c->state, "part", text, out);
    close_event(out);
}

static void write_delta(conversion *c, slice text, slice logprobs, buf *out) {
    const item_kind *kind = kind_of(c->state);
    open_inner_event(c, kind->delta_event, out);
    answer_write_text(out, "delta", text);
    if (kind == &message)
        write_logprobs(logprobs, out);
    close_event(out);
}

static void open_item(conversion *c, buf *out) {
    responses_state *s = c->state;
    if (s->answer.open == BLOCK_CALL)
        s->tool = toolset_find(&s->renamed, buf_slice(&s->answer.call_name));
    if (c->stream) {
        write_item_event(c, "response.output_item.added", NULL, out);
        write_part_event(c, "response.content_part.added", (slice){0}, out);
    }
}

static void add(conversion *c, slice text, const jnode *logprobs, buf *out) {
    responses_state *s = c->state;
    buf_add(&s->answer.text, text);
    size_t start = s->logprobs.len;
    JNODE_EACH(entry, logprobs) {
        jwrite_open(&s->logprobs, NULL, '{');
        s->logprobs.failed |= shape_reply(c, openai_token_odds, entry, &s->logprobs) != KVS_OK;
        buf_u8(&s->logprobs, '}');
    }
    /* A custom tool's input lies inside the arguments, so it goes out once they are whole. */
    if (c->stream && kind_of(s) != &custom_call)
        write_delta(c, text, slice_after(buf_slice(&s->logprobs), start + (start > 0)), out);
}

static void write_closing_events(conversion *c, slice text, buf *out) {
    const responses_state *s = c->state;
    const item_kind *kind = kind_of(s);
    if (kind == &custom_call)
        write_delta(c, text, (slice){0}, out);
    open_inner_event(c, kind->done_event, out);
    answer_write_text(out, kind->text, text);
    if (kind == &message)
        write_logprobs(buf_slice(&s->logprobs), out);
    if (kind == &function_call)
        answer_write_text(out, "name", s->tool.name);
    close_event(out);
    write_part_event(c, "response.content_part.done", text, out);
    write_item_event(c, "response.output_item.done", &text, out);
}

static void close_item(conversion *c, buf *out) {
    responses_state *s = c->state;
    SCOPED(buf) json = {0};
    SCOPED(jdoc) doc = {0};
    slice text = buf_slice(&s->answer.text);
    if (kind_of(s) == &custom_call) {
        const jnode *input = jnode_get(answer_parse_text(&s->answer, &json, &doc), "input");
        text = jnode_has_kind(input, J_STRING) ? jnode_inside(input) : text;
    } else if (kind_of(s) == &function_call && !text.len) {
        text = SLICE("{}");
    }
    if (c->stream)
        write_closing_events(c, text, out);
    write_item(c, NULL, &text, &s->items);
    out->failed |= json.failed || s->items.failed || s->logprobs.failed;
    buf_clear(&s->logprobs);
}

/* Leaves the response open after its status. */
static void open_response(conversion *c, const char *event, const char *status, buf *out) {
    responses_state *s = c->state;
    if (c->stream)
        open_event(s, event, out);
    jwrite_open(out, c->stream ? "response" : NULL, '{');
    conversion_write_id(c, "id", "resp_", out);
    jwrite_u64(out, "created_at", c->created);
    jwrite_text(out, "model", c->model->name);
    buf_text(out, ",\"object\":\"response\",\"store\":false,");
    buf_add(out, buf_slice(&s->echo));
    jwrite_text(out, "status", status);
}

static void begin(conversion *c, buf *out) {
    static const char *const events[] = {"response.created", "response.in_progress"};
    for (size_t i = 0; c->stream && i < COUNT_OF(events); i++) {
        open_response(c, events[i], "in_progress", out);
        buf_text(out, ",\"output\":[]}");
        close_event(out);
    }
}

static void write_usage(const conversion *c, buf *out) {
    uint64_t prompt = tokens_or_zero(c->tokens.prompt), made = tokens_or_zero(c->tokens.completion);
    jwrite_open(out, "usage", '{');
    jwrite_u64(out, "input_tokens", prompt);
    jwrite_u64(out, "output_tokens", made);
    jwrite_u64(out, "total_tokens", prompt + made);
    buf_text(out, ",\"input_tokens_details\":{\"cache_write_tokens\":0");
    jwrite_u64(out, "cached_tokens", conversion_cached(c));
    buf_text(out, "},\"output_tokens_details\":{");
    jwrite_u64(out, "reasoning_tokens", c->reasoning_tokens);
    buf_text(out, "}}");
}

/* The official client's stream helper gives a final response only after response.completed, so an
 * answer that reached its limit ends with that event too, and its status says the rest. */
static void end(conversion *c, buf *out) {
    const responses_state *s = c->state;
    bool cut = is_cut(&s->answer);
    open_response(c, "response.completed", cut ? "incomplete" : "completed", out);
    jwrite_raw(out, "incomplete_details",
               !cut                            ? SLICE("null")
               : s->answer.stop == STOP_LENGTH ? SLICE("{\"reason\":\"max_output_tokens\"}")
                                               : SLICE("{\"reason\":\"content_filter\"}"));
    buf_text(out, ",\"error\":null,\"output\":[");
    buf_add(out, buf_slice(&s->items));
    buf_u8(out, ']');
    write_usage(c, out);
    buf_u8(out, '}');
    if (c->stream)
        close_event(out);
}

const answer_writer responses_writer = {begin, open_item, add, close_item, end};

/* Codex looks for the first of these events, and the official client raises on the second. */
void responses_error_event(conversion *c, buf *out, const refusal *why) {
    open_response(c, "response.failed", "failed", out);
    openai_write_error(out, why);
    buf_text(out, ",\"output\":[]}");
    close_event(out);
    open_event(c->state, "error", out);
    jwrite_text(out, "code", why->code);
    jwrite_text(out, "message", why->message);
    openai_write_error(out, why);
    close_event(out);
}
