/* Keyed fingerprints of a few places in a prompt, which tell how it relates to another. They cost
 * the logarithm of its length. The hash is fast, not cryptographic: no fingerprint leaves memory,
 * and none decides who may read what. No I/O. */
#pragma once

#include "watch/excerpt.h"

enum { SKETCH_STARTS = 36, SKETCH_ENDS = 16, SKETCH_TIPS = 3 };

/* A body up to this size is always read whole. */
enum { SKETCH_SHORT_BODY = 1024 };

typedef struct {
    uint64_t words[4];
} sketch_key;

typedef struct {
    uint32_t length, identity;
    bool whole; /* `identity` covers every byte, and not just the places below */
    uint8_t start_count, end_count;
    uint16_t starts[SKETCH_STARTS]; /* chained, of the text up to 16, 32, 48, 64, 96, 128 ... */
    uint16_t ends[SKETCH_ENDS];     /* of places 32, 64, 128 ... bytes before its end */
    uint16_t last;                  /* of its last 16 bytes */
    uint16_t tips[SKETCH_TIPS];     /* of its last whole runs of 16 bytes; 0 if absent */
} sketch;

uint64_t sketch_hash(const sketch_key *key, uint64_t seed, slice bytes);

/* `body` is what the engine gets. `closely` reads all of it. */
void sketch_make(const sketch_key *key, const excerpt *text, slice body, bool closely, sketch *out);

/* How many of `starts` lie within the first `length` bytes. */
size_t sketch_starts_within(const sketch *s, size_t length);

/* From the most distant to the closest. */
typedef enum {
    KIN_NONE,
    KIN_CONTINUED, /* the same beginning */
    KIN_SWEPT,     /* the same beginning and ending, around a field */
    KIN_CREEPING,  /* the same but for the last few words */
} sketch_kin;

sketch_kin sketch_compare(const sketch *a, const sketch *b);
