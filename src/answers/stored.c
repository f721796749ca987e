#include "answers/stored.h"

#include <math.h>

#include "base/cursor.h"

enum { STORED_VERSION = 1 };

void stored_write_head(buf *out, uint64_t created_ms) {
    buf_u8(out, STORED_VERSION);
    buf_u64(out, created_ms);
}

bool stored_read(slice entry, uint64_t oldest_ms, slice *payload) {
    cursor c = {entry};
    bool current = cursor_u8(&c) == STORED_VERSION && cursor_u64(&c) >= oldest_ms;
    *payload = c.rest;
    return current && !c.failed;
}

void card_write(buf *out, const card *c) {
    buf_add(out, SLICE_OF(c->answer));
    buf_field(out, c->question);
    buf_field(out, c->vector);
}

bool card_read(slice payload, card *out) {
    cursor c = {payload};
    cursor_copy(&c, SPAN_OF(out->answer));
    out->question = cursor_field(&c);
    out->vector = cursor_field(&c);
    return cursor_done(&c);
}

void vector_add(buf *vector, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    buf_u32(vector, bits);
}

static double next_value(cursor *c) {
    uint32_t bits = cursor_u32(c);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double vector_similarity(slice a, slice b) {
    if (a.len != b.len)
        return 0;
    double ab = 0, aa = 0, bb = 0;
    for (cursor first = {a}, second = {b}; first.rest.len >= sizeof(float);) {
        double x = next_value(&first), y = next_value(&second);
        ab += x * y;
        aa += x * x;
        bb += y * y;
    }
    double lengths = sqrt(aa * bb);
    return isfinite(lengths) && lengths > 0 ? ab / lengths : 0;
}
