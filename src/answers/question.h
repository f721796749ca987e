/* Compares two questions by their words. An embedding barely moves when a name, a number or a "not"
 * changes, so similarity alone would answer the wrong question. Does no I/O. */
#pragma once

#include "base/buf.h"

typedef enum {
    QUESTION_DIFFERS,
    QUESTION_SAME_WORDS,  /* but for fillers, endings and a harmless order */
    QUESTION_EXTRA_WORD,  /* one of them has one more */
    QUESTION_OTHER_WORDS, /* each has some of its own, which must be shown to mean the same */
} question_likeness;

/* Whether the question could be like any other. */
bool question_is_comparable(slice text);

/* Appends to `own` the words that only the first has, and those that only the second has. */
question_likeness question_compare(slice first, slice second, buf own[2]);
