#include "json/scan.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"
#include "json/escape.h"
#include "json/skip.h"

/* Up to this many keys are compared pair by pair; more are sorted. */
enum { FEW_KEYS = 24 };
enum { NODES_AHEAD = 64 };

typedef struct {
    jdoc *doc;
    const uint8_t *start, *at, *end;
    size_t room; /* for so many more nodes */
} scanner;

static KVS_RARE kvs_status refuse(const scanner *s, const char *problem) {
    return FAIL(KVS_INVALID, "invalid JSON at byte %zu: %s", (size_t)(s->at - s->start),
                s->at < s->end ? problem : "it ends too early");
}

static int peek(const scanner *s) {
    return s->at < s->end ? *s->at : -1;
}

static bool eat(scanner *s, int c) {
    bool found = peek(s) == c;
    s->at += found;
    return found;
}

static inline void skip_space(scanner *s) {
    while (s->at < s->end && *s->at <= ' ' &&
           (*s->at == ' ' || *s->at == '\n' || *s->at == '\r' || *s->at == '\t'))
        s->at++;
}

static size_t node_count(const scanner *s) {
    return s->doc->nodes.len / sizeof(jnode);
}

static jnode *node_at(const scanner *s, size_t index) {
    return (jnode *)(void *)s->doc->nodes.ptr + index;
}

enum { SHORT_ESCAPE = 1, RESPELLED = 2 };

static KVS_RARE kvs_status make_room(scanner *s) {
    if (node_count(s) >= JSCAN_MAX_NODES)
        return FAIL(KVS_TOO_LARGE, "the JSON holds more than %d keys and values", JSCAN_MAX_NODES);
    if (!buf_reserve(&s->doc->nodes, NODES_AHEAD * sizeof(jnode)))
        return FAIL_NO_MEMORY();
    s->room = MIN(s->doc->nodes.cap / sizeof(jnode), JSCAN_MAX_NODES) - node_count(s);
    return KVS_OK;
}

/* Adds a node for the text from `from` to here. */
static inline kvs_status add_node(scanner *s, jkind kind, const uint8_t *from, unsigned escapes) {
    if (!s->room)
        TRY(make_room(s));
    s->room--;
    *node_at(s, node_count(s)) =
        (jnode){from, (uint32_t)(s->at - from), 1, kind, escapes != 0, (escapes & RESPELLED) != 0};
    s->doc->nodes.len += sizeof(jnode);
    return KVS_OK;
}

static kvs_status scan_any_string(scanner *s) {
    const uint8_t *from = s->at++;
    unsigned escapes = 0;
    for (;;) {
        bool passed_escape = false;
        s->at = skip_text(s->at, s->end, &passed_escape);
        escapes |= passed_escape ? SHORT_ESCAPE : 0;
        if (eat(s, '"'))
            return add_node(s, J_STRING, from, escapes);
        int c = peek(s);
        if (c < ' ')
            return refuse(s, "a control character in a string must be escaped");
        slice rest = {s->at, (size_t)(s->end - s->at)};
        uint32_t ignored;
        size_t length = c == '\\' ? escape_read(rest, &ignored) : text_utf8_next(rest, &ignored);
        if (!length)
            return refuse(s, c == '\\' ? "a wrong escape, or half of a surrogate pair"
                                       : "the text is not UTF-8");
        if (c == '\\')
            escapes |= length > 2 || s->at[1] == '/' ? RESPELLED : SHORT_ESCAPE;
        s->at += length;
    }
}

static inline kvs_status scan_string(scanner *s) {
    const uint8_t *from = s->at, *after = skip_short_string(from, s->end);
    if (!after)
        return scan_any_string(s);
    s->at = after;
    return add_node(s, J_STRING, from, 0);
}

static bool eat_digits(scanner *s) {
    const uint8_t *from = s->at;
    while (peek(s) >= '0' && peek(s) <= '9')
        s->at++;
    return s->at > from;
}

static kvs_status scan_number(scanner *s) {
    const uint8_t *from = s->at;
    eat(s, '-');
    if (!eat(s, '0') && !eat_digits(s))
        return refuse(s, "a value was expected");
    if (eat(s, '.') && !eat_digits(s))
        return refuse(s, "a digit must follow the decimal point");
    if (eat(s, 'e') || eat(s, 'E')) {
        if (!eat(s, '+'))
            eat(s, '-');
        if (!eat_digits(s))
            return refuse(s, "the exponent has no digits");
    }
    return add_node(s, J_NUMBER, from, 0);
}

static kvs_status scan_word(scanner *s, slice word, jkind kind) {
    if ((size_t)(s->end - s->at) < word.len || memcmp(s->at, word.ptr, word.len) != 0)
        return refuse(s, "a value was expected");
    s->at += word.len;
    return add_node(s, kind, s->at - word.len, 0);
}

static inline bool same_key(const jnode *a, const jnode *b) {
    if (a->escaped || b->escaped)
        return escape_compare(a, b) == 0;
    return a->len == b->len && memcmp(a->text, b->text, a->len) == 0;
}

static int order_keys(const void *a, const void *b) {
    return escape_compare(a, b);
}

static kvs_status refuse_duplicate(scanner *s, const jnode *a, const jnode *b) {
    s->at = a->text > b->text ? a->text : b->text;
    return refuse(s, "duplicate key");
}

static kvs_status check_keys(scanner *s, const jnode *object, size_t count) {
    if (count <= FEW_KEYS) {
        const jnode *seen[FEW_KEYS];
        size_t known = 0;
        JNODE_EACH_KEY(key, object) {
            for (size_t i = 0; i < known; i++)
                if (same_key(seen[i], key))
                    return refuse_duplicate(s, seen[i], key);
            seen[known++] = key;
        }
        return KVS_OK;
    }
    buf *copies = &s->doc->scratch;
    buf_clear(copies);
    JNODE_EACH_KEY(key, object)
        buf_add(copies, SLICE_OF(*key));
    TRY(buf_status(copies));
    jnode *keys = (void *)copies->ptr;
    qsort(keys, count, sizeof *keys, order_keys);
    for (size_t i = 1; i < count; i++)
        if (same_key(&keys[i - 1], &keys[i]))
            return refuse_duplicate(s, &keys[i - 1], &keys[i]);
    return KVS_OK;
}

static kvs_status scan_key(scanner *s) {
    skip_space(s);
    if (peek(s) != '"')
        return refuse(s, "a key in double quotes was expected");
    TRY(scan_string(s));
    skip_space(s);
    return eat(s, ':') ? KVS_OK : refuse(s, "a colon must follow the key");
}

static kvs_status scan_value(scanner *s, unsigned depth);

static kvs_status scan_container(scanner *s, jkind kind, unsigned depth) {
    if (depth > JSCAN_MAX_DEPTH)
        return FAIL(KVS_INVALID, "the JSON is nested deeper than %d levels", JSCAN_MAX_DEPTH);
    int closer = kind == J_OBJECT ? '}' : ']';
    size_t index = node_count(s), count = 0;
    TRY(add_node(s, kind, s->at++, false));
    skip_space(s);
    if (peek(s) != closer) {
        do {
            if (kind == J_OBJECT)
                TRY(scan_key(s));
            TRY(scan_value(s, depth));
            skip_space(s);
            count++;
        } while (eat(s, ','));
    }
    if (!eat(s, closer))
        return refuse(s, "a comma or a closing bracket was expected");
    jnode *node = node_at(s, index);
    node->len = (uint32_t)(s->at - node->text);
    node->size = (unsigned)(node_count(s) - index);
    return kind == J_OBJECT && count > 1 ? check_keys(s, node, count) : KVS_OK;
}

static kvs_status scan_value(scanner *s, unsigned depth) {
    skip_space(s);
    switch (peek(s)) {
    case '"':
        return scan_string(s);
    case '{':
        return scan_container(s, J_OBJECT, depth + 1);
    case '[':
        return scan_container(s, J_ARRAY, depth + 1);
    case 't':
        return scan_word(s, SLICE("true"), J_BOOL);
    case 'f':
        return scan_word(s, SLICE("false"), J_BOOL);
    case 'n':
        return scan_word(s, SLICE("null"), J_NULL);
    default:
        return scan_number(s);
    }
}

kvs_status jdoc_scan(jdoc *doc, slice text) {
    doc->root = NULL;
    buf_clear(&doc->nodes);
    if (!text.len)
        return FAIL(KVS_INVALID, "invalid JSON: it is empty");
    if (text.len > UINT32_MAX)
        return FAIL(KVS_TOO_LARGE, "the JSON is larger than 4 GiB");
    scanner s = {doc, text.ptr, text.ptr, text.ptr + text.len};
    TRY(scan_value(&s, 0));
    skip_space(&s);
    if (s.at < s.end)
        return refuse(&s, "text follows the value");
    doc->root = node_at(&s, 0);
    return KVS_OK;
}

void jdoc_cleanup(jdoc *doc) {
    buf_cleanup(&doc->nodes);
    buf_cleanup(&doc->scratch);
    doc->root = NULL;
}
