#include "config/rule.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/scope.h"
#include "base/text.h"
#include "config/quantity.h"
#include "config/sections.h"

#define RULE_ROW(id, name, kind, help) [id] = {name, kind},
#define RULE_WORD(id, name, kind, help) " " name

enum { MOST_NOISE_MS = 10000 };

static const struct {
    const char *name;
    rule_kind kind;
} rules[RULE_COUNT] = {RULES(RULE_ROW)};

const char *const rule_words[RULE_COUNT][RULE_WORDS_MAX] = {
    [RULE_ON_PROBING] = {"suspend", "narrow", "throttle", "alert"},
    [RULE_ON_ANOMALY] = {"suspend", "narrow", "throttle", "alert"},
    [RULE_SHARING] = {"off", "selective"},
    [RULE_RESPONSES] = {"off", "exact", "semantic"},
};

const char *rule_name(rule_id id) {
    return rules[id].name;
}

rule_kind rule_kind_of(rule_id id) {
    return rules[id].kind;
}

static bool is_list(rule_id id) {
    return rules[id].kind >= RULE_NAMES;
}

kvs_status rule_find(slice name, rule_id *out) {
    for (*out = 0; *out < RULE_COUNT; (*out)++)
        if (slice_is(name, rules[*out].name))
            return KVS_OK;
    return FAIL(KVS_INVALID, "there is no rule \"%.*s\"; the rules are:" RULES(RULE_WORD),
                SLICE_ARG(slice_first(name, 64)));
}

static kvs_status parse_scope(slice text, uint64_t *level) {
    for (*level = SCOPE_ORG; *level <= SCOPE_REQUEST; (*level)++)
        if (slice_is_nocase(text, scope_level_name((scope_level)*level)))
            return KVS_OK;
    return FAIL(KVS_INVALID, "write request, session, user, project or org");
}

static kvs_status parse_choice(const char *const *words, slice text, uint64_t *index) {
    SCOPED(buf) all = {0};
    for (*index = 0; words[*index]; (*index)++) {
        if (slice_is_nocase(text, words[*index]))
            return KVS_OK;
        buf_printf(&all, "%s%s", !*index ? "" : words[*index + 1] ? ", " : " or ", words[*index]);
    }
    return FAIL(KVS_INVALID, "write %s", buf_cstr(&all));
}

static kvs_status parse_duration(slice text, uint64_t *ms) {
    if (!quantity_read_duration(text, ms) || *ms < SECONDS(1) || *ms > DAYS(3650))
        return FAIL(KVS_INVALID, "write a duration from 1s to 3650d, such as 30m or 24h");
    return KVS_OK;
}

static kvs_status parse_wait(slice text, uint64_t most, uint64_t *ms) {
    if (slice_is_nocase(text, "off") || (quantity_read_duration(text, ms) && *ms <= most))
        return KVS_OK;
    return FAIL(KVS_INVALID, "write `off`, or a duration of at most %s",
                most == MOST_NOISE_MS ? "10s, such as 200ms" : "365d, such as 1h");
}

/* Zero is refused: other gateways read it as no limit, and no Retry-After would be true. */
static kvs_status parse_limit(slice text, uint64_t *limit) {
    if (slice_is_nocase(text, "unlimited"))
        *limit = RULE_UNLIMITED;
    else if (!slice_to_u64(text, limit) || !*limit || *limit > RULE_LIMIT_MAX)
        return FAIL(KVS_INVALID,
                    "write `unlimited`, or a number from 1 to %" PRIu64
                    " in digits alone; to stop all requests, set models to `none`",
                    RULE_LIMIT_MAX);
    return KVS_OK;
}

static kvs_status parse_amount(slice text, uint64_t *amount) {
    if (!slice_to_u64(text, amount) || *amount > RULE_LIMIT_MAX)
        return FAIL(KVS_INVALID, "write a whole number from 0 to %" PRIu64 " in digits alone",
                    RULE_LIMIT_MAX);
    return KVS_OK;
}

static kvs_status parse_share(slice text, uint64_t *share) {
    if (!quantity_read_percent(text, share))
        return FAIL(KVS_INVALID, "write a percentage from 0%% to 100%%, with its sign");
    return KVS_OK;
}

static kvs_status check_item(rule_id id, slice item) {
    if (slice_is_nocase(item, "all") || slice_is_nocase(item, "none"))
        return FAIL(KVS_INVALID, "`all` and `none` stand alone, and media hosts must be named");
    bool host = rules[id].kind == RULE_HOSTS;
    for (size_t i = 0; i < item.len; i++) {
        uint8_t c = item.ptr[i];
        if (c < ' ')
            return FAIL(KVS_INVALID, "an item holds a control character; separate items by commas");
        if (host && !isalnum(c) && !strchr("-._:[]", c))
            return FAIL(KVS_INVALID, "write each as HOST or HOST:PORT, with no scheme, path or "
                                     "wildcard, and separate them by commas");
    }
    return text_utf8_valid(item) ? KVS_OK : FAIL(KVS_INVALID, "an item is not UTF-8");
}

static kvs_status make_list(rule_id id, size_t room, arena *memory, rule_value *out) {
    if (!(out->items.items = arena_alloc(memory, (room + 1) * sizeof *out->items.items)))
        return FAIL_NO_MEMORY();
    if (rules[id].kind == RULE_RANGES &&
        !(out->ranges.items = arena_alloc(memory, (room + 1) * sizeof(cidr))))
        return FAIL_NO_MEMORY();
    return KVS_OK;
}

static kvs_status add_item(rule_id id, slice item, arena *memory, rule_value *out) {
    if (out->items.count == RULE_ITEMS_MAX)
        return FAIL(KVS_INVALID, "a list has at most %d items", RULE_ITEMS_MAX);
    TRY(check_item(id, item));
    if (out->ranges.items)
        TRY(cidr_parse(item, &out->ranges.items[out->ranges.count++]));
    const char *copy = out->items.items[out->items.count++] = arena_text(memory, item);
    return copy ? KVS_OK : FAIL_NO_MEMORY();
}

static kvs_status parse_list(rule_id id, slice text, arena *memory, rule_value *out) {
    out->all = rules[id].kind != RULE_HOSTS && slice_is_nocase(text, "all");
    if (out->all || slice_is_nocase(text, "none"))
        return KVS_OK;
    size_t room = 1;
    for (size_t i = 0; i < text.len; i++)
        room += text.ptr[i] == ',';
    TRY(make_list(id, room, memory, out));
    while (text.len) {
        slice item = slice_trim(slice_split(&text, ','));
        if (item.len)
            TRY(add_item(id, item, memory, out));
    }
    return out->items.count ? KVS_OK : FAIL(KVS_INVALID, "the list is empty; write `none`");
}

kvs_status rule_parse(rule_id id, slice text, arena *memory, rule_value *out) {
    *out = (rule_value){0};
    text = slice_trim(text);
    if (text.len > RULE_TEXT_MAX)
        return FAIL(KVS_INVALID, "a value has at most %d bytes", RULE_TEXT_MAX);
    switch (rules[id].kind) {
    case RULE_SCOPE:
        return parse_scope(text, &out->number);
    case RULE_CHOICE:
        return parse_choice(rule_words[id], text, &out->number);
    case RULE_DURATION:
        return parse_duration(text, &out->number);
    case RULE_AMOUNT:
        return parse_amount(text, &out->number);
    case RULE_SHARE:
        return parse_share(text, &out->number);
    case RULE_WAIT:
        return parse_wait(text, id == RULE_TIMING_NOISE ? MOST_NOISE_MS : DAYS(365), &out->number);
    case RULE_QUOTA:
    case RULE_LIMIT:
        return parse_limit(text, &out->number);
    default:
        return parse_list(id, text, memory, out);
    }
}

/* In the largest unit that loses nothing. */
static void format_duration(uint64_t ms, buf *out) {
    static const struct {
        uint64_t ms;
        const char *name;
    } units[] = {{DAYS(1), "d"}, {SECONDS(3600), "h"}, {SECONDS(60), "m"}, {1000, "s"}, {1, "ms"}};
    size_t i = 0;
    while (ms % units[i].ms)
        i++;
    buf_printf(out, "%" PRIu64 "%s", ms / units[i].ms, units[i].name);
}

void rule_format(rule_id id, const rule_value *value, buf *out) {
    if (is_list(id) && !value->items.count)
        buf_text(out, value->all ? "all" : "none");
    else if (is_list(id))
        for (size_t i = 0; i < value->items.count; i++)
            buf_printf(out, "%s%s", i ? "," : "", value->items.items[i]);
    else if (rules[id].kind == RULE_SCOPE)
        buf_text(out, scope_level_name((scope_level)value->number));
    else if (rules[id].kind == RULE_CHOICE)
        buf_text(out, rule_words[id][value->number]);
    else if (rules[id].kind == RULE_WAIT && !value->number)
        buf_text(out, "off");
    else if (rules[id].kind == RULE_DURATION || rules[id].kind == RULE_WAIT)
        format_duration(value->number, out);
    else if (rules[id].kind == RULE_SHARE)
        quantity_write_percent(out, value->number);
    else if (value->number == RULE_UNLIMITED)
        buf_text(out, "unlimited");
    else
        buf_decimal(out, value->number);
}

bool rule_lists(const rule_value *value, const char *name) {
    for (size_t i = 0; i < value->items.count; i++)
        if (strcmp(value->items.items[i], name) == 0)
            return true;
    return value->all;
}

static bool item_within(rule_id id, const rule_value *value, size_t index,
                        const rule_value *bound) {
    const char *item = value->items.items[index];
    if (rules[id].kind == RULE_NAMES)
        return rule_lists(bound, item);
    if (rules[id].kind == RULE_RANGES)
        return bound->all || cidr_list_covers(&bound->ranges, &value->ranges.items[index]);
    for (size_t i = 0; i < bound->items.count; i++)
        if (slice_is_nocase(slice_text(item), bound->items.items[i]))
            return true;
    return false;
}

bool rule_within(rule_id id, const rule_value *value, const rule_value *bound) {
    if (rules[id].kind == RULE_SCOPE || rules[id].kind == RULE_WAIT)
        return value->number >= bound->number;
    if (!is_list(id))
        return value->number <= bound->number;
    for (size_t i = 0; i < value->items.count; i++)
        if (!item_within(id, value, i, bound))
            return false;
    return bound->all || !value->all;
}

static void add_within(rule_id id, const rule_value *from, const rule_value *bound,
                       rule_value *out) {
    for (size_t i = 0; i < from->items.count; i++) {
        if (!item_within(id, from, i, bound) || item_within(id, from, i, out))
            continue;
        out->items.items[out->items.count++] = from->items.items[i];
        if (out->ranges.items)
            out->ranges.items[out->ranges.count++] = from->ranges.items[i];
    }
}

/* Two ranges are either apart or one inside the other, so lists of them meet as names do. */
kvs_status rule_meet(rule_id id, const rule_value *a, const rule_value *b, arena *memory,
                     rule_value *out) {
    bool first = rule_within(id, a, b);
    if (first || rule_within(id, b, a)) {
        *out = first ? *a : *b;
        return KVS_OK;
    }
    *out = (rule_value){0};
    TRY(make_list(id, a->items.count + b->items.count, memory, out));
    add_within(id, a, b, out);
    add_within(id, b, a, out);
    return KVS_OK;
}
