/* What a chat or completions reply may carry to a client. Engines add timings, slots and ids of
 * their own, which say how other tenants use them. */
#include "gateway/api/openai.h"

#include "json/write.h"

static const field function_call[] = {{"name", IS_STRING | IS_NULL}, {"arguments", IS_STRING}, {0}};

static const field tool_call[] = {
    {"index", IS_NUMBER},
    {"id", IS_STRING},
    {"type", IS_STRING},
    {"function", IS_OBJECT, function_call},
    {0},
};

static const field message[] = {
    {"role", IS_STRING},
    {"content", IS_STRING | IS_NULL},
    {"tool_calls", IS_ARRAY, tool_call},
    {"reasoning_content", IS_STRING},
    {"reasoning", IS_STRING},
    {"refusal", IS_STRING},
    {0},
};

const field openai_token_odds[] = {
    {"token", IS_STRING},
    {"logprob", IS_NUMBER | IS_NULL},
    {"bytes", IS_ARRAY | IS_NULL, shape_plain},
    {"top_logprobs", IS_ARRAY, openai_token_odds},
    {0},
};

static const field logprobs[] = {
    {"content", IS_ARRAY | IS_NULL, openai_token_odds},
    {"tokens", IS_ARRAY, shape_plain},
    {"token_logprobs", IS_ARRAY, shape_plain},
    {"top_logprobs", IS_ARRAY},
    {"text_offset", IS_ARRAY, shape_plain},
    {0},
};

static const field choice[] = {
    {"index", IS_NUMBER},
    {"delta", IS_OBJECT, message},
    {"finish_reason", IS_STRING | IS_NULL},
    {"logprobs", IS_OBJECT | IS_NULL, logprobs},
    {"message", IS_OBJECT, message},
    {"text", IS_STRING},
    {0},
};

static const field completion[] = {{"choices", IS_ARRAY, choice}, {0}};

static bool carries_output(const jnode *one) {
    const jnode *delta = jnode_get(one, "delta");
    JNODE_EACH_KEY(key, delta)
        if ((jnode_inside(key + 1).len || key[1].size > 1) && !jnode_is(key, "role"))
            return true;
    return !delta && jnode_inside(jnode_get(one, "text")).len > 0;
}

static void note(uint64_t *total, const jnode *count, bool adds) {
    uint64_t tokens = jnode_u64_or(count, TOKENS_UNKNOWN);
    if (tokens != TOKENS_UNKNOWN)
        *total = tokens + (adds ? tokens_or_zero(*total) : 0);
}

void openai_count(conversion *c, const jnode *reply) {
    bool running = false;
    JNODE_EACH(one, jnode_get(reply, "choices")) {
        c->pieces += carries_output(one);
        running = c->stream && !jnode_is_set(jnode_get(one, "finish_reason"));
    }
    const jnode *usage = jnode_get(reply, "usage");
    if (!jnode_is_set(usage))
        return;
    token_counts *t = &c->tokens;
    const jnode *details = jnode_get(usage, "prompt_tokens_details");
    /* llama-server counts each of several prompts apart. */
    bool adds = c->model->engine == ENGINE_LLAMA_SERVER && c->api->route == ROUTE_COMPLETIONS;
    note(&t->prompt, jnode_get(usage, "prompt_tokens"), adds);
    note(&t->completion, jnode_get(usage, "completion_tokens"), adds);
    note(&t->cached, jnode_get(details, "cached_tokens"), adds);
    details = jnode_get(usage, "completion_tokens_details");
    c->reasoning_tokens = jnode_u64_or(jnode_get(details ? details : usage, "reasoning_tokens"), 0);
    if (running && t->completion < c->pieces) /* a running count covers only its own choice */
        t->completion = c->pieces;
}

static void write_usage(const conversion *c, buf *out) {
    uint64_t prompt = tokens_or_zero(c->tokens.prompt), made = tokens_or_zero(c->tokens.completion);
    jwrite_open(out, "usage", '{');
    jwrite_u64(out, "prompt_tokens", prompt);
    jwrite_u64(out, "completion_tokens", made);
    jwrite_u64(out, "total_tokens", prompt + made);
    jwrite_open(out, "prompt_tokens_details", '{');
    jwrite_u64(out, "cached_tokens", conversion_cached(c));
    if (c->reasoning_tokens) {
        buf_text(out, "},\"completion_tokens_details\":{");
        jwrite_u64(out, "reasoning_tokens", c->reasoning_tokens);
    }
    buf_text(out, "}}");
}

static void open_completion(const conversion *c, buf *out) {
    bool chat = c->api->route == ROUTE_CHAT;
    buf_u8(out, '{');
    conversion_write_id(c, "id", chat ? "chatcmpl-" : "cmpl-", out);
    buf_text(out, !chat       ? ",\"object\":\"text_completion\""
                  : c->stream ? ",\"object\":\"chat.completion.chunk\""
                              : ",\"object\":\"chat.completion\"");
    jwrite_u64(out, "created", c->created);
    jwrite_text(out, "model", c->model->name);
}

static kvs_status reply(conversion *c, const jnode *body, buf *out) {
    if (!jnode_has_kind(jnode_get(body, "choices"), J_ARRAY))
        return FAIL(KVS_INVALID, "it has no `choices`");
    openai_count(c, body);
    open_completion(c, out);
    TRY(shape_reply(c, completion, body, out));
    write_usage(c, out);
    buf_u8(out, '}');
    return KVS_OK;
}

static kvs_status event(conversion *c, const jnode *data, buf *out) {
    openai_count(c, data);
    if (!jnode_at(jnode_get(data, "choices"), 0))
        return KVS_OK;
    buf_text(out, "data: ");
    open_completion(c, out);
    TRY(shape_reply(c, completion, data, out));
    buf_text(out, "}\n\n");
    return KVS_OK;
}

/* Usage comes once and last, as from OpenAI, however often the engine reported it. */
static void finish(conversion *c, buf *out) {
    if (c->wants_usage) {
        buf_text(out, "data: ");
        open_completion(c, out);
        buf_text(out, ",\"choices\":[]");
        write_usage(c, out);
        buf_text(out, "}\n\n");
    }
    buf_text(out, "data: [DONE]\n\n");
}

static const char *error_type(int status) {
    switch (status) {
    case 401:
        return "authentication_error";
    case 403:
        return "permission_error";
    case 429:
        return "rate_limit_error";
    default:
        return status >= 500 ? "server_error" : "invalid_request_error";
    }
}

void openai_write_error(buf *out, const refusal *why) {
    jwrite_open(out, "error", '{');
    jwrite_text(out, "message", why->message);
    jwrite_text(out, "type", error_type(why->status));
    if (why->param)
        jwrite_text(out, "param", why->param);
    else
        jwrite_raw(out, "param", SLICE("null"));
    jwrite_text(out, "code", why->code);
    buf_u8(out, '}');
}

void openai_error(buf *out, const refusal *why) {
    buf_u8(out, '{');
    openai_write_error(out, why);
    buf_u8(out, '}');
}

static void error_event(conversion *c, buf *out, const refusal *why) {
    (void)c;
    buf_text(out, "data: ");
    openai_error(out, why);
    buf_text(out, "\n\n");
}

void openai_probe_chat(buf *out, slice text) {
    buf_text(out, "\"max_tokens\":1,\"messages\":[{\"role\":\"user\"");
    jwrite_slice(out, "content", text);
    buf_text(out, "}]");
}

static void probe_completions(buf *out, slice text) {
    buf_text(out, "\"max_tokens\":1");
    jwrite_slice(out, "prompt", text);
}

const api openai_chat = {
    .path = "/v1/chat/completions",
    .route = ROUTE_CHAT,
    .request = openai_chat_request,
    .reply = reply,
    .event = event,
    .finish = finish,
    .error = openai_error,
    .error_event = error_event,
    .probe = openai_probe_chat,
};

const api openai_completions = {
    .path = "/v1/completions",
    .route = ROUTE_COMPLETIONS,
    .request = openai_completions_request,
    .reply = reply,
    .event = event,
    .finish = finish,
    .error = openai_error,
    .error_event = error_event,
    .probe = probe_completions,
};
