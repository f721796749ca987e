#include "watch/prompt_text.h"

#include "base/text.h"
#include "json/escape.h"

typedef struct {
    excerpt *out;
    size_t body_size;
    bool canonical;
} reader;

static void add_shortest(buf *out, uint32_t code_point) {
    static const char letters[128] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                      ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    if (code_point < sizeof letters && letters[code_point]) {
        buf_u8(out, '\\');
        buf_u8(out, (uint8_t)letters[code_point]);
    } else {
        text_utf8_add(out, code_point);
    }
}

/* Nothing grows by this, so room for the body, taken once, keeps earlier pieces where they are. */
static slice respell(const reader *r, slice text) {
    buf *out = &r->out->rewritten;
    if (!out->cap && !buf_reserve(out, r->body_size))
        return text;
    size_t start = out->len;
    while (text.len) {
        const uint8_t *escape = memchr(text.ptr, '\\', text.len);
        size_t plain = escape ? (size_t)(escape - text.ptr) : text.len;
        buf_add(out, slice_first(text, plain));
        text = slice_after(text, plain);
        if (escape) {
            uint32_t code_point = 0;
            text = slice_after(text, escape_read(text, &code_point));
            add_shortest(out, code_point);
        }
    }
    return slice_after(buf_slice(out), start);
}

static void add_string(const reader *r, const jnode *node) {
    slice text = jnode_inside(node);
    excerpt_add(r->out, text.len && r->canonical && node->respelled ? respell(r, text) : text);
}

/* Only what reaches the engine may count, or a member that is dropped would disguise a prompt. */
static void add_content(const reader *r, const jnode *content) {
    add_string(r, content);
    JNODE_EACH(part, content) {
        bool is_result = jnode_is(jnode_get(part, "type"), "tool_result");
        const jnode *text = jnode_get(part, is_result ? "content" : "text");
        add_string(r, text);
        JNODE_EACH(inner, text)
            add_string(r, jnode_get(inner, "text"));
    }
}

static void add_messages(const reader *r, const jnode *messages) {
    add_string(r, messages);
    JNODE_EACH(message, messages) {
        bool is_output = jnode_is(jnode_get(message, "type"), "function_call_output");
        const jnode *output = is_output ? jnode_get(message, "output") : NULL;
        add_content(r,
                    output && !jnode_get(message, "role") ? output : jnode_get(message, "content"));
    }
}

/* Strings and token ids, at any depth. */
static void add_plain(const reader *r, const jnode *prompt) {
    for (size_t i = 0; prompt && i < prompt->size; i++) {
        if (prompt[i].kind == J_NUMBER)
            excerpt_add(r->out, jnode_raw(&prompt[i]));
        else
            add_string(r, &prompt[i]);
    }
}

void prompt_text_read(excerpt *e, engine_route route, const jnode *body, bool canonical) {
    reader r = {e, jnode_raw(body).len, canonical};
    if (route == ROUTE_COMPLETIONS || route == ROUTE_EMBEDDINGS) {
        add_plain(&r, jnode_get(body, route == ROUTE_COMPLETIONS ? "prompt" : "input"));
        return;
    }
    if (route != ROUTE_CHAT)
        add_content(&r, jnode_get(body, route == ROUTE_RESPONSES ? "instructions" : "system"));
    add_messages(&r, jnode_get(body, route == ROUTE_RESPONSES ? "input" : "messages"));
}
