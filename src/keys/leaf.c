#include "keys/leaf.h"

#include <stdlib.h>

#include "base/cursor.h"
#include "crypto/xaes.h"

#define NO_PARENT UINT32_MAX

enum { BODY_MAX = sizeof(opaque_id) + 2 * sizeof(uint64_t) + SCOPE_NAME_MAX };
enum { ENTRY_MAX = 1 + 4 + sizeof(secret_key) + 4 + BODY_MAX + XAES_OVERHEAD };
_Static_assert(SLOTS_PER_LEAF *ENTRY_MAX <= PAGES_LEAF_MAX, "a leaf must fit its page");

/* The secrets of work on one leaf. */
typedef struct {
    const slot *scopes[SCOPE_SESSION]; /* the last org, project and user; neighbours share them */
    secret_key scope_keys[SCOPE_SESSION], secret, body_key;
    uint8_t body[BODY_MAX];
    bool has_birth;
} workspace;

static void workspace_cleanup(workspace *w) {
    explicit_bzero(w, sizeof *w);
}

/* Of an org, project or user; NULL for none. */
static const secret_key *scope_key(workspace *w, const slot *scope) {
    if (!scope)
        return NULL;
    size_t level = scope->kind - SLOT_ORG;
    if (w->scopes[level] != scope)
        slot_derive(scope_key(w, scope->parent), &scope->secret, &w->scope_keys[level]);
    w->scopes[level] = scope;
    return &w->scope_keys[level];
}

static void derive_body_key(workspace *w, const slot *parent, const secret_key *secret) {
    secret_key key;
    slot_derive(scope_key(w, parent), secret, &key);
    hash_derive(SLICE_OF(key), (slice){0}, "kvseal slot body", &w->body_key);
    explicit_bzero(&key, sizeof key);
}

static kvs_status encode_slot(workspace *w, slot *it, buf *out) {
    it->saved_ms = atomic_load_explicit(&it->used_ms, memory_order_relaxed);
    buf body = BUF_ON(w->body);
    buf_add(&body, SLICE_OF(it->id));
    buf_u64(&body, it->saved_ms);
    buf_u64(&body, it->born_ms);
    buf_add(&body, slot_text(it));

    size_t size = body.len + XAES_OVERHEAD;
    buf_u8(out, it->kind);
    buf_u32(out, it->parent ? it->parent->index : NO_PARENT);
    buf_add(out, SLICE_OF(it->secret));
    buf_u32(out, (uint32_t)size);
    span room = {buf_reserve(out, size), size};
    TRY(buf_status(out));
    out->len += size;
    derive_body_key(w, it->parent, &it->secret);
    return xaes_seal(&w->body_key, SLICE_OF(it->kind), buf_slice(&body), room);
}

kvs_status leaf_encode(slot *const *live, buf *out) {
    SCOPED(workspace) w = {0};
    for (size_t i = 0; i < SLOTS_PER_LEAF; i++) {
        if (live[i])
            TRY(encode_slot(&w, live[i], out));
        else
            buf_u8(out, SLOT_EMPTY);
    }
    return buf_status(out);
}

static bool may_hold(const slot *parent, slot_kind kind) {
    if (kind == SLOT_ORG || kind == SLOT_STORE)
        return !parent;
    if (kind == SLOT_PUBLIC)
        return !parent || parent->kind <= SLOT_PROJECT;
    if (!parent)
        return false;
    if (kind == SLOT_SHARE)
        return parent->kind == SLOT_PROJECT;
    return kind == SLOT_GENERATION ? parent->kind <= SLOT_USER : parent->kind == kind - 1;
}

static bool has_birth(leaf_contents contents) {
    return contents.version > 1; /* version 1 kept no time of birth */
}

kvs_status leaf_parse(uint32_t leaf, leaf_contents contents, leaf_entry out[SLOTS_PER_LEAF]) {
    size_t shortest =
        XAES_OVERHEAD + sizeof(opaque_id) + (has_birth(contents) ? 2 : 1) * sizeof(uint64_t);
    cursor c = {contents.bytes};
    for (leaf_entry *e = out; e < out + SLOTS_PER_LEAF; e++) {
        *e = (leaf_entry){contents.bytes.len ? cursor_u8(&c) : SLOT_EMPTY};
        if (e->kind == SLOT_EMPTY)
            continue;
        e->parent = cursor_u32(&c);
        e->secret = cursor_take(&c, sizeof(secret_key));
        e->sealed = cursor_field(&c);
        if (e->kind >= SLOT_KINDS || e->sealed.len < shortest ||
            e->sealed.len > shortest + SCOPE_NAME_MAX)
            return FAIL(KVS_TAMPERED, "leaf %u of the key tree holds a malformed slot", leaf);
    }
    if (!cursor_done(&c))
        return FAIL(KVS_TAMPERED, "leaf %u of the key tree has the wrong length", leaf);
    return KVS_OK;
}

bool leaf_entry_is(const leaf_entry *entry, const slot *it) {
    return entry->kind == it->kind && slice_equal(entry->secret, SLICE_OF(it->secret));
}

typedef struct {
    opaque_id id;
    uint64_t used_ms, born_ms;
    slice name; /* in the workspace */
} slot_body;

/* KVS_TAMPERED means an orphan: its parent's place is empty, or has gone to another. */
static kvs_status open_body(workspace *w, const leaf_entry *e, const slot *parent, slot_body *out) {
    if (!may_hold(parent, e->kind) || !slot_is_live(parent))
        return KVS_TAMPERED;
    cursor_copy(&(cursor){e->secret}, SPAN_OF(w->secret));
    derive_body_key(w, parent, &w->secret);
    span body = {w->body, e->sealed.len - XAES_OVERHEAD};
    TRY(xaes_open(&w->body_key, SLICE_OF(e->kind), e->sealed, body));
    cursor c = {slice_make(body.ptr, body.len)};
    cursor_copy(&c, SPAN_OF(out->id));
    out->used_ms = cursor_u64(&c);
    out->born_ms = w->has_birth ? cursor_u64(&c) : out->used_ms;
    out->name = c.rest;
    return KVS_OK;
}

static void unseat_rivals(slots *s, const slot *parent, slot_kind kind, const slot_body *body,
                          const leaf_rivalry *rivalry) {
    slot *loser = slots_find(s, parent, kind, slots_name(s, body->name));
    if (loser)
        rivalry->give_way(rivalry->context, loser);
    if (kind == SLOT_USER && (loser = slots_find_user(s, parent, &body->id)))
        rivalry->give_way(rivalry->context, loser);
}

static kvs_status restore_slot(slots *s, workspace *w, uint32_t index, const leaf_entry *e,
                               const leaf_rivalry *rivalry) {
    slot *parent = slots_at(s, e->parent), *it = slots_at(s, index);
    bool is_known = it && leaf_entry_is(e, it);
    if (is_known && (e->kind != SLOT_GENERATION || !slot_is_live(it)))
        return KVS_OK;
    slot_body body;
    TRY(open_body(w, e, parent, &body));
    if (!is_known) {
        if (rivalry)
            unseat_rivals(s, parent, e->kind, &body, rivalry);
        if ((it = slots_at(s, index)))
            TRY(slots_move(s, it));
        TRY(slots_restore(s, index, parent, e->kind, body.name, &body.id, &it));
        it->secret = w->secret;
        it->born_ms = body.born_ms;
    }
    it->saved_ms = body.used_ms;
    if (it->used_ms < body.used_ms)
        it->used_ms = body.used_ms;
    return KVS_OK;
}

kvs_status leaf_merge(slots *s, uint32_t leaf, leaf_contents contents, slot_kind kind,
                      uint8_t *kinds, const leaf_rivalry *rivalry) {
    SCOPED(workspace) w = {.has_birth = has_birth(contents)};
    leaf_entry entries[SLOTS_PER_LEAF];
    TRY(leaf_parse(leaf, contents, entries));
    for (uint32_t i = 0; i < SLOTS_PER_LEAF; i++) {
        if (entries[i].kind == SLOT_EMPTY)
            continue;
        *kinds |= 1U << entries[i].kind;
        if (entries[i].kind != kind)
            continue;
        kvs_status status = restore_slot(s, &w, leaf * SLOTS_PER_LEAF + i, &entries[i], rivalry);
        if (status == KVS_TAMPERED)
            slots_mark_dirty(s, leaf);
        else
            TRY(status);
    }
    return KVS_OK;
}

kvs_status leaf_decode(slots *s, uint32_t leaf, leaf_contents contents, slot_kind kind,
                       uint8_t *kinds) {
    return leaf_merge(s, leaf, contents, kind, kinds, NULL);
}

/* A parent may lie in any leaf, so there is a pass per kind. The first notes which leaves the
 * later ones need. */
static kvs_status load_passes(slots *s, pages *p, uint8_t *kinds) {
    for (slot_kind kind = SLOT_ORG; kind < SLOT_KINDS; kind++) {
        for (uint32_t leaf = 0; leaf < s->leaf_count; leaf++) {
            if (kind != SLOT_ORG && !(kinds[leaf] & 1U << kind))
                continue;
            leaf_contents contents;
            TRY(pages_read(p, leaf, &contents));
            TRY(leaf_decode(s, leaf, contents, kind, &kinds[leaf]));
        }
    }
    return KVS_OK;
}

kvs_status leaf_load_all(slots *s, pages *p) {
    TRY(slots_reserve(s, pages_leaf_count(p)));
    uint8_t *kinds = calloc(s->leaf_count + 1, 1);
    if (!kinds)
        return FAIL_NO_MEMORY();
    kvs_status status = load_passes(s, p, kinds);
    pages_forget(p);
    free(kinds);
    return status;
}
