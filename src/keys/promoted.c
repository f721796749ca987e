#include "keys/promoted.h"

#include "keys/keyring_state.h"

/* Shorter than an id, so no preamble has it. */
#define SLOT_NAME SLICE("promoted")

static slot *find_org(const keyring *k, slice org) {
    return slots_find(&k->slots, NULL, SLOT_ORG, slots_name(&k->slots, org));
}

static slot *find(const keyring *k, const slot *org) {
    return org ? slots_find(&k->slots, org, SLOT_PUBLIC, slots_name(&k->slots, SLOT_NAME)) : NULL;
}

/* Its key is random and seals nothing: blocks are kept under forks of it. */
static kvs_status pin_slot(keyring *k, slice name, pin *p) {
    LOCKED(&k->mutex);
    slot *org = find_org(k, name), *generation = find(k, org);
    if (!org)
        return FAIL(KVS_ERASED, "the org was erased meanwhile");
    if (!generation)
        TRY(slots_create(&k->slots, org, SLOT_PUBLIC, slots_name(&k->slots, SLOT_NAME), NULL,
                         &generation));
    pin_randomize(p);
    p->is_public = true;
    p->generation = p->user = generation->id;
    p->org = org->id;
    p->changes[0] = generation->change; /* so it dies if the commit drops the slot */
    p->tags[SCOPE_ORG] = slots_name(&k->slots, name).tag;
    pin_set_add(&k->pins, p);
    return KVS_OK;
}

kvs_status promoted_pin(keyring *k, slice org, pin **out) {
    OWNED(pin) p = NULL;
    TRY(pin_new(&p));
    WRITING(k);
    TRY(keyring_require_tree(k));
    TRY(pin_slot(k, org, p));
    TRY(keyring_commit(k));
    *out = TAKE(p);
    return KVS_OK;
}

void promoted_fence(keyring *k, const slot *inside) {
    while (inside && inside->parent)
        inside = inside->parent;
    slot *victim = inside && slot_is_live(inside) ? find(k, inside) : NULL;
    if (!victim)
        return;
    destroy_kill_pins(k, victim);
    slots_destroy(&k->slots, victim);
}
