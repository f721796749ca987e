/* Cuts an English question into words, and says how much each one matters. Does no I/O. */
#pragma once

#include "base/slice.h"

enum { WORDS_MAX_BYTES = 400, WORDS_MAX = 80 };

typedef enum {
    WORD_FILLER,  /* "the", "please" */
    WORD_LINK,    /* may come and go, but must not change sides: "to", "than" */
    WORD_CONTENT, /* may give way to a synonym */
    WORD_FIXED,   /* a name, a number, a negation and the like */
    WORD_LITERAL, /* fixed, and its case counts too: quoted text, symbols, "MW" */
} word_weight;

typedef struct {
    slice text; /* points into the question, or at a constant */
    word_weight weight;
} word;

typedef struct {
    word items[WORDS_MAX];
    size_t count;
} words;

/* False if the text is too long, or shows no sign of being English. */
bool words_read(slice text, words *out);

/* Whether a word that follows this one tends to be a name or to narrow the question. */
bool word_introduces(const word *w);
