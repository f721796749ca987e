/* A validating JSON scanner (RFC 8259) that copies nothing: it yields a flat array of nodes which
 * point into the text. It refuses bad UTF-8, lone surrogates and duplicate keys, comparing keys
 * after unescaping, so that no later parser can read the text differently. */
#pragma once

#include "base/buf.h"

enum { JSCAN_MAX_DEPTH = 128, JSCAN_MAX_NODES = 4 << 20 };

typedef enum { J_NULL, J_BOOL, J_NUMBER, J_STRING, J_ARRAY, J_OBJECT } jkind;

/* An array's node is followed by its items; an object's by key, value, key, value. */
typedef struct {
    const uint8_t *text; /* the value as written, quotes and brackets included */
    uint32_t len;
    unsigned size : 26; /* nodes in this subtree, itself included */
    unsigned kind : 4;
    unsigned escaped : 1;   /* a string that holds a backslash */
    unsigned respelled : 1; /* and among those \u or \/, which have other spellings */
} jnode;

/* Zero-initialise it. Scanning again reuses its memory. */
typedef struct {
    const jnode *root;
    buf nodes, scratch;
} jdoc;

/* `text` must outlive the nodes. KVS_INVALID or KVS_TOO_LARGE, with a message that gives the byte
 * offset and none of the text. */
KVS_MUST_USE kvs_status jdoc_scan(jdoc *doc, slice text);
void jdoc_cleanup(jdoc *doc);

/* Every function below takes NULL, for "absent", and a node of the wrong kind. */

static inline bool jnode_has_kind(const jnode *node, jkind kind) {
    return node && node->kind == kind;
}

/* Present and not null. */
static inline bool jnode_is_set(const jnode *node) {
    return node && node->kind != J_NULL;
}

static inline bool jnode_is_true(const jnode *node) {
    return jnode_has_kind(node, J_BOOL) && node->text[0] == 't';
}

static inline slice jnode_raw(const jnode *node) {
    return node ? slice_make(node->text, node->len) : (slice){0};
}

/* A string's contents without the quotes, still escaped. */
static inline slice jnode_inside(const jnode *node) {
    return jnode_has_kind(node, J_STRING) ? slice_make(node->text + 1, node->len - 2) : (slice){0};
}

const jnode *jnode_find(const jnode *object, slice key);

/* Inline, so that the compiler measures a literal key. */
static inline const jnode *jnode_get(const jnode *object, const char *key) {
    return jnode_find(object, slice_text(key));
}

const jnode *jnode_at(const jnode *array, size_t index);
/* Items of an array, or members of an object. */
size_t jnode_count(const jnode *node);

/* Whether it is a string that equals `text` once unescaped. */
bool jnode_equals(const jnode *node, slice text);

static inline bool jnode_is(const jnode *node, const char *text) {
    return jnode_equals(node, slice_text(text));
}

/* A string's contents, unescaped. They lie in the text itself if there was nothing to unescape, and
 * else in `scratch`, which is cleared first; check buf_status(scratch). */
slice jnode_string(const jnode *node, buf *scratch);
/* Appends a string's contents, unescaped. */
void jnode_unescape(const jnode *node, buf *out);

/* False unless it is a number written as an integer that fits. */
bool jnode_i64(const jnode *node, int64_t *out);
/* The value of a non-negative integer, or `otherwise`. */
uint64_t jnode_u64_or(const jnode *node, uint64_t otherwise);
bool jnode_double(const jnode *node, double *out);

static inline const jnode *jnode_begin(const jnode *node, jkind kind) {
    return jnode_has_kind(node, kind) ? node + 1 : NULL;
}

/* Visits the items of an array. */
#define JNODE_EACH(item, array)                                                                    \
    for (const jnode *item##_in = (array), *item = jnode_begin(item##_in, J_ARRAY); /* NOLINT */   \
         (item) && (item) < item##_in + item##_in->size; (item) += (item)->size)

/* Visits the keys of an object. The value of each is `key + 1`. */
#define JNODE_EACH_KEY(key, object)                                                                \
    for (const jnode *key##_in = (object), *key = jnode_begin(key##_in, J_OBJECT); /* NOLINT */    \
         (key) && (key) < key##_in + key##_in->size; (key) += 1 + (key)[1].size)
