#include "watch/sketch.h"

#include <sys/param.h>

enum { WINDOW = 16, LANES = 4, FIELD_SLACK = 32 };

typedef struct {
    uint64_t low, high;
} window;

/* The folded product that fast table hashes use. */
static uint64_t absorb(const sketch_key *key, uint64_t state, window w) {
    __extension__ unsigned __int128 product =
        (unsigned __int128)(w.low ^ key->words[0]) * (w.high ^ key->words[1] ^ state);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t settle(const sketch_key *key, uint64_t a, uint64_t b) {
    return absorb(key, 0, (window){a ^ key->words[2], b ^ key->words[3]});
}

static window load(const uint8_t *bytes) {
    window w;
    memcpy(&w, bytes, sizeof w);
    return w;
}

uint64_t sketch_hash(const sketch_key *key, uint64_t seed, slice bytes) {
    uint64_t state = seed;
    size_t at = 0;
    if (bytes.len >= (size_t)LANES * WINDOW) {
        uint64_t a = seed, b = seed, c = seed, d = seed;
        for (; bytes.len - at >= (size_t)LANES * WINDOW; at += (size_t)LANES * WINDOW) {
            const uint8_t(*run)[WINDOW] = (const void *)(bytes.ptr + at);
            a = absorb(key, a, load(run[0]));
            b = absorb(key, b, load(run[1]));
            c = absorb(key, c, load(run[2]));
            d = absorb(key, d, load(run[3]));
        }
        state = settle(key, settle(key, a, b), settle(key, c, d));
    }
    for (; at < bytes.len; at += WINDOW) {
        window w = {0};
        memcpy(&w, bytes.ptr + at, MIN(WINDOW, bytes.len - at));
        state = absorb(key, state, w);
    }
    return settle(key, state, bytes.len);
}

/* The bytes before `end`. */
static window window_at(const excerpt *text, size_t end) {
    const excerpt_piece *first = (const void *)text->pieces.ptr;
    if (end <= first->end)
        return load(first->ptr + end - WINDOW);
    window w;
    excerpt_copy(text, end - WINDOW, SPAN_OF(w));
    return w;
}

static size_t start_at(size_t index) {
    return index ? (size_t)(index % 2 ? 2 * WINDOW : 3 * WINDOW) << (index - 1) / 2 : WINDOW;
}

static size_t end_at(size_t index) {
    return (size_t)2 * WINDOW << index;
}

void sketch_make(const sketch_key *key, const excerpt *text, slice body, bool closely,
                 sketch *out) {
    *out = (sketch){.length = (uint32_t)text->len};
    uint64_t chain = 0;
    size_t count = 0;
    for (; count < SKETCH_STARTS && start_at(count) <= text->len; count++) {
        chain = absorb(key, chain, window_at(text, start_at(count)));
        out->starts[count] = (uint16_t)(chain >> 24);
    }
    out->start_count = (uint8_t)count;
    uint64_t tail = 0;
    for (count = 0; count < SKETCH_ENDS && end_at(count) <= text->len; count++) {
        tail = absorb(key, tail, window_at(text, text->len - end_at(count) + WINDOW));
        out->ends[count] = (uint16_t)(tail >> 24);
    }
    out->end_count = (uint8_t)count;
    size_t end = text->len / WINDOW * WINDOW;
    for (size_t i = 0; i < SKETCH_TIPS && end; i++, end -= WINDOW)
        out->tips[i] = (uint16_t)(absorb(key, end, window_at(text, end)) >> 24) | 1;

    out->whole = closely || body.len <= SKETCH_SHORT_BODY;
    if (text->len >= WINDOW)
        out->last = (uint16_t)(absorb(key, 0, window_at(text, text->len)) >> 24) | 1;
    tail ^= (uint64_t)out->last << 32;
    out->identity =
        (uint32_t)(out->whole ? sketch_hash(key, 0, body) : settle(key, chain, tail ^ body.len));
}

size_t sketch_starts_within(const sketch *s, size_t length) {
    size_t count = s->start_count;
    while (count && start_at(count - 1) > length)
        count--;
    return count;
}

static size_t count_equal(const uint16_t *a, const uint16_t *b, size_t most) {
    size_t count = 0;
    while (count < most && a[count] == b[count])
        count++;
    return count;
}

static bool share_a_tip(const sketch *a, const sketch *b) {
    for (size_t i = 0; i < SKETCH_TIPS && a->tips[i]; i++)
        for (size_t j = 0; j < SKETCH_TIPS; j++)
            if (a->tips[i] == b->tips[j])
                return true;
    return !a->tips[0] && !b->tips[0];
}

sketch_kin sketch_compare(const sketch *a, const sketch *b) {
    if (a->starts[0] != b->starts[0])
        return KIN_NONE;
    size_t shorter = MIN(a->length, b->length), longer = MAX(a->length, b->length);
    if (longer - shorter > FIELD_SLACK)
        return KIN_CONTINUED;
    /* Each is the first place that differs, so at least as far as the texts agree. */
    size_t front = start_at(count_equal(a->starts, b->starts, MIN(a->start_count, b->start_count)));
    size_t ends = count_equal(a->ends, b->ends, MIN(a->end_count, b->end_count));
    if (front + FIELD_SLACK >= shorter && share_a_tip(a, b))
        return a->last && a->last == b->last ? KIN_SWEPT : KIN_CREEPING;
    return ends && front + end_at(ends) + FIELD_SLACK >= shorter ? KIN_SWEPT : KIN_CONTINUED;
}
