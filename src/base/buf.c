#include "base/buf.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST = 64 };

void buf_cleanup(buf *b) {
    if (!b->borrowed)
        free(b->ptr);
    *b = (buf){0};
}

kvs_status buf_status(const buf *b) {
    return b->failed ? FAIL_NO_MEMORY() : KVS_OK;
}

uint8_t *buf_grow(buf *b, size_t more) {
    if (b->failed || more > BUF_MAX - b->len) {
        b->failed = true;
        return NULL;
    }
    size_t need = b->len + more;
    size_t cap = b->cap < SMALLEST ? SMALLEST : b->cap * 2;
    if (cap < need)
        cap = need;
    uint8_t *grown = realloc(b->borrowed ? NULL : b->ptr, cap);
    if (!grown) {
        b->failed = true;
        return NULL;
    }
    if (b->borrowed && b->ptr)
        memcpy(grown, b->ptr, b->len);
    *b = (buf){.ptr = grown, .len = b->len, .cap = cap};
    return grown + b->len;
}

void buf_printf(buf *b, const char *format, ...) {
    for (size_t room = 1; buf_reserve(b, room);) {
        va_list args;
        va_start(args, format);
        int length = vsnprintf((char *)b->ptr + b->len, b->cap - b->len, format, args);
        va_end(args);
        if (length < 0) {
            b->failed = true;
        } else if ((size_t)length < b->cap - b->len) {
            b->len += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

void buf_decimal(buf *b, uint64_t value) {
    uint8_t digits[20];
    size_t at = sizeof digits;
    do {
        digits[--at] = (uint8_t)('0' + value % 10);
        value /= 10;
    } while (value);
    buf_add(b, slice_make(digits + at, sizeof digits - at));
}

void buf_u16(buf *b, uint16_t value) {
    value = htole16(value);
    buf_add(b, SLICE_OF(value));
}

void buf_u32(buf *b, uint32_t value) {
    value = htole32(value);
    buf_add(b, SLICE_OF(value));
}

void buf_u64(buf *b, uint64_t value) {
    value = htole64(value);
    buf_add(b, SLICE_OF(value));
}

void buf_field(buf *b, slice bytes) {
    buf_u32(b, (uint32_t)bytes.len);
    buf_add(b, bytes);
}

void buf_consume(buf *b, size_t count) {
    slice rest = slice_after(buf_slice(b), count);
    if (rest.len)
        memmove(b->ptr, rest.ptr, rest.len);
    b->len = rest.len;
}

const char *buf_cstr(buf *b) {
    uint8_t *end = buf_reserve(b, 1);
    if (!end)
        return "";
    *end = 0;
    return (const char *)b->ptr;
}
