/* What requests derived lately from a user's slot and a generation's, so that the next one need not
 * run HKDF down the whole path again. It lives in the slab, and all of it is wiped whenever any
 * slot is destroyed: no key outlasts its slot, and no entry outlasts the addresses that it names.
 */
#pragma once

#include "keys/slots.h"

typedef struct {
    const slot *user, *generation;
    opaque_id pseudonym;
    secret_key key; /* the generation's */
} recent_entry;

/* NULL for want of memory. */
recent_keys *recent_new(void);
void recent_free(recent_keys *r);

/* Both slots are live. The entry is valid until the next call. */
const recent_entry *recent_derive(recent_keys *r, const slot *user, const slot *generation);

void recent_wipe(recent_keys *r);
