/* Finds the cached answer to a question that the same user put in other words. Blocks. */
#pragma once

#include "answers/drawer.h"

/* Embed it in what `embed` needs. */
typedef struct embedder {
    /* Appends the vector of each text to its buffer in `out`; see vector_add. */
    bool (*embed)(struct embedder *, const slice *texts, size_t count, buf *out);
    double least_similarity;
} embedder;

/* `asked` needs a question and its vector. `index` is the key of the cards to compare it with. */
bool paraphrase_find(const drawer *d, embedder *e, const digest *index, const card *asked,
                     buf *answer);
