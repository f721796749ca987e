#include "keys/names.h"

#include "base/text.h"
#include "keys/keyring_state.h"

enum { SIMILAR_MAX = 3, SIMILAR_ROOM = 300 };

typedef struct search {
    const scope_path *path;
    scope_level level;
    void (*take)(struct search *, slice name);
    buf *out;
    size_t count;
} search;

/* An absent name above it matches any. */
static bool is_wanted(const slot *it, const search *s) {
    if (!it || it->kind != SLOT_ORG + s->level || !it->name_length || !slot_is_live(it))
        return false;
    for (size_t level = s->level; level-- > 0;) {
        it = it->parent;
        if (s->path->names[level].len && !slice_equal(slot_text(it), s->path->names[level]))
            return false;
    }
    return true;
}

/* False past the last. */
static bool search_leaf(keyring *k, uint32_t leaf, search *s) {
    LOCKED(&k->mutex);
    for (uint32_t i = 0; i < SLOTS_PER_LEAF; i++) {
        const slot *it = slots_at(&k->slots, leaf * SLOTS_PER_LEAF + i);
        if (is_wanted(it, s))
            s->take(s, slot_text(it));
    }
    return leaf + 1 < k->slots.leaf_count;
}

static void search_tree(keyring *k, search *s) {
    for (uint32_t leaf = 0; search_leaf(k, leaf, s);)
        leaf++;
}

static void take_line(search *s, slice name) {
    buf_add(s->out, name);
    buf_u8(s->out, '\n');
}

kvs_status names_of_projects(keyring *k, slice org, buf *out) {
    search_tree(k, &(search){&(scope_path){{org}}, SCOPE_PROJECT, take_line, out});
    return buf_status(out);
}

/* The letters U+00E0 to U+00FF without their accents, which some systems save as a second
 * character. A dot stands for one that has none. */
static const char UNACCENTED[] = "aaaaaa.ceeeeiiii.nooooo..uuuuy.y";

/* The next character that is not a space or an accent, in lower case for Latin-1, Greek and
 * Cyrillic; or 0. */
static uint32_t next_folded(slice *text) {
    uint32_t c;
    for (size_t size; text->len && (size = text_utf8_next(*text, &c));) {
        *text = slice_after(*text, size);
        if (c == ' ' || c == 0xa0 || (c >= 0x300 && c <= 0x36f))
            continue;
        bool upper = (c >= 'A' && c <= 'Z') || (c >= 0xc0 && c <= 0xde && c != 0xd7) ||
                     (c >= 0x391 && c <= 0x3ab) || (c >= 0x410 && c <= 0x42f);
        c += upper ? 0x20 : 0;
        return c >= 0xe0 && c <= 0xff && UNACCENTED[c - 0xe0] != '.' ? (uint8_t)UNACCENTED[c - 0xe0]
                                                                     : c;
    }
    return 0;
}

static bool is_similar(slice a, slice b) {
    uint32_t c;
    while ((c = next_folded(&a)) == next_folded(&b))
        if (!c)
            return true;
    return false;
}

static void take_similar(search *s, slice name) {
    slice asked = s->path->names[s->level];
    if (s->count == SIMILAR_MAX || s->out->len + name.len > SIMILAR_ROOM ||
        !is_similar(name, asked) || slice_equal(name, asked))
        return;
    SCOPED(buf) quoted = {0};
    buf_u8(&quoted, '"');
    text_printable(&quoted, name);
    buf_u8(&quoted, '"');
    if (slice_contains(buf_slice(s->out), buf_slice(&quoted)))
        return;
    buf_text(s->out, s->count++ ? " or " : "");
    buf_add(s->out, buf_slice(&quoted));
}

void names_similar(keyring *k, const scope_path *path, scope_level level, buf *out) {
    search_tree(k, &(search){path, level, take_similar, out});
}

kvs_status names_refuse_unknown(keyring *k, const scope_path *path, scope_level level) {
    SCOPED(buf) similar = {0};
    if (k)
        names_similar(k, path, level, &similar);
    if (similar.len)
        return FAIL(KVS_NOT_FOUND,
                    "no such %s is known; names are compared exactly, so did you mean %s?",
                    scope_level_name(level), buf_cstr(&similar));
    return FAIL(KVS_NOT_FOUND,
                "no such %s is known; it was never used, is erased already, or is spelled another "
                "way. A restore or a key reset also loses names, and leaves their API keys in "
                "force: see `kvseal key list`",
                scope_level_name(level));
}
