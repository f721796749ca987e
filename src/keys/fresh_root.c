#include "keys/fresh_root.h"

#include "keys/keyring_state.h"

kvs_status fresh_root(keyring *k) {
    WRITING(k);
    TRY(keyring_require_tree(k));
    k->must_shred = true;
    return keyring_commit(k);
}
