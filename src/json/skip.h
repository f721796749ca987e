/* The scanner's inner loop: passes over the part of a string that needs no thought. Private to
 * src/json. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __SSE2__
#include <emmintrin.h>

static inline uint64_t skip_bits_of(__m128i bytes, char wanted) {
    return (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(wanted)));
}

/* The comparison is signed, so bytes above ASCII count as less than a space. */
static inline uint64_t skip_odd_bits(__m128i bytes) {
    return (uint64_t)_mm_movemask_epi8(_mm_cmplt_epi8(bytes, _mm_set1_epi8(' ')));
}

static inline uint64_t skip_stops(const uint8_t *at) {
    __m128i bytes = _mm_loadu_si128((const void *)at);
    return skip_bits_of(bytes, '"') | skip_bits_of(bytes, '\\') | skip_odd_bits(bytes);
}

/* Prose has a \n or \" every line or so, and a branch for each would be mispredicted. No backslash
 * before the first stop is itself escaped, since the one before it would have been a stop. */
static inline unsigned skip_block(const uint8_t *at, bool *passed_escape) {
    uint64_t backslashes = 0, quotes = 0, ns = 0, odd = 0;
#pragma GCC unroll 4
    for (unsigned i = 0; i < 64; i += 16) {
        __m128i bytes = _mm_loadu_si128((const void *)(at + i));
        backslashes |= skip_bits_of(bytes, '\\') << i;
        quotes |= skip_bits_of(bytes, '"') << i;
        ns |= skip_bits_of(bytes, 'n') << i;
        odd |= skip_odd_bits(bytes) << i;
    }
    uint64_t easy = backslashes & (quotes | ns) >> 1;
    uint64_t stops = odd | (backslashes & ~easy) | (quotes & ~(easy << 1));
    *passed_escape |= (easy & (stops - 1) & ~stops) != 0;
    return stops ? (unsigned)__builtin_ctzll(stops) : 64;
}
#endif

/* Most strings are keys. Gives the end of the string that opens at `quote` if it is short and plain
 * ASCII, and may otherwise give NULL. */
static inline const uint8_t *skip_short_string(const uint8_t *quote, const uint8_t *end) {
#ifdef __SSE2__
    uint64_t stops = end - quote > 16 ? skip_stops(quote + 1) : 0;
    const uint8_t *stop = stops ? quote + 1 + __builtin_ctzll(stops) : NULL;
    return stop && *stop == '"' ? stop + 1 : NULL;
#else
    (void)quote, (void)end;
    return NULL;
#endif
}

/* Goes no further than the next closing quote, control character or byte above ASCII. It stops at a
 * backslash too, unless it has passed a whole, valid escape, which it then notes. */
static inline const uint8_t *skip_text(const uint8_t *at, const uint8_t *end, bool *passed_escape) {
#ifdef __SSE2__
    for (bool first = true; end - at >= 16; first = false, at += 16) {
        for (; !first && end - at >= 64; at += 64) {
            unsigned length = skip_block(at, passed_escape);
            if (length < 64)
                return at + length;
        }
        if (end - at < 16)
            break;
        uint64_t stops = skip_stops(at);
        if (stops)
            return at + __builtin_ctzll(stops);
    }
#else
    (void)passed_escape;
#endif
    while (at < end && *at >= ' ' && *at < 0x80 && *at != '"' && *at != '\\')
        at++;
    return at;
}
