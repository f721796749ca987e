#include "config/types.h"

#include <limits.h>

#include "config/quantity.h"
#include "config/settings.h"
#include "config/spelling.h"

static kvs_status single_value(const place *at, const char **out) {
    if (at->value->kind == YAML_NOTHING)
        return FAIL_AT(at, "has no value; give it one, or remove the line");
    if (at->value->kind != YAML_TEXT)
        return FAIL_AT(at, "takes one value, not a list or map; if this is text, quote it");
    *out = at->value->text;
    return KVS_OK;
}

static kvs_status read_text(const place *at, const setting *s, void *field) {
    const char **text = field;
    TRY(single_value(at, text));
    if (!**text && !(s->fallback && strcmp(s->fallback, "\"\"") == 0))
        return FAIL_AT(at, "is empty; give it a value");
    return KVS_OK;
}

kvs_status types_resolve_path(const place *at, const char *folder, const char *path,
                              const char **out) {
    SCOPED(buf) joined = {0};
    if (path[0] != '/' && strcmp(folder, "/") != 0)
        buf_text(&joined, folder);
    for (slice rest = slice_text(path); rest.len;) {
        slice part = slice_split(&rest, '/');
        if (part.len && !slice_is(part, "."))
            buf_printf(&joined, "/%.*s", SLICE_ARG(part));
    }
    TRY(buf_status(&joined));
    if (joined.len >= PATH_MAX)
        return FAIL_AT(at, "is longer than %d bytes; choose a shorter path", PATH_MAX - 1);
    *out = arena_text(at->source->memory, joined.len ? buf_slice(&joined) : SLICE("/"));
    return *out ? KVS_OK : FAIL_NO_MEMORY();
}

static kvs_status read_path(const place *at, const setting *s, void *field) {
    const char *text = NULL;
    TRY(read_text(at, s, (void *)&text));
    if (text[0] == '~' || text[0] == '$' || strstr(text, "${"))
        return FAIL_AT(at, "~ and $VARIABLES are not expanded; write the path in full");
    return types_resolve_path(at, at->source->folder, text, field);
}

static bool is_host(slice host) {
    bool bracketed = host.len > 2 && host.ptr[0] == '[' && host.ptr[host.len - 1] == ']';
    return host.len && strcspn((const char *)host.ptr, bracketed ? " /" : " /:[]*$") >= host.len;
}

static kvs_status read_address(const place *at, const setting *s, void *field) {
    TRY(read_text(at, s, field));
    const char *text = at->value->text;
    const char *colon = strrchr(text, ':');
    uint64_t port = 0;
    if (!colon || !is_host(slice_make(text, (size_t)(colon - text))) ||
        !slice_to_u64(slice_text(colon + 1), &port) || port > UINT16_MAX)
        return FAIL_AT(at,
                       "\"%.64s\" is not HOST:PORT; write for example 127.0.0.1:8080, or "
                       "0.0.0.0:8080 for every interface",
                       text);
    return KVS_OK;
}

static kvs_status read_amount(const place *at, const setting *s, uint64_t *out,
                              bool (*parse)(slice, uint64_t *), const char *example) {
    const char *text = NULL;
    TRY(single_value(at, &text));
    if (!parse(slice_text(text), out))
        return FAIL_AT(at, "\"%.64s\" is not a %s; write for example %s", text, s->type->name,
                       example);
    if (*out >= s->min && *out <= s->max)
        return KVS_OK;
    SCOPED(buf) range = {0};
    s->type->write_limit(&range, s->min);
    buf_text(&range, " to ");
    s->type->write_limit(&range, s->max);
    return FAIL_AT(at, "%.64s is out of range; choose from %s", text, buf_cstr(&range));
}

static kvs_status read_number(const place *at, const setting *s, void *field) {
    return read_amount(at, s, field, slice_to_u64, s->fallback ? s->fallback : "4");
}

static kvs_status read_size(const place *at, const setting *s, void *field) {
    return read_amount(at, s, field, quantity_read_size, "20GiB");
}

static kvs_status read_duration(const place *at, const setting *s, void *field) {
    return read_amount(at, s, field, quantity_read_duration, "30s, 15m or 24h");
}

static kvs_status read_percent(const place *at, const setting *s, void *field) {
    return read_amount(at, s, field, quantity_read_percent, "90%");
}

static kvs_status read_choice(const place *at, const setting *s, void *field) {
    const char *text = NULL;
    TRY(single_value(at, &text));
    SCOPED(spelling) guess = {.typed = text};
    for (unsigned i = 0; s->choices[i]; i++) {
        if (slice_is_nocase(slice_text(text), s->choices[i])) {
            memcpy(field, &i, sizeof i);
            return KVS_OK;
        }
        spelling_offer(&guess, s->choices[i]);
    }
    return FAIL_AT(at, "\"%.64s\" is not known; %s", text, spelling_advice(&guess));
}

static kvs_status make_items(const place *at, const setting *s, size_t item_size, void **out) {
    if (at->value->kind == YAML_NOTHING)
        return FAIL_AT(at, "has no value; write [] for none, or remove the line for the default");
    if (at->value->kind != YAML_LIST)
        return FAIL_AT(at, "takes a list; write [first, second], or start each entry with \"- \"");
    if (s->max && at->value->count > s->max)
        return FAIL_AT(at, "has %zu entries; keep at most %zu", at->value->count, (size_t)s->max);
    *out = arena_alloc(at->source->memory, at->value->count * item_size);
    return *out ? KVS_OK : FAIL_NO_MEMORY();
}

static kvs_status read_texts(const place *at, const setting *s, void *field) {
    void *items = NULL;
    TRY(make_items(at, s, sizeof(const char *), &items));
    text_list *texts = field;
    *texts = (text_list){(const char **)items, at->value->count};
    for (size_t i = 0; i < texts->count; i++) {
        place item = schema_item(at, i);
        TRY(single_value(&item, &texts->items[i]));
    }
    return KVS_OK;
}

static kvs_status read_one_or_more(const place *at, const setting *s, void *field) {
    text_list *texts = field;
    if (at->value->kind == YAML_LIST) {
        TRY(read_texts(at, s, texts));
        return texts->count ? KVS_OK : FAIL_AT(at, "is empty; give it a value");
    }
    *texts = (text_list){arena_alloc(at->source->memory, sizeof *texts->items), 1};
    return texts->items ? read_text(at, s, (void *)texts->items) : FAIL_NO_MEMORY();
}

static kvs_status read_section(const place *at, const setting *s, void *field) {
    return schema_read(at, s->section, field);
}

static kvs_status read_sections(const place *at, const setting *s, void *field) {
    void *items = NULL;
    TRY(make_items(at, s, s->section->size, &items));
    memcpy(field, (const void *)&items, sizeof items);
    memcpy((char *)field - s->offset + s->count_offset, &at->value->count, sizeof(size_t));
    for (size_t i = 0; i < at->value->count; i++) {
        place item = schema_item(at, i);
        TRY(schema_read(&item, s->section, (char *)items + i * s->section->size));
    }
    return KVS_OK;
}

const setting_type type_text = {"text", read_text};
const setting_type type_path = {"path", read_path};
const setting_type type_address = {"address", read_address};
const setting_type type_number = {"whole number", read_number, buf_decimal};
const setting_type type_size = {"size", read_size, quantity_write_size};
const setting_type type_duration = {"duration", read_duration, quantity_write_duration};
const setting_type type_percent = {"percentage", read_percent, quantity_write_percent};
const setting_type type_choice = {"choice", read_choice};
const setting_type type_texts = {"list of text", read_texts, .may_be_blank = true};
const setting_type type_one_or_more = {"text, or a list", read_one_or_more};
const setting_type type_section = {"section", read_section, .may_be_blank = true};
const setting_type type_sections = {"list", read_sections, .may_be_blank = true};
