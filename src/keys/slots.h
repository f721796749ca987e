/* The key tree's slots in memory: one per org, project, user and generation, each with a random
 * secret. A slot's key needs its parent's, so destroying one slot orphans all below it without
 * visiting them. Not thread-safe, but for what is said below. */
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "base/scope.h"
#include "base/table.h"
#include "crypto/hash.h"

enum { SLOTS_PER_LEAF = 64 };

/* These numbers are stored. A generation with a name is a session's; one without is that of its
 * parent. SLOT_STORE is the one slot that belongs to no tenant. A SLOT_SHARE records that its
 * project has used the org's generation, whose id is its name. A SLOT_PUBLIC is the generation of
 * the preamble whose id is its name. */
typedef enum {
    SLOT_EMPTY,
    SLOT_ORG,
    SLOT_PROJECT,
    SLOT_USER,
    SLOT_GENERATION,
    SLOT_STORE,
    SLOT_SHARE,
    SLOT_PUBLIC,
    SLOT_KINDS
} slot_kind;

/* Lives in the slab. Its secret, id, name and parent change only when it is destroyed. */
typedef struct slot {
    secret_key secret;
    opaque_id id;
    struct slot *parent;
    uint64_t change;           /* the numbered change that made it; 0 if it was loaded */
    _Atomic uint64_t used_ms;  /* of a generation */
    _Atomic uint64_t saved_ms; /* used_ms as its leaf last had it */
    uint64_t born_ms;          /* of a generation */
    uint32_t index;
    uint32_t children;            /* the slots that point here; a destroyed one stays for them */
    uint32_t scopes, generations; /* the live ones from here down; scopes are users and sessions */
    uint32_t projects;            /* of an org */
    uint16_t name_length;
    uint8_t kind;
    bool destroyed;
    uint8_t name[];
} slot;

typedef struct {
    slot *slots[SLOTS_PER_LEAF];
    uint32_t number;
    list roomy, dirty; /* linked while it has an empty slot, and while it is unsaved */
} slot_leaf;

typedef struct recent_keys recent_keys;

typedef struct {
    mac_key *tag_key;
    recent_keys *recent;
    table by_name, by_id; /* by_id holds users only */
    slot_leaf **leaves;
    uint32_t leaf_count;
    list roomy, dirty;
    size_t dirty_count;
    uint64_t changes; /* counts creations */
    uint64_t orgs, scopes, generations;
} slots;

KVS_MUST_USE kvs_status slots_init(slots *s);
/* Leaves it empty and usable. */
void slots_clear(slots *s);
void slots_cleanup(slots *s);

/* A name with its keyed hash. */
typedef struct {
    slice text;
    uint64_t tag;
} slot_name;

/* Any thread may call this. */
slot_name slots_name(const slots *s, slice text);

/* `parent` is live, or NULL for an org. */
slot *slots_find(const slots *s, const slot *parent, slot_kind kind, slot_name name);
slot *slots_find_user(const slots *s, const slot *project, const opaque_id *id);
slot *slots_at(const slots *s, uint32_t index);

/* Makes a slot with a fresh secret; its id is random unless one is given. A user may be nameless.
 */
KVS_MUST_USE kvs_status slots_create(slots *s, slot *parent, slot_kind kind, slot_name name,
                                     const opaque_id *id, slot **out);

/* The same for a stored slot, at an index that is free. The caller fills in the secret. */
KVS_MUST_USE kvs_status slots_restore(slots *s, uint32_t index, slot *parent, slot_kind kind,
                                      slice name, const opaque_id *id, slot **out);

/* Makes sure that there are that many leaves. */
KVS_MUST_USE kvs_status slots_reserve(slots *s, uint32_t leaf_count);

/* Wipes the slot, which may be an orphan, and empties its place. */
void slots_destroy(slots *s, slot *victim);

/* The same for one that its stored leaf already lacks, so that nothing needs saving. */
void slots_forget(slots *s, slot *victim);

/* Takes a slot that was never stored to a free index. Its children must be unsaved too. */
KVS_MUST_USE kvs_status slots_move(slots *s, slot *it);

void slots_mark_dirty(slots *s, uint32_t leaf);

static inline slice slot_text(const slot *of) {
    return slice_make(of->name, of->name_length);
}

/* Whether neither it nor anything above it is destroyed. */
bool slot_is_live(const slot *of);

/* The reuse scope of a live generation. */
scope_level slot_reuse(const slot *generation);

/* HKDF(parent's key, secret), with no parent for an org. `out` may be `parent_key`. */
void slot_derive(const secret_key *parent_key, const secret_key *secret, secret_key *out);

/* The key of a live slot. The caller wipes it. */
void slot_key(const slot *of, secret_key *out);

/* How the log names a user, or with a name one of that user's sessions. */
opaque_id slot_pseudonym(const secret_key *user_key, slice session);
