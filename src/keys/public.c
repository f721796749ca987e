#include "keys/public.h"

#include "keys/keyring_state.h"

/* Under the keyring's mutex. False if the owner does not exist. */
static bool find_parent(const keyring *k, const scope_path *owner, lineage *line, slot **out) {
    size_t depth = scope_depth(owner);
    *line = keyring_lineage(k, owner);
    keyring_resolve(k, line, NULL);
    *out = depth ? line->scopes[depth - 1] : NULL;
    return *out || !depth;
}

/* Under the keyring's mutex. */
static slot *find(const keyring *k, const scope_path *owner, const opaque_id *id, lineage *line) {
    slot *parent;
    if (!find_parent(k, owner, line, &parent))
        return NULL;
    return slots_find(&k->slots, parent, SLOT_PUBLIC, slots_name(&k->slots, SLICE_OF(*id)));
}

static kvs_status create_slot(keyring *k, const scope_path *owner, const opaque_id *id) {
    LOCKED(&k->mutex);
    lineage line;
    slot *parent, *made;
    if (!find_parent(k, owner, &line, &parent))
        return FAIL(KVS_ERASED, "the scope was erased meanwhile");
    return slots_create(&k->slots, parent, SLOT_PUBLIC, slots_name(&k->slots, SLICE_OF(*id)), id,
                        &made);
}

kvs_status public_create(keyring *k, const scope_path *owner, const opaque_id *id) {
    if (scope_depth(owner))
        TRY(keyring_create(k, owner, &(opaque_id){0}));
    WRITING(k);
    TRY(keyring_require_tree(k));
    TRY(create_slot(k, owner, id));
    return keyring_commit(k);
}

/* The preamble stands as the pin's user, and as its org where it has none, so that queues and slots
 * treat it as a tenant apart. */
kvs_status public_pin(keyring *k, const scope_path *owner, const opaque_id *id, pin **out) {
    OWNED(pin) p = NULL;
    TRY(pin_new(&p));
    LOCKED(&k->mutex);
    lineage line;
    const slot *generation = find(k, owner, id, &line);
    if (!generation)
        return FAIL(KVS_NOT_FOUND, "the key tree does not hold the preamble's key");
    secret_key key;
    slot_key(generation, &key);
    mac_key_init(&p->key, SLICE_OF(key));
    explicit_bzero(&key, sizeof key);
    p->is_public = true;
    p->generation = *id;
    p->user = *id;
    p->org = generation->parent ? line.scopes[SCOPE_ORG]->id : *id;
    for (size_t level = 0; level < SCOPE_LEVELS; level++)
        p->tags[level] = line.names[level].tag;
    pin_set_add(&k->pins, p);
    *out = TAKE(p);
    return KVS_OK;
}

static bool fence(keyring *k, const scope_path *owner, const opaque_id *id) {
    LOCKED(&k->mutex);
    lineage line;
    slot *victim = find(k, owner, id, &line);
    if (!victim)
        return false;
    destroy_kill_pins(k, victim);
    slots_destroy(&k->slots, victim);
    return true;
}

kvs_status public_destroy(keyring *k, const scope_path *owner, const opaque_id *id) {
    WRITING(k);
    TRY(keyring_require_tree(k));
    k->must_shred |= fence(k, owner, id);
    return keyring_commit(k);
}
