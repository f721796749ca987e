#include "gateway/api/gather.h"

#include "gateway/api/answer.h"
#include "gateway/api/openai.h"
#include "json/write.h"

/* Text stays escaped. The arguments of the last call are left open, to be added to. */
typedef struct {
    buf text, reasoning, calls, finish_reason;
    uint64_t call_count;
    const char *reasoning_key;
} choice;

static size_t count_of(const gathering *g) {
    return g->choices.len / sizeof(choice);
}

static choice *choice_at(const gathering *g, size_t index) {
    return (choice *)(void *)g->choices.ptr + index;
}

static kvs_status add_call(choice *to, const jnode *call) {
    const jnode *function = jnode_get(call, "function");
    uint64_t index = jnode_u64_or(jnode_get(call, "index"), 0);
    if (index == to->call_count) {
        buf_text(&to->calls, to->call_count++ ? "\"}},{" : "{");
        answer_write_text(&to->calls, "id", jnode_inside(jnode_get(call, "id")));
        buf_text(&to->calls, ",\"type\":\"function\",\"function\":{");
        answer_write_text(&to->calls, "name", jnode_inside(jnode_get(function, "name")));
        jwrite_open(&to->calls, "arguments", '"');
    } else if (!to->call_count || index != to->call_count - 1) {
        return FAIL(KVS_INVALID, "it mixes the arguments of several tool calls");
    }
    buf_add(&to->calls, jnode_inside(jnode_get(function, "arguments")));
    return KVS_OK;
}

/* Engines differ in its name. */
static void add_reasoning(choice *to, const jnode *delta) {
    const char *key =
        jnode_is_set(jnode_get(delta, "reasoning_content")) ? "reasoning_content" : "reasoning";
    slice text = jnode_inside(jnode_get(delta, key));
    buf_add(&to->reasoning, text);
    if (text.len)
        to->reasoning_key = key;
}

kvs_status gather_event(gathering *g, const jnode *data) {
    JNODE_EACH(piece, jnode_get(data, "choices")) {
        uint64_t index = jnode_u64_or(jnode_get(piece, "index"), 0);
        if (index >= OPENAI_MAX_PROMPTS)
            return FAIL(KVS_INVALID, "it has more choices than were asked for");
        for (const choice empty = {0}; count_of(g) <= index;) {
            buf_add(&g->choices, SLICE_OF(empty));
            TRY(buf_status(&g->choices));
        }
        choice *to = choice_at(g, index);
        size_t before = to->text.len + to->reasoning.len;
        const jnode *delta = jnode_get(piece, "delta");
        buf_add(&to->text,
                jnode_inside(delta ? jnode_get(delta, "content") : jnode_get(piece, "text")));
        add_reasoning(to, delta);
        g->bytes += to->text.len + to->reasoning.len - before;
        if (!to->finish_reason.len)
            buf_add(&to->finish_reason, jnode_inside(jnode_get(piece, "finish_reason")));
        JNODE_EACH(call, jnode_get(delta, "tool_calls"))
            TRY(add_call(to, call));
    }
    return KVS_OK;
}

static void write_message(const choice *from, buf *out) {
    jwrite_raw(out, "message", SLICE("{\"role\":\"assistant\""));
    answer_write_text(out, "content", buf_slice(&from->text));
    if (from->reasoning.len)
        answer_write_text(out, from->reasoning_key, buf_slice(&from->reasoning));
    if (from->call_count) {
        jwrite_open(out, "tool_calls", '[');
        buf_add(out, buf_slice(&from->calls));
        buf_text(out, "\"}}]");
    }
    buf_u8(out, '}');
}

kvs_status gather_write(const gathering *g, bool chat, buf *out) {
    buf_text(out, "{\"choices\":[");
    for (size_t i = 0; i < count_of(g); i++) {
        const choice *from = choice_at(g, i);
        if (from->text.failed || from->reasoning.failed || from->calls.failed)
            return FAIL_NO_MEMORY();
        if (!from->finish_reason.len)
            return FAIL(KVS_INVALID, "it has a choice that did not finish");
        jwrite_raw(out, NULL, SLICE("{\"logprobs\":null"));
        jwrite_u64(out, "index", i);
        answer_write_text(out, "finish_reason", buf_slice(&from->finish_reason));
        if (chat)
            write_message(from, out);
        else
            answer_write_text(out, "text", buf_slice(&from->text));
        buf_u8(out, '}');
    }
    buf_text(out, "]}");
    return buf_status(out);
}

void gathering_cleanup(gathering *g) {
    for (size_t i = 0; i < count_of(g); i++) {
        choice *one = choice_at(g, i);
        buf_cleanup(&one->text);
        buf_cleanup(&one->reasoning);
        buf_cleanup(&one->calls);
        buf_cleanup(&one->finish_reason);
    }
    buf_cleanup(&g->choices);
}
