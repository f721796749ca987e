#include "gateway/recording.h"

#include "answers/stored.h"
#include "json/write.h"

static bool has_choices(const conversion *c) {
    return c->api->route == ROUTE_CHAT || c->api->route == ROUTE_COMPLETIONS;
}

/* Gathering keeps neither log probabilities nor which sequence stopped a reply. */
bool recording_takes_either_form(const conversion *c, const jnode *request) {
    const jnode *logprobs = jnode_get(request, "logprobs");
    return has_choices(c) && !jnode_is_true(logprobs) && !jnode_has_kind(logprobs, J_NUMBER) &&
           !jnode_is_set(jnode_get(request, "stop"));
}

/* An engine that aborts a request still answers 200, with the text that it has so far. */
static bool ends_badly(const conversion *c, const jnode *data) {
    JNODE_EACH(choice, jnode_get(data, "choices")) {
        const jnode *reason = jnode_get(choice, "finish_reason");
        if ((jnode_is_set(reason) || !c->stream) && !jnode_is(reason, "stop") &&
            !jnode_is(reason, "length"))
            return true;
    }
    const jnode *type = jnode_get(data, "type");
    if (jnode_is(type, "message") || jnode_is(type, "message_delta"))
        return !jnode_is_set(jnode_get(c->stream ? jnode_get(data, "delta") : data, "stop_reason"));
    const jnode *status = jnode_get(c->stream ? jnode_get(data, "response") : data, "status");
    return jnode_is(status, "cancelled") || jnode_is(status, "failed");
}

void recording_add(recording *r, const conversion *c, const jnode *data) {
    r->spoilt = r->spoilt || ends_badly(c, data);
    if (r->spoilt)
        return;
    if (c->stream && r->either_form) {
        r->spoilt =
            gather_event(&r->gathered, data) != KVS_OK || r->gathered.bytes > STORED_MAX_ANSWER;
    } else if (r->bytes.len + data->len > STORED_MAX_ANSWER) {
        r->spoilt = true;
    } else if (c->stream) {
        buf_printf(&r->bytes, "data: %.*s\n\n", SLICE_ARG(jnode_raw(data)));
    } else if (has_choices(c)) {
        buf_u8(&r->bytes, '{');
        jwrite_raw(&r->bytes, "choices", jnode_raw(jnode_get(data, "choices")));
        buf_u8(&r->bytes, '}');
    } else {
        buf_add(&r->bytes, jnode_raw(data));
    }
}

/* Of a stream that was gathered, only the conversion has the counts. */
static void add_usage(const conversion *c, buf *reply) {
    reply->len--;
    jwrite_open(reply, "usage", '{');
    jwrite_u64(reply, "prompt_tokens", tokens_or_zero(c->tokens.prompt));
    jwrite_u64(reply, "completion_tokens", tokens_or_zero(c->tokens.completion));
    jwrite_u64(reply, "reasoning_tokens", c->reasoning_tokens);
    buf_text(reply, "}}");
}

bool recording_finish(recording *r, const conversion *c) {
    if (!r->spoilt && c->stream && r->either_form)
        r->spoilt = gather_write(&r->gathered, c->api->route == ROUTE_CHAT, &r->bytes) != KVS_OK;
    if (r->spoilt || !r->bytes.len)
        return false;
    if (r->either_form || (has_choices(c) && !c->stream))
        add_usage(c, &r->bytes);
    return !r->bytes.failed && r->bytes.len <= STORED_MAX_ANSWER;
}

/* One event says it all: a reply's `message` is a valid `delta`. */
static void write_as_event(const jnode *reply, buf *out) {
    buf_text(out, "data: ");
    size_t start = out->len;
    slice rest = jnode_raw(reply);
    JNODE_EACH(choice, jnode_get(reply, "choices")) {
        const jnode *message = jnode_get(choice, "message");
        if (!message)
            continue;
        const jnode *key = message - 1;
        size_t before = (size_t)(key->text - rest.ptr);
        buf_add(out, slice_first(rest, before));
        buf_text(out, "\"delta\"");
        rest = slice_after(rest, before + key->len);
    }
    buf_add(out, rest);
    for (size_t i = start; i < out->len; i++)
        if (out->ptr[i] == '\n' || out->ptr[i] == '\r')
            out->ptr[i] = ' ';
    buf_text(out, "\n\n");
}

kvs_status recording_as_events(const recording *r, jdoc *scratch, buf *out) {
    if (r->either_form) {
        TRY(jdoc_scan(scratch, buf_slice(&r->bytes)));
        write_as_event(scratch->root, out);
    } else {
        buf_add(out, buf_slice(&r->bytes));
    }
    buf_text(out, "data: [DONE]\n\n");
    return buf_status(out);
}

void recording_restart(recording *r) {
    recording_cleanup(r);
    *r = (recording){r->either_form};
}

void recording_cleanup(recording *r) {
    gathering_cleanup(&r->gathered);
    buf_cleanup(&r->bytes);
}
