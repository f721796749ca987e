/* Seals and opens a text that is no block under a generation, so that it goes when that does. */
#pragma once

#include "keys/pin.h"

/* xaes_seal or xaes_open. */
typedef kvs_status sealing_step(const secret_key *key, slice associated, slice in, span out);

/* `purpose` names the key and is the associated data. KVS_ERASED once the pin is dead. */
static inline KVS_MUST_USE kvs_status sealing_run(sealing_step *step, const pin *p, slice purpose,
                                                  slice in, span out) {
    digest name = hash_of(purpose);
    secret_key key;
    TRY(pin_block_key(p, &name, &key));
    kvs_status status = step(&key, purpose, in, out);
    explicit_bzero(&key, sizeof key);
    return status;
}
