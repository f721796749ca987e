/* What a chat or completions request may carry to an engine. */
#include "gateway/api/bounds.h"
#include "gateway/api/media.h"
#include "gateway/api/openai.h"
#include "gateway/api/schema.h"
#include "json/write.h"

enum { MAX_CHOICES = 128, MAX_TOP_LOGPROBS = 20 };

/* TensorRT-LLM refuses a request with a field that it does not declare. */
enum { TENSORRT = 1 << ENGINE_TENSORRT_LLM };

static kvs_status write_choices(conversion *c, const jnode *value, buf *out) {
    uint64_t n = jnode_u64_or(value, 0);
    if (n < 1 || n > MAX_CHOICES)
        return SHAPE_REFUSE(c, "n", "must be a whole number from 1 to 128");
    if (n > 1 && c->model->engine == ENGINE_LLAMA_SERVER)
        return SHAPE_REFUSE(c, "n",
                            "must be 1 for this model, as its engine would take other tenants' "
                            "slots; send one request for each choice");
    jwrite_u64(out, "n", n);
    return KVS_OK;
}

static kvs_status write_top(conversion *c, const char *key, const jnode *value, buf *out) {
    if (jnode_u64_or(value, UINT64_MAX) > MAX_TOP_LOGPROBS)
        return SHAPE_REFUSE(c, key, "must be a whole number from 0 to 20");
    jwrite_raw(out, key, jnode_raw(value));
    return KVS_OK;
}

kvs_status openai_write_top_logprobs(conversion *c, const jnode *value, buf *out) {
    return write_top(c, "top_logprobs", value, out);
}

static kvs_status write_logprobs(conversion *c, const jnode *value, buf *out) {
    return write_top(c, "logprobs", value, out);
}

static kvs_status note_stream_options(conversion *c, const jnode *value, buf *out) {
    static const field options[] = {{"include_usage", IS_BOOL}, {"include_obfuscation"}, {0}};
    (void)out;
    c->wants_usage = jnode_is_true(jnode_get(value, "include_usage"));
    return shape_check(c, options, "stream_options", value);
}

static const field json_schema[] = {
    {"name", IS_STRING},
    {"description", IS_STRING},
    {"schema", IS_OBJECT, .write = schema_write},
    {"strict", IS_BOOL},
    {0},
};

static const field response_format[] = {
    {"type", IS_STRING},
    {"json_schema", IS_OBJECT, json_schema},
    {"schema", IS_OBJECT, .write = schema_write},
    {0},
};

const field openai_kept_back[] = {
    {"model"},
    {"user"},
    {"safety_identifier"},
    {"metadata"},
    {"prompt_cache_key"},
    {"prompt_cache_retention"},
    {"store"},
    {"service_tier"},
    {0},
};

static const field sampling[] = {
    {"stream", IS_BOOL, .write = shape_note_stream},
    {"stream_options", IS_OBJECT, .write = note_stream_options},
    {"n", IS_NUMBER, .write = write_choices},
    {"max_tokens", IS_NUMBER, .write = shape_later},
    {"max_completion_tokens", IS_NUMBER, .write = shape_later},
    {"temperature", IS_NUMBER},
    {"top_p", IS_NUMBER},
    {"top_k", IS_NUMBER},
    {"min_p", IS_NUMBER},
    {"seed", IS_NUMBER},
    {"stop", IS_STRING | IS_ARRAY, shape_plain},
    {"presence_penalty", IS_NUMBER},
    {"frequency_penalty", IS_NUMBER},
    {"repetition_penalty", IS_NUMBER, .write = bounds_write_penalty},
    {"repeat_penalty", IS_NUMBER, .not_for = TENSORRT},
    {"logit_bias", IS_OBJECT, .write = shape_later},
    {"ignore_eos", IS_BOOL},
    {"response_format", IS_OBJECT, response_format},
    {"prompt_embeds", .refused = "is not supported; send text"},
    {NULL, .shape = openai_kept_back},
};

static kvs_status write_content(conversion *c, const jnode *value, buf *out) {
    static const field text[] = {
        {"type", IS_STRING}, {"text", IS_STRING}, {"refusal", IS_STRING}, {"cache_control"}, {0}};
    if (value->kind != J_ARRAY) {
        jwrite_raw(out, "content", jnode_raw(value));
        return KVS_OK;
    }
    jwrite_open(out, "content", '[');
    JNODE_EACH(part, value) {
        const jnode *type = jnode_get(part, "type");
        if (jnode_is(type, "text") || jnode_is(type, "refusal"))
            TRY(shape_object(c, text, "content", NULL, part, out));
        else
            TRY(media_write_part(c, part, out));
    }
    buf_u8(out, ']');
    return KVS_OK;
}

/* Few chat templates know the role that OpenAI renamed. */
static kvs_status write_role(conversion *c, const jnode *value, buf *out) {
    (void)c;
    jwrite_raw(out, "role", jnode_is(value, "developer") ? SLICE("\"system\"") : jnode_raw(value));
    return KVS_OK;
}

static const field function_call[] = {
    {"name", IS_STRING}, {"arguments", IS_STRING | IS_OBJECT}, {0}};

static const field tool_call[] = {
    {"id", IS_STRING}, {"type", IS_STRING}, {"function", IS_OBJECT, function_call}, {"index"}, {0},
};

static const field message[] = {
    {"role", IS_STRING, .write = write_role},
    {"content", IS_STRING | IS_ARRAY | IS_NULL, .write = write_content},
    {"name", IS_STRING},
    {"tool_calls", IS_ARRAY, tool_call},
    {"tool_call_id", IS_STRING},
    {"reasoning_content", IS_STRING},
    {"reasoning", IS_STRING},
    {"refusal"},
    {"annotations"},
    {"function_call", .refused = "is obsolete; use `tool_calls`"},
    {0},
};

static const field function[] = {
    {"name", IS_STRING},
    {"description", IS_STRING},
    {"parameters", IS_OBJECT, .write = schema_write_parameters},
    {"strict", IS_BOOL, .not_for = TENSORRT},
    {0},
};

static kvs_status write_tool_type(conversion *c, const jnode *value, buf *out) {
    if (!jnode_is(value, "function"))
        return SHAPE_REFUSE(c, "tools", "and `tool_choice` take only the type function here");
    jwrite_text(out, "type", "function");
    return KVS_OK;
}

static const field tool[] = {
    {"type", IS_STRING, .write = write_tool_type},
    {"function", IS_OBJECT, function},
    {"cache_control"},
    {0},
};

/* Engines hand these to the template and to the code around it, so only known switches pass. */
static const field template_switches[] = {
    {"enable_thinking", IS_BOOL},
    {"thinking", IS_BOOL},
    {"reasoning_effort", IS_STRING},
    {0},
};

static const field chat[] = {
    {"messages", IS_ARRAY, message},
    {"logprobs", IS_BOOL},
    {"top_logprobs", IS_NUMBER, .write = openai_write_top_logprobs},
    {"tools", IS_ARRAY, tool},
    {"tool_choice", IS_STRING | IS_OBJECT, tool},
    {"parallel_tool_calls", IS_BOOL, .not_for = TENSORRT},
    {"reasoning_effort", IS_STRING},
    {"chat_template_kwargs", IS_OBJECT, template_switches},
    {"functions", .refused = "is obsolete; use `tools`"},
    {"function_call", .refused = "is obsolete; use `tool_choice`"},
    {"audio", .refused = "is not supported"},
    {"web_search_options", .refused = "is not supported"},
    {NULL, .shape = sampling},
};

/* Engines take objects here too, with media and options of their own inside. */
kvs_status openai_write_prompt(conversion *c, const char *key, const jnode *value, buf *out) {
    if (value->kind == J_ARRAY && !shape_holds_only(value, J_NUMBER)) {
        bool fits = shape_holds_only(value, J_STRING) || shape_holds_only(value, J_ARRAY);
        JNODE_EACH(item, value)
            fits = fits && (item->kind == J_STRING || shape_holds_only(item, J_NUMBER));
        if (!fits || jnode_count(value) > OPENAI_MAX_PROMPTS)
            return SHAPE_REFUSE(c, key,
                                "must be a string, an array of tokens, or 1 to 2048 of either");
    }
    TRY(bounds_check_tokens(c, key, value));
    jwrite_raw(out, key, jnode_raw(value));
    return KVS_OK;
}

static kvs_status write_prompt(conversion *c, const jnode *value, buf *out) {
    return openai_write_prompt(c, "prompt", value, out);
}

static kvs_status check_best_of(conversion *c, const jnode *value, buf *out) {
    (void)out;
    return jnode_u64_or(value, 0) == 1 ? KVS_OK : SHAPE_REFUSE(c, "best_of", "must be 1");
}

/* llama-server ignores it, and a client that scores prompts would read the wrong tokens. */
static kvs_status write_echo(conversion *c, const jnode *value, buf *out) {
    if (jnode_is_true(value) && c->model->engine == ENGINE_LLAMA_SERVER)
        return SHAPE_REFUSE(c, "echo", "is not supported by this model's engine");
    jwrite_raw(out, "echo", jnode_raw(value));
    return KVS_OK;
}

static const field completions[] = {
    {"prompt", IS_STRING | IS_ARRAY, .write = write_prompt},
    {"logprobs", IS_NUMBER, .write = write_logprobs},
    {"echo", IS_BOOL, .write = write_echo},
    {"best_of", IS_NUMBER, .write = check_best_of},
    {"suffix", .refused = "is not supported"},
    {NULL, .shape = sampling},
};

/* See gather.h. A stream omits the log probabilities of tokens that add no text. */
static bool is_gathered(const conversion *c, const jnode *body) {
    const jnode *logprobs = jnode_get(body, "logprobs");
    return c->model->engine == ENGINE_LLAMA_SERVER && c->api->route != ROUTE_CHAT_TOKENS &&
           !jnode_is_true(logprobs) && !jnode_has_kind(logprobs, J_NUMBER);
}

/* llama-server keeps only the low 32 bits, so 2^32 + 1 would mean one token. No context is as long
 * as INT32_MAX, which therefore does what a larger limit asks. */
static kvs_status write_limit(conversion *c, const jnode *body, buf *out) {
    bool newer = jnode_is_set(jnode_get(body, "max_completion_tokens"));
    const char *name = newer ? "max_completion_tokens" : "max_tokens";
    const jnode *limit = jnode_get(body, name);
    double tokens = 0;
    if (c->model->engine == ENGINE_LLAMA_SERVER && jnode_is_set(limit) &&
        (!jnode_double(limit, &tokens) || tokens < INT32_MIN))
        return SHAPE_REFUSE(c, name, "is out of range");
    if (tokens > INT32_MAX)
        jwrite_u64(out, "max_tokens", INT32_MAX);
    else
        shape_copy(body, name, "max_tokens", out);
    return KVS_OK;
}

static kvs_status rebuild(conversion *c, const field *shape, const jnode *body, buf *out) {
    buf_u8(out, '{');
    TRY(shape_request(c, shape, NULL, body, out));
    TRY(write_limit(c, body, out));
    const jnode *prompt = shape == completions ? jnode_get(body, "prompt") : NULL;
    TRY(bounds_write_biases(c, jnode_get(body, "logit_bias"), prompt, out));
    /* Usage is always asked for, to be metered; with every event where that is offered, so that a
     * stream which is cut has a count too. */
    if (c->stream || is_gathered(c, body)) {
        buf_text(out, ",\"stream\":true,\"stream_options\":{\"include_usage\":true");
        if (c->model->engine != ENGINE_LLAMA_SERVER)
            jwrite_bool(out, "continuous_usage_stats", true);
        buf_u8(out, '}');
    }
    buf_u8(out, '}');
    return KVS_OK;
}

kvs_status openai_chat_request(conversion *c, const jnode *body, buf *out) {
    const jnode *messages = jnode_get(body, "messages");
    if (!shape_holds_only(messages, J_OBJECT))
        return SHAPE_REFUSE(c, "messages", "must be an array of one or more objects");
    return rebuild(c, chat, body, out);
}

kvs_status openai_completions_request(conversion *c, const jnode *body, buf *out) {
    if (!jnode_is_set(jnode_get(body, "prompt")))
        return SHAPE_REFUSE(c, "prompt", "is required");
    return rebuild(c, completions, body, out);
}
