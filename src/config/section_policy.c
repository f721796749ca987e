/* The `policy` section, and the list of trusted proxies. */
#include "config/sections.h"

/* YAML's list, or one value, as the text that rule_parse reads. */
static kvs_status join(const place *at, const setting *s, buf *out) {
    text_list items = {&(const char *){NULL}, 1};
    if (at->value->kind == YAML_LIST)
        TRY(type_texts.read(at, &(setting){s->name, .max = RULE_ITEMS_MAX}, &items));
    else
        TRY(type_text.read(at, s, items.items));
    for (size_t i = 0; i < items.count; i++)
        buf_printf(out, "%s%s", i ? "," : "", items.items[i]);
    if (!items.count)
        buf_text(out, "none");
    return buf_status(out);
}

static kvs_status read_as(rule_id id, const place *at, const setting *s, rule_value *out) {
    SCOPED(buf) text = {0};
    TRY(join(at, s, &text));
    kvs_status status = rule_parse(id, buf_slice(&text), at->source->memory, out);
    return status == KVS_INVALID ? FAIL_AT(at, "%s", status_message()) : status;
}

static kvs_status read_rule(const place *at, const setting *s, void *field) {
    rule_id id;
    TRY(rule_find(slice_text(s->name), &id));
    return read_as(id, at, s, field);
}

static kvs_status read_ranges(const place *at, const setting *s, void *field) {
    rule_value value;
    TRY(read_as(RULE_NETWORKS, at, s, &value));
    if (value.all)
        return FAIL_AT(at, "name the ranges: with `all`, any client could choose its address");
    *(cidr_list *)field = value.ranges;
    return KVS_OK;
}

const setting_type type_ranges = {"list of CIDR ranges", read_ranges, .may_be_blank = true};
static const setting_type type_limit = {"number", read_rule};
static const setting_type type_word = {"text", read_rule};
static const setting_type type_list = {"list of text", read_rule};

#define ROW(id, name, kind, help)                                                                  \
    {name,                                                                                         \
     (kind) == RULE_LIMIT    ? &type_limit                                                         \
     : (kind) == RULE_CHOICE ? &type_word                                                          \
                             : &type_list,                                                         \
     (id) * sizeof(rule_value), help,                                                              \
     .fallback = (kind) == RULE_LIMIT    ? "unlimited"                                             \
                 : (kind) == RULE_CHOICE ? "off"                                                   \
                 : (kind) == RULE_HOSTS  ? "none"                                                  \
                                         : "all"},

static const setting_type type_share = {"percentage", read_rule};

#define RISK_ROW(id, name, kind, help)                                                             \
    {name, (kind) == RULE_SHARE ? &type_share : &type_limit, (id) * sizeof(rule_value), help,      \
     .fallback = (kind) == RULE_SHARE     ? "0%"                                                   \
                 : (id) == RULE_LEAK_LOSS ? "0"                                                    \
                                          : "1"},

#define WATCH_ROW(id, name, kind, help)                                                            \
    {name,                                                                                         \
     (kind) == RULE_QUOTA   ? &type_limit                                                          \
     : (kind) == RULE_NAMES ? &type_list                                                           \
                            : &type_word,                                                          \
     (id) * sizeof(rule_value), help,                                                              \
     .fallback = (kind) == RULE_CHOICE      ? "alert"                                              \
                 : (kind) == RULE_QUOTA     ? "unlimited"                                          \
                 : (kind) == RULE_NAMES     ? "none"                                               \
                 : (id) == RULE_RESPOND_FOR ? "1h"                                                 \
                                            : "off"},

static const setting rows[] = {RULES_OF_ACCESS(ROW) RULES_OF_WATCH(WATCH_ROW)
                                   RULES_OF_RISK(RISK_ROW){0}};

const section section_policy = {RULE_COUNT * sizeof(rule_value), rows};
