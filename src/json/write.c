#include "json/write.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/encode.h"
#include "base/text.h"

void jwrite_key(buf *out, const char *key) {
    size_t length = key ? strlen(key) : 0;
    uint8_t *at = buf_reserve(out, length + 4);
    if (!at)
        return;
    uint8_t last = out->len ? at[-1] : '{';
    if (last != '{' && last != '[' && last != ':' && last != ' ' && last != '\n')
        *at++ = ',';
    if (key) {
        *at++ = '"';
        at = mempcpy(at, key, length);
        *at++ = '"';
        *at++ = ':';
    }
    out->len = (size_t)(at - out->ptr);
}

void jwrite_open(buf *out, const char *key, char bracket) {
    jwrite_key(out, key);
    buf_u8(out, (uint8_t)bracket);
}

void jwrite_raw(buf *out, const char *key, slice json) {
    jwrite_key(out, key);
    buf_add(out, json);
}

void jwrite_slice(buf *out, const char *key, slice text) {
    jwrite_key(out, key);
    text_json(out, text);
}

void jwrite_text(buf *out, const char *key, const char *text) {
    jwrite_slice(out, key, slice_text(text));
}

void jwrite_hex(buf *out, const char *key, slice bytes) {
    jwrite_open(out, key, '"');
    encode_hex(out, bytes);
    buf_u8(out, '"');
}

void jwrite_u64(buf *out, const char *key, uint64_t value) {
    jwrite_key(out, key);
    buf_decimal(out, value);
}

void jwrite_double(buf *out, const char *key, double value) {
    char text[32] = "null";
    for (int digits = 15; digits <= 17 && isfinite(value); digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    jwrite_raw(out, key, slice_text(text));
}

void jwrite_bool(buf *out, const char *key, bool value) {
    jwrite_raw(out, key, value ? SLICE("true") : SLICE("false"));
}

void jwrite_time(buf *out, const char *key, uint64_t wall_ms) {
    jwrite_open(out, key, '"');
    clock_format(out, wall_ms);
    buf_u8(out, '"');
}
