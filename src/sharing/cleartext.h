/* A buffer for a prompt in clear. It gets all its room at once, since growing would leave a copy
 * behind, and is wiped on the way out. Zero-initialise it. */
#pragma once

#include "base/buf.h"

typedef buf cleartext;

static inline KVS_MUST_USE kvs_status cleartext_reserve(cleartext *text, size_t room) {
    buf_reserve(text, room + 1);
    return buf_status(text);
}

static inline void cleartext_cleanup(cleartext *text) {
    if (text->ptr)
        explicit_bzero(text->ptr, text->cap);
    buf_cleanup(text);
}

/* The nearest start of a UTF-8 character at or before `offset`, and no later than the end. */
static inline size_t cleartext_floor(slice text, size_t offset) {
    if (offset >= text.len)
        return text.len;
    while (offset && (text.ptr[offset] & 0xc0) == 0x80)
        offset--;
    return offset;
}
