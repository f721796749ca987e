#include "keys/recent.h"

#include <sys/param.h>

#include "crypto/secret.h"

enum { ENTRIES = 8000 };

struct recent_keys {
    bool any;
    recent_entry entries[ENTRIES];
};

recent_keys *recent_new(void) {
    return secret_alloc(sizeof(recent_keys));
}

void recent_free(recent_keys *r) {
    secret_free(r, sizeof *r);
}

/* Indices are dense, and the later of the two slots is mostly this pair's alone. */
const recent_entry *recent_derive(recent_keys *r, const slot *user, const slot *generation) {
    recent_entry *it = &r->entries[MAX(user->index, generation->index) % ENTRIES];
    if (it->user == user && it->generation == generation)
        return it;
    r->any = true;
    *it = (recent_entry){user, generation};
    slot_key(user, &it->key);
    it->pseudonym = slot_pseudonym(&it->key, (slice){0});
    if (generation->parent == user)
        slot_derive(&it->key, &generation->secret, &it->key);
    else
        slot_key(generation, &it->key);
    return it;
}

void recent_wipe(recent_keys *r) {
    if (r && r->any)
        explicit_bzero(r, sizeof *r);
}
