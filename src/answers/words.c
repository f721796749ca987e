#include "answers/words.h"

#include <ctype.h>

#include "base/status.h"

/* Lists of words in lower case, with a space before and after each. */
static const char ENGLISH[] = " the what how which why when where who does should would could can "
                              "you my please tell explain describe give show list write of are ";
static const char FILLERS[] =
    " a an the is are am be been being do does can could would should i me my we our you your it "
    "its this that there what which how of please kindly tell explain describe give show know "
    "want need like way ways steps go just really exactly actually currently hi hello hey thanks "
    "thank help get have has some any possible called name ";
static const char PREPOSITIONS[] = " in on at for about with by via using as ";
static const char LINKS[] = " to into than and if ";
static const char NEGATIONS[] =
    " not cannot dont doesnt didnt isnt arent wasnt cant wont shouldnt ";
static const char FIXED[] =
    " no never none nothing nobody nowhere neither nor without except unless avoid prevent stop "
    "lack hardly barely rarely seldom fail fails failed instead only against or but "
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety "
    "hundred thousand million billion trillion dozen half quarter once twice double triple single "
    "first second third fourth fifth sixth seventh eighth ninth tenth last next previous "
    "plus minus times all every each both few more most less least "
    "monday tuesday wednesday thursday friday saturday sunday january february march april may "
    "june july august september october november december today tomorrow yesterday tonight "
    "before after above below over under up down off out from left right north south east west "
    "was were did will why when where who he she him his her they them their ";

static bool is_listed(const char *list, slice text) {
    char wanted[32] = " ";
    if (text.len > sizeof wanted - 3 || memchr(text.ptr, '\0', text.len))
        return false;
    for (size_t i = 0; i < text.len; i++)
        wanted[i + 1] = (char)tolower(text.ptr[i]);
    wanted[text.len + 1] = ' ';
    return strstr(list, wanted);
}

bool word_introduces(const word *w) {
    return is_listed(PREPOSITIONS, w->text) || slice_is_nocase(w->text, "of");
}

/* Takes an apostrophe, straight or curly, and `tail` off the end. */
static bool cut_after_apostrophe(slice *text, const char *tail) {
    static const char *const apostrophes[] = {"'", "\xe2\x80\x99"};
    for (size_t i = 0; i < COUNT_OF(apostrophes); i++) {
        size_t length = strlen(apostrophes[i]) + strlen(tail);
        if (text->len > length &&
            slice_starts(slice_after(*text, text->len - length), apostrophes[i]) &&
            slice_is_nocase(slice_after(*text, text->len - strlen(tail)), tail)) {
            text->len -= length;
            return true;
        }
    }
    return false;
}

static word weigh(slice text, bool opens_sentence) {
    static const char *const contractions[] = {"s", "re", "m", "ve", "d"};
    if (cut_after_apostrophe(&text, "t") || is_listed(NEGATIONS, text))
        return (word){SLICE("not"), WORD_FIXED};
    for (size_t i = 0; i < COUNT_OF(contractions); i++)
        if (cut_after_apostrophe(&text, contractions[i]))
            break;
    for (size_t i = 0; i < text.len; i++)
        if (!(i ? islower(text.ptr[i]) : isalpha(text.ptr[i])))
            return (word){text, WORD_LITERAL};
    bool capital = isupper(text.ptr[0]) && !slice_is(text, "I");
    if ((capital && !opens_sentence) || is_listed(FIXED, text))
        return (word){text, WORD_FIXED};
    if (is_listed(FILLERS, text))
        return (word){text, WORD_FILLER};
    if (is_listed(LINKS, text) || is_listed(PREPOSITIONS, text))
        return (word){text, WORD_LINK};
    return (word){text, capital ? WORD_FIXED : WORD_CONTENT};
}

static bool is_quote(uint8_t first) {
    return first == '"' || first == '\'' || first == '`' || first == 0xe2; /* curly ones too */
}

/* "5!" is a factorial. */
static slice without_punctuation(slice token) {
    while (token.len > 1 && token.ptr[token.len - 1] &&
           strchr("?.,;:!", token.ptr[token.len - 1]) &&
           !(token.ptr[token.len - 1] == '!' && isdigit(token.ptr[token.len - 2])))
        token.len--;
    return token;
}

/* After a quote, a colon or a line break may come text to translate or correct, in which every
 * byte counts. So the rest is one literal word. */
bool words_read(slice text, words *out) {
    out->count = 0;
    bool english = false, opens_sentence = true, literal = false;
    if (text.len > WORDS_MAX_BYTES)
        return false;
    for (text = slice_trim(text); text.len;) {
        if (out->count == WORDS_MAX)
            return false;
        if (text.ptr[0] == ' ') {
            text = slice_after(text, 1);
            continue;
        }
        if (literal || is_quote(text.ptr[0]) || text.ptr[0] < ' ') {
            out->items[out->count++] = (word){text, WORD_LITERAL};
            break;
        }
        size_t length = 0;
        while (length < text.len && text.ptr[length] > ' ')
            length++;
        uint8_t last = text.ptr[length - 1];
        word found = weigh(without_punctuation(slice_first(text, length)), opens_sentence);
        out->items[out->count++] = found;
        english = english || is_listed(ENGLISH, found.text);
        opens_sentence = last == '.' || last == '?' || last == '!';
        literal = last == ':';
        text = slice_after(text, length);
    }
    return english;
}
