#include "sharing/denylist.h"

#include <locale.h>
#include <stdlib.h>
#include <wctype.h>

#include "base/text.h"
#include "config/charset.h"
#include "sharing/unmask.h"

enum { SHORT_TERM = 5, FIRST_ACCENTED = 0xc0, FIRST_ADDITIONAL = 0x1e00, FIRST_UNSPACED = 0xe00 };

struct denylist {
    locale_t unicode;
    buf letters; /* the folded terms, each with a NUL */
    buf starts;  /* a u32 for each term, in the order of the terms' bytes */
};

kvs_status denylist_new(denylist **out) {
    OWNED(denylist) d = calloc(1, sizeof *d);
    if (!d)
        return FAIL_NO_MEMORY();
    if (!(d->unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0)))
        return FAIL_ERRNO("deny-lists need the locale C.UTF-8");
    *out = TAKE(d);
    return KVS_OK;
}

void denylist_free(denylist *d) {
    if (!d)
        return;
    if (d->unicode)
        freelocale(d->unicode);
    buf_cleanup(&d->letters);
    buf_cleanup(&d->starts);
    free(d);
}

static bool is_accent(uint32_t c) {
    return c >= 0x300 && c <= 0x36f;
}

/* The letter or digit in lower case and without its accent, or 0 for anything else. */
static uint32_t fold(const denylist *d, uint32_t c) {
    /* The base letters of U+00C0 to U+0233, and of U+1E00 to U+1EF9; a dot where there is none. */
    static const char bases[] = "aaaaaa.ceeeeiiiidnooooo.ouuuuy..aaaaaa.ceeeeiiiidnooooo.ouuuuy.y"
                                "aaaaaaccccccccddddeeeeeeeeeegggggggghhhhiiiiiiiiii..jjkk.lllllll"
                                "lllnnnnnn...oooooo..rrrrrrssssssssttttttuuuuuuuuuuuuwwyyyzzzzzzs"
                                "................................oo.............uu..............."
                                ".............aaiioouuuuuuuuuu.aaaa....ggkkoooo..j...gg..nnaa...."
                                "aaaaeeeeiiiioooorrrruuuusstt..hh......aaeeooooooooyy";
    static const char additional[] =
        "aabbbbbbccddddddddddeeeeeeeeeeffgghhhhhhhhhhiiiikkkkkkllllllllmm"
        "mmmmnnnnnnnnoooooooopppprrrrrrrrssssssssssttttttttuuuuuuuuuuvvvv"
        "wwwwwwwwwwxxxxyyzzzzzzhtwy......aaaaaaaaaaaaaaaaaaaaaaaaeeeeeeee"
        "eeeeeeeeiiiioooooooooooooooooooooooouuuuuuuuuuuuuuyyyyyyyy";
    c = unmask_character(c);
    if (is_accent(c) || !iswalnum_l(c, d->unicode))
        return 0;
    if (c - FIRST_ACCENTED < sizeof bases - 1 && bases[c - FIRST_ACCENTED] != '.')
        return (uint8_t)bases[c - FIRST_ACCENTED];
    if (c - FIRST_ADDITIONAL < sizeof additional - 1 && additional[c - FIRST_ADDITIONAL] != '.')
        return (uint8_t)additional[c - FIRST_ADDITIONAL];
    return towlower_l(towupper_l(c, d->unicode), d->unicode);
}

/* Scripts from Thai on mostly write no spaces, so a word may start at any of their letters. */
static bool starts_word(const denylist *d, uint32_t before, uint32_t c) {
    return !fold(d, before) || c >= FIRST_UNSPACED || before >= FIRST_UNSPACED ||
           (iswlower_l(before, d->unicode) && iswupper_l(c, d->unicode)) ||
           !iswdigit_l(before, d->unicode) != !iswdigit_l(c, d->unicode);
}

/* `words`, if given, gets a u32 for each byte of `out`: 1 + the offset in `text` where a word
 * starts, and else 0. */
static void fold_text(const denylist *d, slice text, buf *out, buf *words) {
    uint32_t before = ' ', c = 0;
    for (size_t at = 0, length; at < text.len; at += length) {
        if (!(length = text_utf8_next(slice_after(text, at), &c)))
            length = 1, c = ' ';
        size_t first = out->len;
        if (c == 0xdf || c == 0x1e9e)
            buf_text(out, "ss");
        else if (fold(d, c))
            text_utf8_add(out, fold(d, c));
        for (size_t i = first; words && i < out->len; i++) {
            uint32_t word = i == first && starts_word(d, before, c) ? (uint32_t)at + 1 : 0;
            buf_add(words, SLICE_OF(word));
        }
        before = is_accent(c) ? before : c;
    }
}

static size_t term_count(const denylist *d) {
    return d->starts.len / sizeof(uint32_t);
}

static uint32_t number_at(const buf *numbers, size_t index) {
    return ((const uint32_t *)(const void *)numbers->ptr)[index];
}

/* The length of what parts columns, or starts a remark, at the start of `text`. */
static size_t separator_at(slice text) {
    static const char *const separators[] = {",", ";", "\t", "|", " #", " //", "，", "、", "；"};
    for (size_t i = 0; i < COUNT_OF(separators); i++)
        if (slice_starts(text, separators[i]))
            return strlen(separators[i]);
    return 0;
}

/* Whether text follows a separator that is not in quotes. A quote within a line is text. */
static bool has_columns(slice line) {
    bool has_quotes = slice_starts(line, "\""), quoted = false, separated = false;
    for (size_t i = 0, length; i < line.len; i += length ? length : 1) {
        quoted ^= has_quotes && line.ptr[i] == '"';
        if ((length = quoted ? 0 : separator_at(slice_after(line, i))))
            separated = true;
        else if (separated && line.ptr[i] != ' ')
            return true;
    }
    return false;
}

static bool is_numbered(slice line) {
    size_t digits = 0;
    while (digits < line.len && line.ptr[digits] >= '0' && line.ptr[digits] <= '9')
        digits++;
    slice rest = slice_after(line, digits);
    return digits && (slice_starts(rest, ". ") || slice_starts(rest, ") "));
}

static kvs_status add_term(denylist *d, slice line) {
    if (slice_starts(line, "# ") || slice_is(line, "#"))
        return KVS_OK;
    if (has_columns(line))
        return FAIL(KVS_INVALID, "this may be one term or several; put one on each line, and in "
                                 "double quotes if it has a tab or any of , ; | # //");
    if (is_numbered(line))
        return FAIL(KVS_INVALID, "this may be a numbered item; remove the number, or put the term "
                                 "in double quotes");
    uint32_t start = (uint32_t)d->letters.len;
    fold_text(d, line, &d->letters, NULL);
    size_t length = d->letters.len - start;
    if (!length) /* an empty row, or a rule of dashes */
        return KVS_OK;
    if (length < 2 || length > DENYLIST_MAX_TERM)
        return FAIL(KVS_INVALID,
                    "a term has 2 to %d bytes of letters and digits; use "
                    "sharing.patterns for others",
                    DENYLIST_MAX_TERM);
    if (term_count(d) == DENYLIST_MAX_TERMS)
        return FAIL(KVS_TOO_LARGE, "the lists may hold %d terms together", DENYLIST_MAX_TERMS);
    buf_u8(&d->letters, 0);
    buf_add(&d->starts, SLICE_OF(start));
    return KVS_OK;
}

static int compare_terms(const void *a, const void *b, void *letters) {
    return strcmp((char *)letters + *(const uint32_t *)a, (char *)letters + *(const uint32_t *)b);
}

kvs_status denylist_add(denylist *d, const char *name, slice file) {
    SCOPED(buf) text = {0};
    TRY(charset_decode(name, file, &text));
    /* Most likely a write that was cut short, which must not pass for a wish to deny nothing. */
    if (!slice_trim(buf_slice(&text)).len)
        return FAIL(KVS_INVALID, "%s:1: is empty; if that is meant, write a line \"# none\"", name);
    size_t line = 1;
    for (slice rest = buf_slice(&text); rest.len; line++)
        TRY_IN(add_term(d, slice_trim(slice_split(&rest, '\n'))), "%s:%zu", name, line);
    TRY(buf_status(&d->letters));
    TRY(buf_status(&d->starts));
    if (term_count(d))
        qsort_r(d->starts.ptr, term_count(d), sizeof(uint32_t), compare_terms, d->letters.ptr);
    return KVS_OK;
}

static uint8_t term_byte(const denylist *d, size_t term, size_t depth) {
    return d->letters.ptr[number_at(&d->starts, term) + depth];
}

/* Of terms that agree before `depth`, the first whose byte there is at least `least`. */
static size_t first_from(const denylist *d, size_t low, size_t high, size_t depth, unsigned least) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (term_byte(d, middle, depth) < least)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Walks the sorted terms as one would a trie. */
static bool term_starts_at(const denylist *d, slice folded, const buf *words, size_t at) {
    size_t low = 0, high = term_count(d);
    for (size_t depth = 0; low < high; depth++) {
        bool ends_text = at + depth == folded.len;
        if (!term_byte(d, low, depth) &&
            (depth >= SHORT_TERM || ends_text || number_at(words, at + depth)))
            return true;
        if (ends_text)
            break;
        low = first_from(d, low, high, depth, folded.ptr[at + depth]);
        high = first_from(d, low, high, depth, folded.ptr[at + depth] + 1U);
    }
    return false;
}

size_t denylist_clean(const denylist *d, slice text) {
    SCOPED(cleartext) folded = {0};
    SCOPED(buf) words = {0};
    if (cleartext_reserve(&folded, 2 * text.len) != KVS_OK)
        return 0;
    fold_text(d, text, &folded, &words);
    if (folded.failed || words.failed)
        return 0;
    for (size_t at = 0; at < words.len / sizeof(uint32_t); at++)
        if (number_at(&words, at) && term_starts_at(d, buf_slice(&folded), &words, at))
            return number_at(&words, at) - 1;
    return text.len;
}
