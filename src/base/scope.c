#include "base/scope.h"

#include "base/text.h"

const char *scope_level_name(scope_level level) {
    static const char *const names[] = {"org", "project", "user", "session", "request"};
    return names[level];
}

size_t scope_depth(const scope_path *path) {
    size_t depth = 0;
    while (depth < SCOPE_LEVELS && path->names[depth].len)
        depth++;
    return depth;
}

kvs_status scope_check_name(scope_level level, slice name) {
    const char *what = scope_level_name(level);
    if (!name.len)
        return FAIL(KVS_INVALID, "the %s name is empty", what);
    if (name.len > SCOPE_NAME_MAX)
        return FAIL(KVS_INVALID, "the %s name is longer than %d bytes", what, SCOPE_NAME_MAX);
    if (!text_utf8_valid(name))
        return FAIL(KVS_INVALID, "the %s name is not UTF-8", what);
    for (size_t i = 0; i < name.len; i++)
        if (name.ptr[i] < 0x20 || name.ptr[i] == 0x7f)
            return FAIL(KVS_INVALID, "the %s name holds a control character", what);
    return KVS_OK;
}

/* The character that the escape at the start of `text` stands for, or 0. */
static uint8_t escape_at(slice text) {
    slice head = slice_first(text, 3);
    return slice_is_nocase(head, "%2F") ? '/' : slice_is(head, "%25") ? '%' : 0;
}

kvs_status scope_parse(slice text, buf *storage, scope_path *out) {
    *out = (scope_path){0};
    if (!buf_reserve(storage, text.len)) /* so that the names do not move */
        return FAIL_NO_MEMORY();
    for (scope_level level = SCOPE_ORG; level < SCOPE_REQUEST; level++) {
        size_t start = storage->len, before = text.len;
        slice written = slice_split(&text, '/');
        bool last = written.len == before;
        while (written.len) {
            uint8_t escaped = escape_at(written);
            buf_u8(storage, escaped ? escaped : written.ptr[0]);
            written = slice_after(written, escaped ? 3 : 1);
        }
        out->names[level] = slice_after(buf_slice(storage), start);
        TRY(scope_check_name(level, out->names[level]));
        if (last)
            return KVS_OK;
    }
    return FAIL(KVS_INVALID, "a scope has at most four parts, ORG/PROJECT/USER/SESSION; write a "
                             "slash inside a name as %%2F");
}

void scope_format(buf *out, const scope_path *path) {
    for (size_t level = 0; level < scope_depth(path); level++) {
        if (level)
            buf_u8(out, '/');
        for (slice name = path->names[level]; name.len; name = slice_after(name, 1)) {
            if (name.ptr[0] == '/')
                buf_text(out, "%2F");
            else if (escape_at(name))
                buf_text(out, "%25");
            else
                buf_u8(out, name.ptr[0]);
        }
    }
}

bool scope_covers(const scope_path *within, slice org, slice project) {
    size_t depth = scope_depth(within);
    return (depth <= SCOPE_ORG || slice_equal(within->names[SCOPE_ORG], org)) &&
           (depth <= SCOPE_PROJECT || slice_equal(within->names[SCOPE_PROJECT], project));
}
