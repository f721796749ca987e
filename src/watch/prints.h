/* What is remembered of one sender's prompts: a fixed number of fingerprints. A fingerprint's own
 * secret value picks the one that it replaces, so a sender cannot aim at any. No I/O. */
#pragma once

#include "watch/sketch.h"

enum { PRINTS_STEMS = 128, PRINTS_IDENTITIES = 64, PRINTS_MARKS = 256, PRINTS_SKETCHES = 8 };

/* Zero-initialise it. An entry's `credit` is how many replacements it will outlast. */
typedef struct {
    struct {
        uint16_t value, credit;
    } stems[PRINTS_STEMS];
    uint32_t identities[PRINTS_IDENTITIES];
    uint16_t marks[PRINTS_MARKS];
    sketch sketches[PRINTS_SKETCHES];
    uint8_t sketch_credits[PRINTS_SKETCHES];
} prints;

/* Each answers, and then remembers `s`. */

/* Whether this very request came before. */
bool prints_repeats(prints *r, const sketch *s);

/* Its closest relation to an earlier prompt. Only a `brief` request is remembered by its beginning,
 * so that ordinary traffic in between pushes out none of those. */
sketch_kin prints_kin(prints *r, const sketch *s, bool brief);

/* Whether an earlier prompt began with most of its first `length` bytes. */
bool prints_has_sent(prints *r, const sketch *s, size_t length);
