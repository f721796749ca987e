#include "keys/projects.h"

#include "keys/keyring_state.h"

void projects_each(keyring *k, void (*visit)(void *context, slice org, slice project),
                   void *context) {
    for (uint32_t leaf = 0;; leaf++) {
        LOCKED(&k->mutex);
        if (leaf >= k->slots.leaf_count)
            return;
        for (uint32_t i = 0; i < SLOTS_PER_LEAF; i++) {
            const slot *it = slots_at(&k->slots, leaf * SLOTS_PER_LEAF + i);
            if (it && it->kind == SLOT_PROJECT && slot_is_live(it))
                visit(context, slot_text(it->parent), slot_text(it));
        }
    }
}

scope_level projects_widest_key(keyring *k, slice org, slice project) {
    lineage line = keyring_lineage(k, &(scope_path){{org, project}});
    LOCKED(&k->mutex);
    keyring_resolve(k, &line, NULL);
    const slots *all = &k->slots;
    const slot *own = line.scopes[SCOPE_PROJECT];
    if (!own)
        return SCOPE_USER;
    const slot *of_org = slots_find(all, own->parent, SLOT_GENERATION, (slot_name){0});
    if (of_org && slots_find(all, own, SLOT_SHARE, slots_name(all, SLICE_OF(of_org->id))))
        return SCOPE_ORG;
    return slots_find(all, own, SLOT_GENERATION, (slot_name){0}) ? SCOPE_PROJECT : SCOPE_USER;
}

project_size projects_size(keyring *k, slice org, slice project) {
    lineage line = keyring_lineage(k, &(scope_path){{org, project}});
    LOCKED(&k->mutex);
    keyring_resolve(k, &line, NULL);
    const slot *own = line.scopes[SCOPE_PROJECT];
    return own ? (project_size){own->scopes, own->generations} : (project_size){0};
}
