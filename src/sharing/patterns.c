#include "sharing/patterns.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "sharing/cleartext.h"

/* PCRE2 counts its limit anew at each starting point, so a search takes a window of them at a time
 * and looks at the clock in between. There is no JIT: this process holds keys, and keeps no memory
 * that is both writable and executable. */
enum { WINDOW = 512, MATCH_LIMIT = 20000, HEAP_LIMIT_KIB = 4096 };

#define NAMED_VALUE "\\w{0,24}[\"'`*]{0,2}\\h*(?::|=>?)\\s{0,4}[\"'`*]{0,2}\\h?[^\\s\"'`{\\[,]{3}"

/* They err towards matching: a false match costs a recompute, and a missed one a secret. */
static const char *const BUILT_IN[] = {
    /* Keys and tokens by their form, and any long run that mixes digits and letters. */
    "-----BEGIN [A-Z0-9 ]{0,40}(?:PRIVATE KEY|PGP MESSAGE)|PuTTY-User-Key-File",
    "(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\\w-]{30}|eyJ[\\w-]{8,}+\\.[\\w-]{8}",
    ("(?<![A-Za-z0-9])(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|hvs\\.)"
     "[\\w-]{16}"),
    "(?<![A-Za-z0-9+/])(?=[A-Za-z0-9+/]{20})(?:[A-Za-z+/]*+[0-9]++){3}",
    "(?i)[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}",
    /* Credentials by what stands before them. */
    "://[^\\s/:@]{0,64}:[^\\s@]{1,128}@",
    "(?i)\\b(?:bearer|basic)\\h+(?=[\\w.~+/=-]{12})[a-z]*+[\\w.~+/=-]",
    ("(?i)(?:pass(?:word|wd|phrase|code)|pwd|secret|token|credential|"
     "(?:api|access|private|account|license)[ _-]?key)" NAMED_VALUE),
    ("(?i)\\b(?:pass(?:word|phrase|code)|pin|(?:seed|recovery) phrase)\\b"
     "[^.\\n]{0,40}?\\b(?:is|was)\\b"),
    "(?i)\\b(?:pin|cv[cv]|otp|(?:security|verification|access) code)\\W{1,4}\\d{3}",
    /* People: e-mail, and nine digits or more for telephones, cards, accounts and national ids. */
    "[\\w.+%-]@[\\w-]{1,63}(?:\\.[\\w-]{1,63}){0,8}\\.[A-Za-z]{2}",
    "\\d(?:[ .()/-]{0,2}\\d){8}",
    "\\b[A-Z]{2}\\d\\d(?: ?[A-Z0-9]{4}){3}",
    "\\b[A-Z]{1,3}[ -]?\\d{6}|\\b[A-Z]{2}(?: \\d\\d){3} [A-D]\\b",
    ("\\b\\d{1,5}\\h(?:[A-Z][a-z]{1,20}\\h){1,3}"
     "(?:St|Street|Ave|Avenue|Rd|Road|Lane|Ln|Drive|Dr|Blvd|Boulevard|Way|Court|Place)\\b"),
    "\\b[A-Z]{1,2}\\d[A-Z\\d]? \\d[A-Z]{2}\\b",
    "(?i)\\b(?:dob|date of birth|birth ?date|born|passport|ssn|mrn|salary)\\b[^.\\n]{0,24}\\d",
    "(?i)\\b(?:my name is|diagnosed with)\\b",
    /* Machines. */
    "\\b\\d{1,3}(?:\\.\\d{1,3}){3}\\b",
    "(?i)\\b(?:[0-9a-f]{1,4}::?){3}[0-9a-f]",
};

struct patterns {
    size_t count;
    pcre2_code *codes[];
};

static kvs_status add(patterns *p, const char *pattern, uint32_t options) {
    int error;
    size_t offset;
    options |= PCRE2_UTF | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | PCRE2_USE_OFFSET_LIMIT;
    p->codes[p->count] =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &error, &offset, NULL);
    if (p->codes[p->count++])
        return KVS_OK;
    PCRE2_UCHAR message[160];
    pcre2_get_error_message(error, message, sizeof message);
    return FAIL(KVS_INVALID, "%s, at character %zu", (const char *)message, offset);
}

kvs_status patterns_compile(const text_list *own, patterns **out) {
    OWNED(patterns) p = calloc(1, sizeof *p + (COUNT_OF(BUILT_IN) + own->count) * sizeof(void *));
    if (!p)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < COUNT_OF(BUILT_IN); i++)
        TRY_IN(add(p, BUILT_IN[i], 0), "built-in pattern %zu", i);
    for (size_t i = 0; i < own->count; i++)
        TRY_IN(add(p, own->items[i], PCRE2_UCP), "sharing.patterns[%zu]", i);
    *out = TAKE(p);
    return KVS_OK;
}

void patterns_free(patterns *p) {
    for (size_t i = 0; p && i < p->count; i++)
        pcre2_code_free(p->codes[i]);
    free(p);
}

DEFINE_OWNED(pcre2_match_data, pcre2_match_data_free)
DEFINE_OWNED(pcre2_match_context, pcre2_match_context_free)

size_t patterns_clean(const patterns *p, slice text, size_t reach, uint64_t deadline_ms) {
    OWNED(pcre2_match_data) found = pcre2_match_data_create(1, NULL);
    OWNED(pcre2_match_context) limits = pcre2_match_context_create(NULL);
    if (!found || !limits)
        return 0;
    pcre2_set_match_limit(limits, MATCH_LIMIT);
    pcre2_set_heap_limit(limits, HEAP_LIMIT_KIB);
    size_t clean = MIN(reach, text.len);
    for (size_t from = 0, to; from < clean; from = to) {
        to = cleartext_floor(text, from + WINDOW);
        pcre2_set_offset_limit(limits, to);
        for (size_t i = 0; i < p->count; i++) {
            if (clock_ms() >= deadline_ms)
                return from;
            int result = pcre2_match(p->codes[i], text.ptr, text.len, from, PCRE2_NO_UTF_CHECK,
                                     found, limits);
            if (result >= 0)
                clean = MIN(clean, pcre2_get_startchar(found));
            else if (result != PCRE2_ERROR_NOMATCH)
                return from;
        }
    }
    return clean;
}
