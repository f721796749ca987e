#include "watch/reach_print.h"

enum { STRIPE = 32, PER_DOUBLING = 4 };

typedef struct {
    uint64_t left, right;
} lanes;

static inline uint64_t fold(uint64_t a, uint64_t b) {
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline lanes absorb(const reach_key *key, lanes l, const uint8_t *stripe) {
    uint64_t words[STRIPE / sizeof(uint64_t)];
    memcpy(words, stripe, STRIPE);
    return (lanes){fold(words[0] ^ key->words[0], words[1] ^ l.left),
                   fold(words[2] ^ key->words[1], words[3] ^ l.right)};
}

/* A last stripe that is not whole is padded, and ends in its length. */
static lanes absorb_all(const reach_key *key, lanes l, slice text) {
    size_t at = 0;
    for (; at + STRIPE <= text.len; at += STRIPE)
        l = absorb(key, l, text.ptr + at);
    if (at == text.len)
        return l;
    uint8_t last[STRIPE] = {[STRIPE - 1] = (uint8_t)(text.len - at)};
    memcpy(last, text.ptr + at, text.len - at);
    return absorb(key, l, last);
}

static lanes start(const reach_key *key, uint64_t domain) {
    return (lanes){key->words[2] ^ domain, key->words[3] ^ domain};
}

uint64_t reach_print_pair(const reach_key *key, uint64_t a, uint64_t b) {
    return fold(fold(a ^ key->words[2], b ^ key->words[3]), key->words[0] | 1);
}

uint64_t reach_print_name(const reach_key *key, uint64_t parent, slice name) {
    lanes l = absorb_all(key, start(key, parent), name);
    return reach_print_pair(key, l.left, l.right);
}

uint64_t reach_print_depth(size_t prints) {
    if (prints > REACH_PRINTS)
        prints = REACH_PRINTS;
    if (prints <= PER_DOUBLING)
        return prints * REACH_PRINT_STEP;
    return (PER_DOUBLING + prints % PER_DOUBLING) * (uint64_t)REACH_PRINT_STEP
           << (prints / PER_DOUBLING - 1);
}

double reach_print_share(const reach_prints *text, size_t prints) {
    if (!prints)
        return 0;
    uint64_t next = reach_print_depth(prints + 1);
    uint64_t most = next < text->length ? next : text->length;
    return (double)(reach_print_depth(prints) + most) / 2 / (double)text->length;
}

void reach_print(const reach_key *key, uint64_t domain, const slice *pieces, size_t count,
                 reach_prints *out) {
    lanes l = start(key, domain);
    out->length = out->count = 0;
    for (size_t i = 0; i < count; i++) {
        slice rest = pieces[i];
        while (rest.len && out->count < REACH_PRINTS) {
            uint64_t wanted = reach_print_depth(out->count + 1) - out->length;
            slice part = slice_first(rest, wanted);
            l = absorb_all(key, l, part);
            rest = slice_after(rest, part.len);
            out->length += part.len;
            if (part.len == wanted)
                out->prints[out->count++] = reach_print_pair(key, l.left, l.right);
        }
        out->length += rest.len;
    }
}
