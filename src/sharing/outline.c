#include "sharing/outline.h"

#include <sys/param.h>

#include "json/write.h"

/* A zero-width space. A search sees two parts apart with it, and joined once it is unmasked. */
#define BETWEEN_PARTS "\xe2\x80\x8b"

/* What a chat template reads beside the messages. */
static const char *const TEMPLATE_INPUTS[] = {"tools", "chat_template_kwargs", "reasoning_effort"};

static void write_inputs(const outline *o, buf *out) {
    for (size_t i = 0; o->messages && i < COUNT_OF(TEMPLATE_INPUTS); i++) {
        const jnode *value = jnode_get(o->request.root, TEMPLATE_INPUTS[i]);
        if (value)
            jwrite_raw(out, TEMPLATE_INPUTS[i], jnode_raw(value));
    }
}

/* Opens the message's object with all but its content. NULL stands for the system text's. */
static void write_head(const jnode *message, buf *out) {
    jwrite_open(out, NULL, '{');
    if (!message)
        jwrite_text(out, "role", "system");
    JNODE_EACH_KEY(key, message) {
        if (jnode_is(key, "content"))
            continue;
        jwrite_raw(out, NULL, jnode_raw(key));
        buf_u8(out, ':');
        buf_add(out, jnode_raw(key + 1));
    }
}

static bool is_text(const jnode *content) {
    JNODE_EACH(part, content)
        if (!jnode_is(jnode_get(part, "type"), "text") ||
            !jnode_has_kind(jnode_get(part, "text"), J_STRING))
            return false;
    return !jnode_is_set(content) || content->kind == J_STRING || content->kind == J_ARRAY;
}

static void add_cut(outline *o, size_t content, size_t end, size_t message) {
    outline_cut cut = {(uint32_t)content, (uint32_t)end, (uint32_t)message, end == o->text.len};
    if (end <= OUTLINE_REACH)
        buf_add(&o->cuts, SLICE_OF(cut));
}

/* Half a word has other tokens than the whole, and the block that ends in it would never be hit. */
static size_t word_end_near(slice text, size_t at) {
    for (size_t end = at; end + OUTLINE_STEP / 4 > at; end--)
        if (text.ptr[end] == ' ' || text.ptr[end] == '\n')
            return end;
    return cleartext_floor(text, at);
}

static void add_message(outline *o, size_t number, const jnode *message, const jnode *content) {
    buf_u8(&o->text, '\n');
    write_head(message, &o->text);
    buf_text(&o->text, "}\n");
    size_t start = o->text.len;
    if (jnode_has_kind(content, J_STRING))
        jnode_unescape(content, &o->text);
    JNODE_EACH(part, content) {
        if (part != content + 1)
            buf_text(&o->text, BETWEEN_PARTS);
        jnode_unescape(jnode_get(part, "text"), &o->text);
    }
    for (size_t at = start + OUTLINE_STEP; at < o->text.len; at += OUTLINE_STEP)
        add_cut(o, start, word_end_near(buf_slice(&o->text), at), number);
    add_cut(o, start, o->text.len, number);
}

/* Other routes have tools in forms that an engine does not render on request. */
static const jnode *find_system(const jnode *root) {
    const jnode *system = jnode_get(root, "system");
    if (jnode_count(jnode_get(root, "tools")))
        return NULL;
    return system ? system : jnode_get(root, "instructions");
}

kvs_status outline_read(slice body, bool is_chat, outline *out) {
    TRY(jdoc_scan(&out->request, body));
    TRY(cleartext_reserve(&out->text, 2 * body.len + OUTLINE_STEP));
    out->messages = is_chat ? jnode_get(out->request.root, "messages") : NULL;
    out->system = is_chat ? NULL : find_system(out->request.root);
    write_inputs(out, &out->text);
    if (out->system && is_text(out->system))
        add_message(out, 0, NULL, out->system);
    size_t number = 0;
    JNODE_EACH(message, out->messages) {
        if (message->kind != J_OBJECT || !is_text(jnode_get(message, "content")))
            break;
        add_message(out, number++, message, jnode_get(message, "content"));
    }
    TRY(buf_status(&out->text));
    return buf_status(&out->cuts);
}

void outline_cleanup(outline *o) {
    cleartext_cleanup(&o->text);
    cleartext_cleanup(&o->request.scratch);
    buf_cleanup(&o->cuts);
    jdoc_cleanup(&o->request);
}

/* Writes as much of the string as `*left` allows, and takes that from it. The string that uses it
 * up gets the ending, if there is one, and the result is then true. */
static bool write_string(const jnode *string, const char *key, size_t *left, const char *ending,
                         buf *out) {
    SCOPED(cleartext) text = {0};
    if (cleartext_reserve(&text, jnode_raw(string).len + OUTLINE_STEP) == KVS_OK && string)
        jnode_unescape(string, &text);
    bool is_last = ending && *left <= text.len;
    text.len = MIN(text.len, *left);
    *left -= text.len;
    if (is_last)
        buf_text(&text, ending);
    jwrite_slice(out, key, buf_slice(&text));
    out->failed |= text.failed;
    return is_last;
}

/* `left` is how many bytes of the outline's text the content may take. */
static void write_content(const jnode *content, size_t left, const char *ending, buf *out) {
    if (!jnode_count(content)) {
        write_string(jnode_has_kind(content, J_STRING) ? content : NULL, "content", &left, ending,
                     out);
        return;
    }
    jwrite_open(out, "content", '[');
    JNODE_EACH(part, content) {
        jwrite_open(out, NULL, '{');
        jwrite_text(out, "type", "text");
        bool was_last = write_string(jnode_get(part, "text"), "text", &left, ending, out);
        buf_u8(out, '}');
        if (was_last)
            break;
        left -= MIN(left, sizeof BETWEEN_PARTS - 1);
    }
    buf_u8(out, ']');
}

void outline_write(const outline *o, const outline_cut *cut, const char *ending, buf *out) {
    write_inputs(o, out);
    jwrite_open(out, "messages", '[');
    const jnode *last = NULL;
    size_t number = 0;
    JNODE_EACH(message, o->messages) {
        last = message;
        if (number++ == cut->message)
            break;
        write_head(message, out);
        write_content(jnode_get(message, "content"), SIZE_MAX, NULL, out);
        buf_u8(out, '}');
    }
    write_head(last, out);
    write_content(last ? jnode_get(last, "content") : o->system, cut->end - cut->content, ending,
                  out);
    buf_u8(out, '}');
    const jnode *role = jnode_get(last, "role");
    if (!jnode_is(role, "user") && !jnode_is(role, "tool"))
        jwrite_raw(out, NULL, SLICE("{\"role\":\"user\",\"content\":\"a\"}"));
    buf_u8(out, ']');
}
