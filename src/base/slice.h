/* Borrowed runs of bytes. Neither type owns what it points to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *ptr;
    size_t len;
} slice;

/* A slice that may be written to. */
typedef struct {
    uint8_t *ptr;
    size_t len;
} span;

#define SLICE(literal) ((slice){(const uint8_t *)("" literal), sizeof(literal) - 1})
/* All the bytes of an array or struct. */
#define SLICE_OF(object) ((slice){(const uint8_t *)&(object), sizeof(object)})
#define SPAN_OF(object) ((span){(uint8_t *)&(object), sizeof(object)})
/* The two arguments of "%.*s". */
#define SLICE_ARG(s) (int)(s).len, (s).len ? (const char *)(s).ptr : ""

static inline slice slice_make(const void *ptr, size_t len) {
    return (slice){ptr, len};
}

/* NULL gives the empty slice. */
static inline slice slice_text(const char *text) {
    return slice_make(text, text ? strlen(text) : 0);
}

static inline bool slice_equal(slice a, slice b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool slice_is(slice s, const char *text) {
    return slice_equal(s, slice_text(text));
}

/* What follows the first `count` bytes; empty if there are fewer. */
static inline slice slice_after(slice s, size_t count) {
    return count < s.len ? (slice){s.ptr + count, s.len - count} : (slice){0};
}

static inline slice slice_first(slice s, size_t count) {
    return (slice){s.ptr, count < s.len ? count : s.len};
}

static inline bool slice_starts(slice s, const char *prefix) {
    return slice_is(slice_first(s, strlen(prefix)), prefix);
}

/* Ignores ASCII letter case. */
bool slice_is_nocase(slice s, const char *text);
bool slice_contains(slice s, slice needle);

/* Drops spaces, tabs, CR and LF at both ends. */
slice slice_trim(slice s);

/* Returns what precedes the first `separator`, or everything, and leaves the remainder in *rest. */
slice slice_split(slice *rest, char separator);

/* Decimal digits only; false if empty or too large. */
bool slice_to_u64(slice s, uint64_t *out);

/* A NUL-terminated copy for the caller to free, or NULL. */
char *slice_dup(slice s);
