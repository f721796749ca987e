#include "answers/question.h"

#include <ctype.h>

#include "answers/words.h"

enum { UNPAIRED = -1, MOST_OWN_WORDS = 3, SHORTEST_STEM = 3, SHARED_ENDING = 3 };

typedef struct {
    words side[2];
    int partner[2][WORDS_MAX]; /* each word's index on the other side */
} pairing;

static bool equal_nocase(slice a, slice b) {
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (tolower(a.ptr[i]) != tolower(b.ptr[i]))
            return false;
    return true;
}

static bool ends_with(slice text, const char *ending) {
    return text.len >= strlen(ending) + SHORTEST_STEM &&
           slice_is(slice_after(text, text.len - strlen(ending)), ending);
}

static slice stem(slice text) {
    static const char *const endings[] = {"ing", "ed", "es", "s", "e"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(text, endings[i]))
            return slice_first(text, text.len - strlen(endings[i]));
    return text;
}

static bool same_word(const word *a, const word *b) {
    if (a->weight == WORD_FILLER || b->weight == WORD_FILLER)
        return false;
    if (a->weight == WORD_LITERAL || b->weight == WORD_LITERAL)
        return slice_equal(a->text, b->text);
    if (a->weight == WORD_CONTENT && b->weight == WORD_CONTENT)
        return slice_equal(stem(a->text), stem(b->text));
    return equal_nocase(a->text, b->text);
}

static void pair_words(pairing *p) {
    for (size_t i = 0; i < WORDS_MAX; i++)
        p->partner[0][i] = p->partner[1][i] = UNPAIRED;
    for (size_t i = 0; i < p->side[0].count; i++) {
        for (size_t j = 0; j < p->side[1].count && p->partner[0][i] == UNPAIRED; j++) {
            if (p->partner[1][j] == UNPAIRED &&
                same_word(&p->side[0].items[i], &p->side[1].items[j])) {
                p->partner[0][i] = (int)j;
                p->partner[1][j] = (int)i;
            }
        }
    }
}

/* Two words may change places ("boiling water", "water boils"), but not fixed ones, and not around
 * a third ("paris to rome"). */
static bool keeps_order(const pairing *p) {
    int highest = UNPAIRED, highest_overtaken = UNPAIRED, last_fixed = UNPAIRED;
    for (size_t i = 0; i < p->side[0].count; i++) {
        int at = p->partner[0][i];
        if (at == UNPAIRED)
            continue;
        if (p->side[0].items[i].weight >= WORD_FIXED || p->side[1].items[at].weight >= WORD_FIXED) {
            if (at < last_fixed)
                return false;
            last_fixed = at;
        }
        if (at < highest_overtaken)
            return false;
        *(at > highest ? &highest : &highest_overtaken) = at;
    }
    return true;
}

static bool is_own(const pairing *p, size_t side, size_t index) {
    return p->partner[side][index] == UNPAIRED && p->side[side].items[index].weight >= WORD_CONTENT;
}

static bool negates(slice text) {
    return ends_with(text, "less") || slice_starts(text, "un") || slice_starts(text, "non") ||
           slice_starts(text, "anti");
}

/* "legal" and "illegal", "upload" and "download". */
static bool differ_in_prefix(slice a, slice b) {
    a = stem(a), b = stem(b);
    size_t shared = 0;
    while (shared < a.len && shared < b.len &&
           a.ptr[a.len - shared - 1] == b.ptr[b.len - shared - 1])
        shared++;
    return shared >= SHARED_ENDING;
}

static bool has_opposite(const pairing *p, size_t side, slice text) {
    const words *other = &p->side[!side];
    for (size_t i = 0; i < other->count; i++)
        if (is_own(p, !side, i) && differ_in_prefix(text, other->items[i].text))
            return true;
    return negates(text);
}

typedef struct {
    size_t count;
    bool introduced; /* one follows "in", "for" or the like */
} own_words;

/* False if one of them rules a match out. */
static bool collect_own(const pairing *p, size_t side, buf *text, own_words *out) {
    const word *items = p->side[side].items;
    for (size_t i = 0; i < p->side[side].count; i++) {
        if (!is_own(p, side, i))
            continue;
        if (items[i].weight >= WORD_FIXED || has_opposite(p, side, items[i].text))
            return false;
        out->introduced = out->introduced || (i && word_introduces(&items[i - 1]));
        buf_printf(text, "%s%.*s", out->count++ ? " " : "", SLICE_ARG(items[i].text));
    }
    return out->count <= MOST_OWN_WORDS;
}

bool question_is_comparable(slice text) {
    words all;
    return words_read(text, &all);
}

question_likeness question_compare(slice first, slice second, buf own[2]) {
    pairing p;
    if (!words_read(first, &p.side[0]) || !words_read(second, &p.side[1]))
        return QUESTION_DIFFERS;
    pair_words(&p);
    own_words a = {0}, b = {0};
    if (!keeps_order(&p) || !collect_own(&p, 0, &own[0], &a) || !collect_own(&p, 1, &own[1], &b))
        return QUESTION_DIFFERS;
    if (a.count && b.count)
        return QUESTION_OTHER_WORDS;
    if (!a.count && !b.count)
        return QUESTION_SAME_WORDS;
    return a.count + b.count == 1 && !a.introduced && !b.introduced ? QUESTION_EXTRA_WORD
                                                                    : QUESTION_DIFFERS;
}
