/* The contents of a leaf page. A slot's id and name are sealed once more, under its own key, so an
 * orphan that still sits in a live page says nothing. */
#pragma once

#include "keys/pages.h"
#include "keys/slots.h"

/* Appends SLOTS_PER_LEAF slots, each live or NULL. They may be in use, but not being destroyed. */
KVS_MUST_USE kvs_status leaf_encode(slot *const *live, buf *out);

/* A stored slot. It points into the leaf's contents. */
typedef struct {
    uint8_t kind;
    uint32_t parent;
    slice secret, sealed;
} leaf_entry;

KVS_MUST_USE kvs_status leaf_parse(uint32_t leaf, leaf_contents contents,
                                   leaf_entry out[SLOTS_PER_LEAF]);
bool leaf_entry_is(const leaf_entry *entry, const slot *it);

/* Restores the slots of one kind, once those above it are in. Orphans are left out and their leaf
 * marked dirty. Sets a bit in `kinds` for each kind that the leaf holds. */
KVS_MUST_USE kvs_status leaf_decode(slots *s, uint32_t leaf, leaf_contents contents, slot_kind kind,
                                    uint8_t *kinds);

typedef struct {
    /* Must destroy the slot, whose name or id a stored one has too. */
    void (*give_way)(void *context, slot *loser);
    void *context;
} leaf_rivalry;

/* The same among slots that are in use. One that is there already only learns its time of last use;
 * any other in a stored slot's place was never stored, and is moved. `rivalry` may be NULL. */
KVS_MUST_USE kvs_status leaf_merge(slots *s, uint32_t leaf, leaf_contents contents, slot_kind kind,
                                   uint8_t *kinds, const leaf_rivalry *rivalry);

/* Restores every leaf into empty `s`. */
KVS_MUST_USE kvs_status leaf_load_all(slots *s, pages *p);
