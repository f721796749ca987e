#include "answers/paraphrase.h"

#include "answers/question.h"

/* The nearest card so far that its words do not rule out. */
typedef struct {
    double similarity;
    digest answer;
    buf own[2];
} candidate;

static void candidate_cleanup(candidate *c) {
    buf_cleanup(&c->own[0]);
    buf_cleanup(&c->own[1]);
}

typedef struct {
    const card *asked;
    double least;
    candidate *sure, *doubtful; /* the second has words that are yet to be compared */
} search;

static void consider(void *context, const card *c) {
    const search *s = context;
    SCOPED(candidate) found = {vector_similarity(s->asked->vector, c->vector), c->answer};
    if (found.similarity < s->least)
        return;
    question_likeness likeness = question_compare(s->asked->question, c->question, found.own);
    /* An added word has no counterpart to be compared with, so it must move the whole less. */
    if (likeness == QUESTION_DIFFERS || found.own[0].failed || found.own[1].failed ||
        (likeness == QUESTION_EXTRA_WORD && found.similarity < (1 + s->least) / 2))
        return;
    candidate *best = likeness == QUESTION_OTHER_WORDS ? s->doubtful : s->sure, before = *best;
    if (found.similarity > best->similarity) {
        *best = found;
        found = before;
    }
}

/* Alone, two words that differ no longer hide behind the rest of the sentence. */
static bool mean_the_same(embedder *e, const candidate *c) {
    SCOPED(candidate) vectors = {0};
    slice texts[] = {buf_slice(&c->own[0]), buf_slice(&c->own[1])};
    return e->embed(e, texts, COUNT_OF(texts), vectors.own) &&
           vector_similarity(buf_slice(&vectors.own[0]), buf_slice(&vectors.own[1])) >=
               e->least_similarity;
}

bool paraphrase_find(const drawer *d, embedder *e, const digest *index, const card *asked,
                     buf *answer) {
    SCOPED(candidate) sure = {0};
    SCOPED(candidate) doubtful = {0};
    drawer_each_card(d, index, consider, &(search){asked, e->least_similarity, &sure, &doubtful});
    if (sure.similarity > 0 && drawer_get_answer(d, &sure.answer, answer))
        return true;
    return doubtful.similarity > 0 && mean_the_same(e, &doubtful) &&
           drawer_get_answer(d, &doubtful.answer, answer);
}
