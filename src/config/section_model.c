/* An entry of `models`. */
#include "config/sections.h"

#include "config/engine_url.h"
#include "config/reserved_fields.h"

#define SALTED (ONLY(ENGINE_VLLM) | ONLY(ENGINE_SGLANG) | ONLY(ENGINE_TENSORRT_LLM))

enum { MAX_URLS = 64, MAX_FIELDS = 64 };

static const char *const engines[] = {[ENGINE_LLAMA_SERVER] = "llama-server",
                                      [ENGINE_VLLM] = "vllm",
                                      [ENGINE_SGLANG] = "sglang",
                                      [ENGINE_TENSORRT_LLM] = "tensorrt-llm",
                                      NULL};
static const char *const proofs[] = {
    [PROOFS_ON] = "on", [PROOFS_SAMPLED] = "sampled", [PROOFS_OFF] = "off", NULL};

static const setting tls_rows[] = {
    {"ca", &type_path, offsetof(client_tls_settings, ca),
     "The authority that signed the engine's certificate, as PEM.",
     .fallback_help = "the system's"},
    {"certificate", &type_path, offsetof(client_tls_settings, certificate),
     "A client certificate to present, as PEM."},
    {"key", &type_path, offsetof(client_tls_settings, key), "That certificate's private key."},
    {0},
};

static kvs_status finish_tls(const place *at, void *filled) {
    const client_tls_settings *tls = filled;
    if (!tls->certificate != !tls->key)
        return FAIL_AT(at, "set both certificate and key, or neither");
    return KVS_OK;
}

static const section section_client_tls = {sizeof(client_tls_settings), tls_rows, NULL, finish_tls};

static const setting reserved_rows[] = {
    {"org", &type_text, offsetof(reserved_settings, org), "The org's name.", .required = true},
    {"urls", &type_texts, offsetof(reserved_settings, urls),
     "Its replicas. No other org uses them, and it uses no others.", .required = true,
     .max = MAX_URLS},
    {0},
};

static const section section_reserved = {sizeof(reserved_settings), reserved_rows};

static const setting rows[] = {
    {"name", &type_text, offsetof(model_settings, name), "What clients send as `model`.",
     .required = true},
    {"engine", &type_choice, offsetof(model_settings, engine), "The engine that runs the model.",
     .required = true, .choices = engines},
    {"revision", &type_text, offsetof(model_settings, revision),
     "Any text. Changing it makes all of the model's cached state a miss.", .fallback = "\"\""},
    {"allow_fields", &type_texts, offsetof(model_settings, allow_fields),
     "Further request fields to pass to the engine. Those that could break isolation are refused.",
     .max = MAX_FIELDS},
    {"file", &type_path, offsetof(model_settings, file), "The model's GGUF file.", .required = true,
     .only = ONLY(ENGINE_LLAMA_SERVER)},
    {"binary", &type_path, offsetof(model_settings, binary), "The program to start.",
     .fallback_help = "`llama-server` on `PATH`", .only = ONLY(ENGINE_LLAMA_SERVER)},
    {"slots", &type_number, offsetof(model_settings, slots), "Requests that run at once.",
     .fallback = "2", .min = 1, .max = 256, .only = ONLY(ENGINE_LLAMA_SERVER)},
    {"context", &type_number, offsetof(model_settings, context), "Tokens per slot.",
     .fallback = "4096", .min = 256, .max = 1 << 24, .only = ONLY(ENGINE_LLAMA_SERVER)},
    {"queue", &type_number, offsetof(model_settings, queue),
     "Requests that may wait for a slot. Further ones are refused at once.", .fallback = "256",
     .max = 100000, .only = ONLY(ENGINE_LLAMA_SERVER)},
    {"min_batch", &type_number, offsetof(model_settings, min_batch),
     "Reuse less of a prompt where that leaves this many tokens to compute. "
     "[On a CPU, 64 is faster](llama-server.md#short-questions-on-a-cpu).",
     .fallback = "0", .max = 4096, .only = ONLY(ENGINE_LLAMA_SERVER)},
    {"args", &type_texts, offsetof(model_settings, args),
     "Further flags for the engine, one word an entry. Unsafe ones are refused by name.",
     .only = ONLY(ENGINE_LLAMA_SERVER)},
    {"urls", &type_texts, offsetof(model_settings, urls),
     "The engine's replicas. Each address that a name resolves to is one.",
     .fallback_help = "required, unless all are `reserved`", .max = MAX_URLS, .only = SALTED},
    {"reserved", &type_sections, offsetof(model_settings, reserved),
     "Further replicas, each kept for one org.", .section = &section_reserved,
     .count_offset = offsetof(model_settings, reserved_count), .max = MAX_URLS, .only = SALTED},
    {"api_key", &type_secret, offsetof(model_settings, api_key), "The engine's own key.",
     .only = SALTED},
    {"tls", &type_section, offsetof(model_settings, tls), "Certificates for `https` replicas.",
     .section = &section_client_tls, .only = SALTED},
    {"engine_model", &type_text, offsetof(model_settings, engine_model),
     "What the engine calls the model.",
     .fallback_help = "`name` if the engine lists it, else its only base model", .only = SALTED},
    {"adapter", &type_text, offsetof(model_settings, adapter),
     "A LoRA adapter that the engine has loaded. Change `revision` when its weights change.",
     .only = ONLY(ENGINE_VLLM) | ONLY(ENGINE_SGLANG)},
    {"offload", &type_path, offsetof(model_settings, offload),
     "A unix socket to create, where the engine's plug-ins store and fetch sealed blocks.",
     .only = ONLY(ENGINE_VLLM) | ONLY(ENGINE_SGLANG)},
    {"offload_user", &type_text, offsetof(model_settings, offload_user),
     "The name or number of the user that the engine runs as. No other can open the socket.",
     .fallback_help = "kvseal's own", .only = ONLY(ENGINE_VLLM) | ONLY(ENGINE_SGLANG)},
    {"proof", &type_choice, offsetof(model_settings, proof),
     "`sampled` is for `urls` that are a [router or service](salted-engines.md#behind-a-router). "
     "`off` serves routes without proving them isolated, and shows them as waived.",
     .fallback = "on", .choices = proofs, .only = SALTED},
    {"proof_interval", &type_duration, offsetof(model_settings, proof_interval_ms),
     "How often each route of each replica is proven again.", .fallback = "15m", .min = SECONDS(1),
     .max = DAYS(30), .only = SALTED},
    {0},
};

/* `seen` holds the model's earlier addresses, each between spaces. */
static kvs_status check_urls(const place *map, const text_list *urls, buf *seen) {
    place all = schema_member(map, "urls");
    if (!urls->count)
        return FAIL_AT(&all, "names no replica; write for example [http://127.0.0.1:8000]");
    for (size_t i = 0; i < urls->count; i++) {
        place item = schema_item(&all, i);
        engine_url url;
        if (engine_url_parse(urls->items[i], &url) != KVS_OK)
            return FAIL_AT(&item, "%s", status_message());
        size_t before = seen->len;
        buf_printf(seen, " %s%s ", url.authority, url.prefix);
        if (slice_contains(slice_first(buf_slice(seen), before),
                           slice_after(buf_slice(seen), before)))
            return FAIL_AT(&item, "this model lists that replica twice; keep one of the two");
    }
    return buf_status(seen);
}

static kvs_status check_replicas(const place *at, const model_settings *model) {
    SCOPED(buf) seen = {0};
    size_t count = model->urls.count;
    if (count || !model->reserved_count)
        TRY(check_urls(at, &model->urls, &seen));
    place reserved = schema_member(at, "reserved");
    for (size_t i = 0; i < model->reserved_count; i++) {
        place item = schema_item(&reserved, i);
        TRY(check_urls(&item, &model->reserved[i].urls, &seen));
        count += model->reserved[i].urls.count;
    }
    if (count > MAX_URLS)
        return FAIL_AT(at, "has %zu replicas; keep at most %d", count, MAX_URLS);
    return KVS_OK;
}

static kvs_status check_fields(const place *at, const text_list *fields) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    place all = schema_member(at, "allow_fields");
    for (size_t i = 0; i < fields->count; i++) {
        place item = schema_item(&all, i);
        const char *name = fields->items[i];
        if (!*name || name[strspn(name, letters)])
            return FAIL_AT(&item, "takes the name of one top-level field, such as top_k");
        const char *reason = reserved_fields_reason(name);
        if (reason)
            return FAIL_AT(&item, "%.64s cannot be allowed: %s", name, reason);
    }
    return KVS_OK;
}

static kvs_status finish(const place *at, void *filled) {
    model_settings *model = filled;
    model->written = document_digest(at->value);
    place name = schema_member(at, "name");
    if (scope_check_name(SCOPE_ORG, slice_text(model->name)) != KVS_OK)
        return FAIL_AT(&name, "keep it to %d bytes, without control characters", SCOPE_NAME_MAX);
    TRY(check_fields(at, &model->allow_fields));
    if (model->offload_user && !model->offload)
        return FAIL_AT(at, "offload_user needs offload, the path of the socket");
    if (model->offload && model->proof == PROOFS_SAMPLED)
        return FAIL_AT(at, "offload needs the engine's own address in urls, not a router's; "
                           "remove offload or `proof: sampled`");
    return model->engine == ENGINE_LLAMA_SERVER ? KVS_OK : check_replicas(at, model);
}

const section section_model = {sizeof(model_settings), rows, &rows[1], finish};

kvs_status section_model_finish_all(const place *at, const settings *s) {
    for (size_t i = 0; i < s->model_count; i++) {
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(s->models[earlier].name, s->models[i].name) != 0)
                continue;
            place model = schema_item(at, i);
            place name = schema_member(&model, "name");
            return FAIL_AT(&name, "models[%zu] is called \"%.64s\" too; rename one of them",
                           earlier, s->models[i].name);
        }
    }
    return KVS_OK;
}
