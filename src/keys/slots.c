#include "keys/slots.h"

#include <stdlib.h>

#include "crypto/random.h"
#include "crypto/secret.h"
#include "keys/pages.h"
#include "keys/recent.h"

kvs_status slots_init(slots *s) {
    *s = (slots){.tag_key = secret_alloc(sizeof(mac_key)),
                 .recent = recent_new(),
                 .leaves = calloc(PAGES_MAX_LEAVES, sizeof(slot_leaf *))};
    list_init(&s->roomy);
    list_init(&s->dirty);
    if (!s->tag_key || !s->recent || !s->leaves)
        return FAIL_NO_MEMORY();
    secret_key seed;
    random_fill(SPAN_OF(seed));
    mac_key_init(s->tag_key, SLICE_OF(seed));
    explicit_bzero(&seed, sizeof seed);
    return KVS_OK;
}

static size_t size_of(size_t name_length) {
    return sizeof(slot) + name_length;
}

/* Frees a destroyed slot that nothing points to, and then its parents likewise. */
static void release(slot *gone) {
    while (gone && gone->destroyed && !gone->children) {
        slot *parent = gone->parent;
        secret_free(gone, size_of(gone->name_length));
        if (parent)
            parent->children--;
        gone = parent;
    }
}

void slots_clear(slots *s) {
    recent_wipe(s->recent);
    for (uint32_t leaf = 0; leaf < s->leaf_count; leaf++) {
        for (size_t i = 0; i < SLOTS_PER_LEAF; i++) {
            slot *victim = s->leaves[leaf]->slots[i];
            if (victim)
                victim->destroyed = true;
            release(victim);
        }
        free(TAKE(s->leaves[leaf]));
    }
    table_cleanup(&s->by_name);
    table_cleanup(&s->by_id);
    *s = (slots){
        .tag_key = s->tag_key, .recent = s->recent, .leaves = s->leaves, .changes = s->changes};
    list_init(&s->roomy);
    list_init(&s->dirty);
}

void slots_cleanup(slots *s) {
    slots_clear(s);
    secret_free(TAKE(s->tag_key), sizeof(mac_key));
    recent_free(TAKE(s->recent));
    free(TAKE(s->leaves));
}

slot_name slots_name(const slots *s, slice text) {
    if (!text.len)
        return (slot_name){0};
    digest tag = mac_of(s->tag_key, text);
    return (slot_name){text, digest_u64(&tag)};
}

typedef struct {
    const slot *parent;
    slot_kind kind;
    slice bytes; /* a name or an id */
} slot_query;

static uint64_t hash_under(const slot *parent, uint64_t tag) {
    return tag ^ ((uintptr_t)parent * UINT64_C(0x9e3779b97f4a7c15) >> 24);
}

/* Ids are ours, and random. */
static uint64_t id_hash(const slot *project, const opaque_id *id) {
    uint64_t tag;
    memcpy(&tag, id, sizeof tag);
    return hash_under(project, tag);
}

static bool has_name(const void *entry, const void *key) {
    const slot *it = entry;
    const slot_query *q = key;
    return it->parent == q->parent && it->kind == q->kind && slice_equal(slot_text(it), q->bytes);
}

static bool has_id(const void *entry, const void *key) {
    const slot *it = entry;
    const slot_query *q = key;
    return it->parent == q->parent && slice_equal(SLICE_OF(it->id), q->bytes);
}

slot *slots_find(const slots *s, const slot *parent, slot_kind kind, slot_name name) {
    return table_find(&s->by_name, hash_under(parent, name.tag), has_name,
                      &(slot_query){parent, kind, name.text});
}

slot *slots_find_user(const slots *s, const slot *project, const opaque_id *id) {
    return table_find(&s->by_id, id_hash(project, id), has_id,
                      &(slot_query){project, SLOT_USER, SLICE_OF(*id)});
}

slot *slots_at(const slots *s, uint32_t index) {
    uint32_t leaf = index / SLOTS_PER_LEAF;
    return leaf < s->leaf_count ? s->leaves[leaf]->slots[index % SLOTS_PER_LEAF] : NULL;
}

kvs_status slots_reserve(slots *s, uint32_t leaf_count) {
    if (leaf_count > PAGES_MAX_LEAVES)
        return FAIL(KVS_BUSY, "the key tree is full at %d slots; erase unused scopes",
                    PAGES_MAX_LEAVES * SLOTS_PER_LEAF);
    while (s->leaf_count < leaf_count) {
        slot_leaf *leaf = calloc(1, sizeof *leaf);
        if (!leaf)
            return FAIL_NO_MEMORY();
        leaf->number = s->leaf_count;
        list_push(&s->roomy, &leaf->roomy);
        s->leaves[s->leaf_count++] = leaf;
    }
    return KVS_OK;
}

static kvs_status free_index(slots *s, uint32_t *out) {
    for (;;) {
        if (list_empty(&s->roomy))
            TRY(slots_reserve(s, s->leaf_count + 1));
        slot_leaf *leaf = CONTAINER_OF(s->roomy.next, slot_leaf, roomy);
        for (uint32_t i = 0; i < SLOTS_PER_LEAF; i++) {
            if (!leaf->slots[i]) {
                *out = leaf->number * SLOTS_PER_LEAF + i;
                return KVS_OK;
            }
        }
        list_remove(&leaf->roomy);
    }
}

void slots_mark_dirty(slots *s, uint32_t leaf) {
    if (s->leaves[leaf]->dirty.next)
        return;
    list_push(&s->dirty, &s->leaves[leaf]->dirty);
    s->dirty_count++;
}

static void add_counts(slots *s, slot *from, int64_t scopes, int64_t generations) {
    for (; from; from = from->parent) {
        from->scopes += (uint32_t)scopes;
        from->generations += (uint32_t)generations;
    }
    s->scopes += (uint64_t)scopes;
    s->generations += (uint64_t)generations;
}

static void count_tenant(slots *s, const slot *it, int step) {
    if (it->kind == SLOT_ORG)
        s->orgs += (uint64_t)step;
    else if (it->kind == SLOT_PROJECT)
        it->parent->projects += (uint32_t)step;
}

static void unlist(slots *s, const slot *it, uint64_t tag) {
    table_remove(&s->by_name, hash_under(it->parent, tag), it);
    if (it->kind == SLOT_USER)
        table_remove(&s->by_id, id_hash(it->parent, &it->id), it);
}

static kvs_status enlist(slots *s, slot *it, uint64_t tag) {
    if (it->kind != SLOT_USER || it->name_length)
        TRY(table_insert(&s->by_name, hash_under(it->parent, tag), it));
    return it->kind == SLOT_USER ? table_insert(&s->by_id, id_hash(it->parent, &it->id), it)
                                 : KVS_OK;
}

static kvs_status add_slot(slots *s, uint32_t index, slot *parent, slot_kind kind, slot_name name,
                           const opaque_id *id, slot **out) {
    slot *it = secret_alloc(size_of(name.text.len));
    if (!it)
        return FAIL_NO_MEMORY();
    it->id = *id;
    it->parent = parent;
    it->index = index;
    it->kind = (uint8_t)kind;
    it->name_length = (uint16_t)name.text.len;
    if (name.text.len)
        memcpy(it->name, name.text.ptr, name.text.len);
    kvs_status status = enlist(s, it, name.tag);
    if (status != KVS_OK) {
        unlist(s, it, name.tag);
        secret_free(it, size_of(name.text.len));
        return status;
    }
    if (parent)
        parent->children++;
    count_tenant(s, it, 1);
    bool is_generation = kind == SLOT_GENERATION;
    add_counts(s, it, kind == SLOT_USER || (is_generation && name.text.len),
               is_generation || kind == SLOT_PUBLIC);
    *out = s->leaves[index / SLOTS_PER_LEAF]->slots[index % SLOTS_PER_LEAF] = it;
    return KVS_OK;
}

kvs_status slots_restore(slots *s, uint32_t index, slot *parent, slot_kind kind, slice name,
                         const opaque_id *id, slot **out) {
    return add_slot(s, index, parent, kind, slots_name(s, name), id, out);
}

kvs_status slots_create(slots *s, slot *parent, slot_kind kind, slot_name name, const opaque_id *id,
                        slot **out) {
    uint32_t index;
    TRY(free_index(s, &index));
    opaque_id fresh;
    random_fill(SPAN_OF(fresh));
    TRY(add_slot(s, index, parent, kind, name, id ? id : &fresh, out));
    random_fill(SPAN_OF((*out)->secret));
    (*out)->change = ++s->changes;
    slots_mark_dirty(s, index / SLOTS_PER_LEAF);
    return KVS_OK;
}

void slots_destroy(slots *s, slot *victim) {
    recent_wipe(s->recent);
    if (slot_is_live(victim))
        add_counts(s, victim->parent, -(int64_t)victim->scopes, -(int64_t)victim->generations);
    count_tenant(s, victim, -1);
    unlist(s, victim, slots_name(s, slot_text(victim)).tag);
    slot_leaf *leaf = s->leaves[victim->index / SLOTS_PER_LEAF];
    leaf->slots[victim->index % SLOTS_PER_LEAF] = NULL;
    if (!leaf->roomy.next)
        list_push(&s->roomy, &leaf->roomy);
    slots_mark_dirty(s, leaf->number);
    explicit_bzero(&victim->secret, sizeof victim->secret);
    explicit_bzero(victim->name, victim->name_length);
    victim->destroyed = true;
    release(victim);
}

void slots_forget(slots *s, slot *victim) {
    slot_leaf *leaf = s->leaves[victim->index / SLOTS_PER_LEAF];
    bool was_dirty = leaf->dirty.next;
    slots_destroy(s, victim);
    if (!was_dirty) {
        list_remove(&leaf->dirty);
        s->dirty_count--;
    }
}

kvs_status slots_move(slots *s, slot *it) {
    uint32_t index;
    TRY(free_index(s, &index));
    s->leaves[it->index / SLOTS_PER_LEAF]->slots[it->index % SLOTS_PER_LEAF] = NULL;
    s->leaves[index / SLOTS_PER_LEAF]->slots[index % SLOTS_PER_LEAF] = it;
    it->index = index;
    slots_mark_dirty(s, index / SLOTS_PER_LEAF);
    return KVS_OK;
}

bool slot_is_live(const slot *of) {
    for (; of; of = of->parent)
        if (of->destroyed)
            return false;
    return true;
}

scope_level slot_reuse(const slot *generation) {
    if (generation->name_length)
        return SCOPE_SESSION;
    return (scope_level)(generation->parent->kind - SLOT_ORG);
}

void slot_derive(const secret_key *parent_key, const secret_key *secret, secret_key *out) {
    secret_key salt = parent_key ? *parent_key : (secret_key){0};
    hash_derive(SLICE_OF(salt), SLICE_OF(*secret), "kvseal slot key", out);
    explicit_bzero(&salt, sizeof salt);
}

void slot_key(const slot *of, secret_key *out) {
    if (of->parent)
        slot_key(of->parent, out);
    slot_derive(of->parent ? out : NULL, &of->secret, out);
}

opaque_id slot_pseudonym(const secret_key *user_key, slice session) {
    secret_key derived;
    hash_derive(SLICE_OF(*user_key), session, "kvseal pseudonym", &derived);
    opaque_id pseudonym;
    memcpy(&pseudonym, &derived, sizeof pseudonym);
    return pseudonym;
}
