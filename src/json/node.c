/* Reads values out of scanned nodes. Declared in scan.h. */
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "json/escape.h"

enum { LONGEST_NUMBER = 400, SHORT_TEXT = 128, LONGEST_ESCAPE_PER_BYTE = 6 };

void jnode_unescape(const jnode *node, buf *out) {
    slice rest = jnode_inside(node);
    while (rest.len) {
        const uint8_t *escape = memchr(rest.ptr, '\\', rest.len);
        size_t plain = escape ? (size_t)(escape - rest.ptr) : rest.len;
        buf_add(out, slice_first(rest, plain));
        if (!escape)
            return;
        uint32_t code_point = 0;
        rest = slice_after(rest, plain + escape_read(slice_after(rest, plain), &code_point));
        text_utf8_add(out, code_point);
    }
}

slice jnode_string(const jnode *node, buf *scratch) {
    if (!node || !node->escaped)
        return jnode_inside(node);
    buf_clear(scratch);
    jnode_unescape(node, scratch);
    return buf_slice(scratch);
}

static KVS_RARE bool equals_unescaped(const jnode *string, slice text) {
    if (jnode_inside(string).len > text.len * LONGEST_ESCAPE_PER_BYTE)
        return false;
    char room[SHORT_TEXT];
    SCOPED(buf) scratch = BUF_ON(room);
    return slice_equal(jnode_string(string, &scratch), text) && !scratch.failed;
}

static inline bool equals(const jnode *string, slice text) {
    return string->escaped ? equals_unescaped(string, text)
                           : slice_equal(slice_make(string->text + 1, string->len - 2), text);
}

bool jnode_equals(const jnode *node, slice text) {
    return jnode_has_kind(node, J_STRING) && equals(node, text);
}

const jnode *jnode_find(const jnode *object, slice key) {
    JNODE_EACH_KEY(candidate, object)
        if (equals(candidate, key))
            return candidate + 1;
    return NULL;
}

const jnode *jnode_at(const jnode *array, size_t index) {
    JNODE_EACH(item, array)
        if (index-- == 0)
            return item;
    return NULL;
}

size_t jnode_count(const jnode *node) {
    size_t count = 0;
    JNODE_EACH(item, node)
        count++;
    JNODE_EACH_KEY(key, node)
        count++;
    return count;
}

bool jnode_i64(const jnode *node, int64_t *out) {
    if (!jnode_has_kind(node, J_NUMBER))
        return false;
    bool negative = node->text[0] == '-';
    uint64_t size;
    if (!slice_to_u64(slice_after(jnode_raw(node), negative), &size) ||
        size > (uint64_t)INT64_MAX + negative)
        return false;
    *out = (int64_t)(negative ? 0 - size : size);
    return true;
}

uint64_t jnode_u64_or(const jnode *node, uint64_t otherwise) {
    uint64_t value;
    return slice_to_u64(jnode_raw(node), &value) ? value : otherwise;
}

bool jnode_double(const jnode *node, double *out) {
    if (!jnode_has_kind(node, J_NUMBER) || node->len > LONGEST_NUMBER)
        return false;
    char text[LONGEST_NUMBER + 1] = "";
    memcpy(text, node->text, node->len);
    *out = strtod(text, NULL);
    return isfinite(*out);
}
