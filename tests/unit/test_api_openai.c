/* Chat, completions and embeddings, and what all routes keep from an engine. */
#include <stdio.h>

#include "support/dialogue.h"

#define CHAT "/v1/chat/completions"
#define HI "'messages':[{'role':'user','content':'hi'}]"

static const struct {
    const char *path, *prompt;
} routes[] = {
    {CHAT, HI},
    {"/v1/completions", "'prompt':'hi'"},
    {"/v1/embeddings", "'input':'hi'"},
    {"/v1/responses", "'input':'hi'"},
    {"/v1/messages", HI ",'max_tokens':1"},
    {"/v1/messages/count_tokens", HI},
};

static const char side_doors[] =
    "cache_salt id_slot cache_prompt n_cache_reuse lora lora_path lora_request request_id rid "
    "kv_transfer_params ec_transfer_params vllm_xargs priority session_id session_params uuid "
    "chat_template mm_processor_kwargs extra_key bootstrap_host bootstrap_room routed_dp_rank "
    "mm_hashes content_hash custom_logit_processor custom_labels disaggregated_params nvext n_cmpl "
    "conversation_params extra_body image_data prompt_token_ids";

static void test_side_doors_are_shut_and_named_on_every_route(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(routes) * 4; i++) {
        SCOPED(dialogue) d = {routes[i / 4].path, {.engine = (engine_kind)(i % 4)}};
        for (slice names = slice_text(side_doors); names.len;) {
            slice name = slice_split(&names, ' ');
            char body[256];
            snprintf(body, sizeof body, "{'\\u%04x%.*s':'DOOR',%s}", name.ptr[0],
                     SLICE_ARG(slice_after(name, 1)), routes[i / 4].prompt);
            assert_ok(dialogue_ask(&d, body));
            assert_false(dialogue_has(&d.sent, "DOOR"));
            assert_true(slice_equal(buf_slice(&d.c.dropped), name));
        }
    }
}

static void test_nested_doors_are_shut(void **state) {
    (void)state;
    SCOPED(dialogue) d = {CHAT, {.engine = ENGINE_SGLANG}};
    assert_ok(dialogue_ask(
        &d,
        "{'messages':[{'role':'developer','rid':'DOOR','content':[{'type':'text','text':'a',"
        "'image_url':'DOOR'},{'type':'image_url','image_url':{'url':'data:a/b;base64,AA',"
        "'content_hash':'DOOR'}}]}],'chat_template_kwargs':{'chat_template':'DOOR'},"
        "'stop':[{'x':'DOOR'}],'user':'DOOR','stream_options':{'include_internal_content':1}}"));
    assert_false(dialogue_has(&d.sent, "DOOR"));
    assert_has(&d.sent, "'role':'system'");
    assert_slice(buf_slice(&d.c.dropped),
                 "messages.rid, content.image_url, image_url.content_hash, "
                 "chat_template_kwargs.chat_template, stop.x, "
                 "stream_options.include_internal_content");
}

static void test_allowed_fields_pass_only_at_the_top(void **state) {
    (void)state;
    const char *allowed[] = {"min_tokens", "temperature"};
    for (size_t i = 0; i < COUNT_OF(routes) * 2; i++) {
        SCOPED(dialogue)
        d = {routes[i / 2].path, {.engine = (engine_kind)(i % 2), .allow_fields = {allowed, 2}}};
        char body[256];
        snprintf(body, sizeof body, "{%s,'min_tokens':5,'temperature':0}", routes[i / 2].prompt);
        assert_ok(dialogue_ask(&d, body));
        assert_has(&d.sent, "'min_tokens':5");
        assert_int_equal(d.c.dropped_count, 0);
    }
    SCOPED(dialogue) d = {CHAT, {.allow_fields = {allowed, 1}}};
    assert_ok(dialogue_ask(&d, "{'messages':[{'role':'user','content':'hi','min_tokens':5}]}"));
    assert_json(&d.sent, "{" HI "," STREAMED "}");
}

static void test_tensorrt_gets_only_fields_that_it_declares(void **state) {
    (void)state;
    SCOPED(dialogue) d = {CHAT, {.engine = ENGINE_TENSORRT_LLM}};
    assert_ok(dialogue_ask(&d,
                           "{" HI ",'max_tokens':1,'max_completion_tokens':2,'repeat_penalty':1,"
                           "'parallel_tool_calls':true,'tools':[{'type':'function','function':"
                           "{'name':'f','strict':true}}]}"));
    assert_json(&d.sent,
                "{" HI ",'max_tokens':2,'tools':[{'type':'function','function':{'name':'f'}}]}");
    assert_slice(buf_slice(&d.c.dropped), "repeat_penalty, parallel_tool_calls, function.strict");
}

static void test_a_limit_past_32_bits_does_not_wrap_on_llama_server(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {CHAT, "{" HI ",'max_tokens':4294967297}"},
        {"/v1/completions", "{'prompt':'hi','max_completion_tokens':1e30}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(dialogue) d = {cases[i][0], {.engine = ENGINE_LLAMA_SERVER}};
        assert_ok(dialogue_ask(&d, cases[i][1]));
        assert_has(&d.sent, "'max_tokens':2147483647,");
    }
}

#define PATTERNED(regex) "{'properties':{'pattern':{'type':'string','pattern':'" regex "'}}}"
#define FORMAT(regex) "{" HI ",'response_format':{'json_schema':{'schema':" PATTERNED(regex) "}}}"

static void test_a_pattern_that_llama_server_would_fail_on_is_refused(void **state) {
    (void)state;
    static const struct {
        const char *body;
        engine_kind engine;
        kvs_status status;
    } cases[] = {
        {FORMAT("^\\\\d+$"), ENGINE_LLAMA_SERVER, KVS_INVALID},
        {FORMAT("^(?!\\\\.)[a-z\\\\.]+$"), ENGINE_LLAMA_SERVER, KVS_INVALID},
        {FORMAT("^(?!\\\\.)[a-z.\\\\]]+\\\\.\\\\\\\\d$"), ENGINE_LLAMA_SERVER, KVS_OK},
        {FORMAT("^\\\\d+$"), ENGINE_VLLM, KVS_OK},
        {"{" HI ",'tools':[{'function':{'parameters':" PATTERNED("^\\\\d+$") "}}]}",
         ENGINE_LLAMA_SERVER, KVS_OK},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(dialogue) d = {CHAT, {.engine = cases[i].engine}};
        assert_int_equal(dialogue_ask(&d, cases[i].body), cases[i].status);
    }
}

static void test_a_penalty_is_bounded_on_vllm_alone(void **state) {
    (void)state;
    static const char *const bodies[] = {"{" HI ",'repetition_penalty':1e13}",
                                         "{" HI ",'repetition_penalty':1e-13}"};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        SCOPED(dialogue) vllm = {CHAT, {.engine = ENGINE_VLLM}};
        SCOPED(dialogue) other = {CHAT, {.engine = ENGINE_LLAMA_SERVER}};
        assert_fails(dialogue_ask(&vllm, bodies[i]), KVS_INVALID, "repetition_penalty");
        assert_ok(dialogue_ask(&other, bodies[i]));
    }
}

static void test_sglang_is_made_to_check_a_prompts_highest_token(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'prompt':[0]}", "'logit_bias':{'0':0}"},
        {"{'prompt':[[5,9],[7]],'logit_bias':{ }}", "'logit_bias':{'9':0}"},
        {"{'prompt':[9],'logit_bias':null}", "'logit_bias':{'9':0}"},
        {"{'logit_bias':{'5':1,'6':2},'prompt':[9]}", "'logit_bias':{'9':0,'5':1,'6':2}"},
        {"{'prompt':[9],'logit_bias':{'9':-100}}", "'logit_bias':{'9':-100}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(dialogue) d = {"/v1/completions", {.engine = ENGINE_SGLANG}};
        assert_ok(dialogue_ask(&d, cases[i][0]));
        assert_has(&d.sent, cases[i][1]);
    }
    SCOPED(dialogue) text = {"/v1/completions", {.engine = ENGINE_SGLANG}};
    SCOPED(dialogue) other = {"/v1/completions", {.engine = ENGINE_VLLM}};
    assert_ok(dialogue_ask(&text, "{'prompt':'9'}"));
    assert_ok(dialogue_ask(&other, "{'prompt':[9]}"));
    assert_false(dialogue_has(&text.sent, "logit_bias") || dialogue_has(&other.sent, "logit_bias"));
}

static void test_refusals_name_the_field(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {CHAT, "{'messages':[]}", "messages"},
        {CHAT, "{" HI ",'n':2}", "n"},
        {CHAT, "{" HI ",'max_tokens':'1'}", "max_tokens"},
        {CHAT, "{" HI ",'max_completion_tokens':-4294967295}", "max_completion_tokens"},
        {CHAT, "{" HI ",'top_logprobs':50000}", "top_logprobs"},
        {CHAT, "{" HI ",'logit_bias':{'1':{}}}", "logit_bias"},
        {CHAT, "{" HI ",'tools':[{'type':'custom'}]}", "tools"},
        {"/v1/completions", "{'prompt':[{'prompt_string':'a'}]}", "prompt"},
        {"/v1/completions", "{'prompt':'a','prompt_embeds':'AA'}", "prompt_embeds"},
        {"/v1/completions", "{'prompt':'a','echo':true}", "echo"},
        {"/v1/embeddings", "{'input':[{'image':'file:///a'}]}", "input"},
        {"/v1/completions", "{'prompt':[5,-1]}", "prompt"},
        {"/v1/completions", "{'prompt':[[4294967301],[5]]}", "prompt"},
        {"/v1/embeddings", "{'input':[1.5]}", "input"},
        {"/v1/embeddings", "{" HI "}", "input"},
        {"/v1/embeddings", "{'input':'a','encoding_format':'bytes'}", "encoding_format"},
        {"/v1/embeddings", "{'input':'a','dimensions':8}", "dimensions"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(dialogue) d = {cases[i][0]};
        assert_fails(dialogue_ask(&d, cases[i][1]), KVS_INVALID, cases[i][2]);
        assert_string_equal(d.c.param, cases[i][2]);
    }
}

static void test_echo_goes_to_engines_that_honour_it(void **state) {
    (void)state;
    SCOPED(dialogue) llama = {"/v1/completions"};
    assert_ok(dialogue_ask(&llama, "{'prompt':'a','echo':false}"));
    SCOPED(dialogue) vllm = {"/v1/completions", {.engine = ENGINE_VLLM}};
    assert_ok(dialogue_ask(&vllm, "{'prompt':'a','echo':true}"));
    assert_has(&vllm.sent, "'echo':true");
}

static void test_a_reply_has_nothing_of_the_engines(void **state) {
    (void)state;
    SCOPED(dialogue) d = {CHAT};
    assert_ok(dialogue_ask(&d, "{" HI "}"));
    assert_ok(dialogue_reply(
        &d, 200,
        "{'id':'x','model':'/a.gguf','created':1,'timings':{},'system_fingerprint':'b','sglext':{},"
        "'kv_transfer_params':{},'choices':[{'index':0,'meta_info':{},'finish_reason':'stop',"
        "'message':{'role':'assistant','content':'a','x':1}}],'usage':{'prompt_tokens':9,'slot':1,"
        "'completion_tokens':2,'prompt_tokens_details':{'cached_tokens':8,'host':1}}}"));
    assert_json(&d.got,
                "{'id':'chatcmpl-" ZERO_ID "','model':'m','created':7,'object':'chat.completion',"
                "'choices':[{'index':0,'finish_reason':'stop','message':{'role':'assistant',"
                "'content':'a'}}],'usage':{'prompt_tokens':9,'completion_tokens':2,"
                "'total_tokens':11,'prompt_tokens_details':{'cached_tokens':8}}}");
}

#define RUNNING(choice, made)                                                                      \
    "data: {'choices':[{" choice "}],'usage':{'prompt_tokens':9,'completion_tokens':" #made "}}"   \
    "\n\n"

static void test_a_cut_stream_has_counts(void **state) {
    (void)state;
    SCOPED(dialogue) d = {CHAT, {.engine = ENGINE_VLLM}};
    assert_ok(dialogue_ask(&d, "{" HI ",'stream':true}"));
    assert_has(&d.sent, "{'include_usage':true,'continuous_usage_stats':true}");
    assert_fails(dialogue_stream(&d,
                                 RUNNING("'delta':{'role':'assistant','content':''}", 0)
                                     RUNNING("'delta':{'content':'abc'}", 3),
                                 1000),
                 KVS_IO, "ended early");
    assert_false(dialogue_has(&d.got, "usage"));
    assert_int_equal(d.c.tokens.prompt, 9);
    assert_int_equal(d.c.tokens.completion, 3);
    assert_int_equal(d.c.pieces, 1);

    assert_ok(dialogue_ask(&d, "{" HI ",'stream':true,'n':2}"));
    assert_int_equal(dialogue_stream(&d,
                                     RUNNING("'index':0,'delta':{'content':'a'}", 1)
                                         RUNNING("'index':1,'delta':{'content':'b'}", 1),
                                     1000),
                     KVS_IO);
    assert_int_equal(d.c.tokens.completion, 2);
}

static void test_usage_comes_once_and_last(void **state) {
    (void)state;
    SCOPED(dialogue) d = {"/v1/completions", {.engine = ENGINE_VLLM}};
    assert_ok(
        dialogue_ask(&d, "{'prompt':'a','stream':true,'stream_options':{'include_usage':true}}"));
    assert_ok(dialogue_stream(
        &d, RUNNING("'text':'a','finish_reason':'stop'", 1) "data: [DONE]\n\n", 1000));
    assert_has(&d.got, "'finish_reason':'stop'}]}\n\n");
    assert_has(&d.got, "'choices':[],'usage':{'prompt_tokens':9,'completion_tokens':1,"
                       "'total_tokens':10,'prompt_tokens_details':{'cached_tokens':0}}}\n\n"
                       "data: [DONE]\n\n");
}

static void test_embeddings_come_in_the_format_asked_for(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"float", "[1.0,-2.5]", "'embedding':[1.0,-2.5]}"},
        {"base64", "[1.0,-2.5]", "'embedding':'AACAPwAAIMA='}"},
        {"base64", "'AACAPw=='", "'embedding':'AACAPw=='}"},
        {"float", "[[1.0]]", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(dialogue) d = {"/v1/embeddings"};
        char body[256];
        snprintf(body, sizeof body, "{'input':['a'],'encoding_format':'%s'}", cases[i][0]);
        assert_ok(dialogue_ask(&d, body));
        snprintf(body, sizeof body,
                 "{'id':'DOOR','data':[{'embedding':%s,'x':'DOOR'}],'usage':{'prompt_tokens':3}}",
                 cases[i][1]);
        assert_int_equal(dialogue_reply(&d, 200, body), cases[i][2] ? KVS_OK : KVS_INVALID);
        if (!cases[i][2])
            continue;
        assert_has(&d.got, cases[i][2]);
        assert_has(&d.got, "'usage':{'prompt_tokens':3,'total_tokens':3}");
        assert_false(dialogue_has(&d.got, "DOOR"));
    }
}

static void test_every_probe_is_a_valid_request(void **state) {
    (void)state;
    for (engine_route route = ROUTE_CHAT; route <= ROUTE_MESSAGES; route++) {
        SCOPED(buf) body = {0};
        buf_u8(&body, '{');
        api_for(route)->probe(&body, SLICE("planted"));
        buf_u8(&body, '}');
        SCOPED(dialogue) d = {engine_route_path(route), {.engine = ENGINE_VLLM}};
        assert_ok(dialogue_ask(&d, buf_cstr(&body)));
        assert_has(&d.sent, "planted");
        assert_int_equal(d.c.api->route, route);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_side_doors_are_shut_and_named_on_every_route),
        cmocka_unit_test(test_nested_doors_are_shut),
        cmocka_unit_test(test_allowed_fields_pass_only_at_the_top),
        cmocka_unit_test(test_tensorrt_gets_only_fields_that_it_declares),
        cmocka_unit_test(test_a_limit_past_32_bits_does_not_wrap_on_llama_server),
        cmocka_unit_test(test_a_pattern_that_llama_server_would_fail_on_is_refused),
        cmocka_unit_test(test_a_penalty_is_bounded_on_vllm_alone),
        cmocka_unit_test(test_sglang_is_made_to_check_a_prompts_highest_token),
        cmocka_unit_test(test_refusals_name_the_field),
        cmocka_unit_test(test_echo_goes_to_engines_that_honour_it),
        cmocka_unit_test(test_a_reply_has_nothing_of_the_engines),
        cmocka_unit_test(test_a_cut_stream_has_counts),
        cmocka_unit_test(test_usage_comes_once_and_last),
        cmocka_unit_test(test_embeddings_come_in_the_format_asked_for),
        cmocka_unit_test(test_every_probe_is_a_valid_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
