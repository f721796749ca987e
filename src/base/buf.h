/* A growing byte buffer. A failed append is remembered and makes later ones do nothing, so a run of
 * appends needs one check at its end. Zero-initialise it, or start it on the stack with BUF_ON. */
#pragma once

#include "base/slice.h"
#include "base/status.h"

/* No buffer grows past this; callers apply their own, lower limits first. */
#define BUF_MAX ((size_t)1 << 31)

typedef struct {
    uint8_t *ptr;
    size_t len, cap;
    bool borrowed; /* ptr is the caller's array, left behind once it is outgrown */
    bool failed;
} buf;

#define BUF_ON(array) ((buf){.ptr = (uint8_t *)(array), .cap = sizeof(array), .borrowed = true})

/* Frees the bytes and leaves an empty, usable buffer. */
void buf_cleanup(buf *b);
KVS_MUST_USE kvs_status buf_status(const buf *b);

/* What buf_reserve does when the room is not there. */
uint8_t *buf_grow(buf *b, size_t more);

/* Makes room for `more` bytes and returns where they start, or NULL. The caller adds to len. */
static inline uint8_t *buf_reserve(buf *b, size_t more) {
    return b->ptr && !b->failed && more <= b->cap - b->len ? b->ptr + b->len : buf_grow(b, more);
}

static inline void buf_add(buf *b, slice bytes) {
    if (bytes.len && ((!b->failed && bytes.len <= b->cap - b->len) || buf_grow(b, bytes.len))) {
        memcpy(b->ptr + b->len, bytes.ptr, bytes.len);
        b->len += bytes.len;
    }
}

static inline void buf_text(buf *b, const char *text) {
    buf_add(b, slice_text(text));
}

static inline void buf_u8(buf *b, uint8_t value) {
    buf_add(b, SLICE_OF(value));
}

static inline slice buf_slice(const buf *b) {
    return (slice){b->ptr, b->len};
}

static inline void buf_clear(buf *b) {
    b->len = 0;
    b->failed = false;
}

void buf_printf(buf *b, const char *format, ...) KVS_PRINTF(2);
void buf_decimal(buf *b, uint64_t value);

/* Little-endian, as every stored format is. buf_field puts a u32 length first. */
void buf_u16(buf *b, uint16_t value);
void buf_u32(buf *b, uint32_t value);
void buf_u64(buf *b, uint64_t value);
void buf_field(buf *b, slice bytes);

/* Removes the first `count` bytes. */
void buf_consume(buf *b, size_t count);

/* The contents with a NUL after them, which len does not count; "" after a failure. */
const char *buf_cstr(buf *b);
