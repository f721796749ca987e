#include "base/slice.h"

#include <stdlib.h>

static uint8_t lower(uint8_t c) {
    return c >= 'A' && c <= 'Z' ? (uint8_t)(c | 0x20) : c;
}

bool slice_is_nocase(slice s, const char *text) {
    if (s.len != strlen(text))
        return false;
    for (size_t i = 0; i < s.len; i++)
        if (lower(s.ptr[i]) != lower((uint8_t)text[i]))
            return false;
    return true;
}

bool slice_contains(slice s, slice needle) {
    return needle.len == 0 || (s.len && memmem(s.ptr, s.len, needle.ptr, needle.len));
}

static bool is_blank(uint8_t c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

slice slice_trim(slice s) {
    while (s.len && is_blank(s.ptr[s.len - 1]))
        s.len--;
    while (s.len && is_blank(s.ptr[0]))
        s.ptr++, s.len--;
    return s;
}

slice slice_split(slice *rest, char separator) {
    const uint8_t *found = rest->len ? memchr(rest->ptr, separator, rest->len) : NULL;
    slice head = {rest->ptr, found ? (size_t)(found - rest->ptr) : rest->len};
    *rest = slice_after(*rest, head.len + 1);
    return head;
}

bool slice_to_u64(slice s, uint64_t *out) {
    uint64_t value = 0;
    for (size_t i = 0; i < s.len; i++) {
        unsigned digit = (unsigned)s.ptr[i] - '0';
        if (digit > 9 || value > (UINT64_MAX - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    *out = value;
    return s.len > 0;
}

char *slice_dup(slice s) {
    char *copy = calloc(1, s.len + 1);
    if (copy && s.len)
        memcpy(copy, s.ptr, s.len);
    return copy;
}
