/* The `sharing` section. */
#include "config/private_url.h"
#include "config/sections.h"

static const setting classifier_rows[] = {
    {"url", &type_text, offsetof(classifier_settings, url),
     "An OpenAI-compatible server, by https or on this machine. It sees the text that it judges."},
    {"model", &type_text, offsetof(classifier_settings, model), "The model's name there."},
    {"api_key", &type_secret, offsetof(classifier_settings, api_key), "Sent as a bearer token."},
    {"ca", &type_path, offsetof(classifier_settings, ca),
     "The authority that signed its certificate.", .fallback_help = "the system's store"},
    {"instructions", &type_text, offsetof(classifier_settings, instructions),
     "Added to kvseal's own, to say what else counts as private."},
    {"timeout", &type_duration, offsetof(classifier_settings, timeout_ms),
     "For one verdict. Without one, the text stays private.", .fallback = "30s", .min = 100,
     .max = SECONDS(600)},
    {0},
};

static kvs_status finish_classifier(const place *at, void *filled) {
    const classifier_settings *s = filled;
    bool wanted = s->url || s->model || s->instructions || secret_setting_is_set(&s->api_key);
    if (wanted && !(s->url && s->model))
        return FAIL_AT(at, "needs both a url and a model");
    place url = schema_member(at, "url");
    if (s->url && private_url_judge(s->url) == URL_EXPOSED)
        return FAIL_AT(&url, "prompts are sent only by https, or to this machine; give such a URL");
    return KVS_OK;
}

static const section section_classifier = {sizeof(classifier_settings), classifier_rows, NULL,
                                           finish_classifier};

static kvs_status read_paths(const place *at, const setting *s, void *field) {
    text_list *paths = field;
    TRY(type_texts.read(at, s, paths));
    for (size_t i = 0; i < paths->count; i++) {
        place item = schema_item(at, i);
        TRY(type_path.read(&item, s, (void *)&paths->items[i]));
    }
    return KVS_OK;
}

static const setting_type type_paths = {"list of paths", read_paths, .may_be_blank = true};

/* In double quotes YAML makes a backspace of \b, and a block keeps its last line end. The pattern
 * would compile, and never match. */
static kvs_status read_patterns(const place *at, const setting *s, void *field) {
    text_list *patterns = field;
    TRY(type_texts.read(at, s, patterns));
    for (size_t i = 0; i < patterns->count; i++) {
        place item = schema_item(at, i);
        for (const char *c = patterns->items[i]; *c; c++)
            if ((unsigned char)*c < ' ')
                return FAIL_AT(&item, "holds a control character; write the pattern on one line in "
                                      "'single quotes', which keep \\b and \\n as they are");
    }
    return KVS_OK;
}

static const setting_type type_patterns = {"list of text", read_patterns, .may_be_blank = true};

static const setting rows[] = {
    {"min_users", &type_number, offsetof(sharing_settings, min_users),
     "How many users of the org must have sent a prefix before it can be promoted.",
     .fallback = "3", .min = 1, .max = SHARING_MAX_USERS},
    {"patterns", &type_patterns, offsetof(sharing_settings, patterns),
     "PCRE2 patterns for private text, beside the built-in ones.", .fallback = "[]", .max = 256},
    {"deny_lists", &type_paths, offsetof(sharing_settings, deny_lists),
     "Files of private terms, one to a line.", .fallback = "[]", .max = 64},
    {"classifier", &type_section, offsetof(sharing_settings, classifier),
     "A model that must also find the text public.", .section = &section_classifier},
    {"memory", &type_size, offsetof(sharing_settings, memory),
     "The most that promoted blocks may hold, beside the tiers. One org's may hold a quarter of "
     "it.",
     .fallback = "4GiB", .min = 1ULL << 20, .max = 1ULL << 50},
    {"pause", &type_duration, offsetof(sharing_settings, pause_ms),
     "How long an org shares nothing after a probing alert.", .fallback = "1h", .min = SECONDS(1),
     .max = DAYS(365)},
    {0},
};

const section section_sharing = {sizeof(sharing_settings), rows};
