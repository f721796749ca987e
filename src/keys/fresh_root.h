/* A change of root that erases nothing. */
#pragma once

#include "keys/keyring.h"

/* Seals the tree under a new root and destroys the old one, after which no earlier copy of the
 * database opens. Fails if the tree is not in order. Blocks. */
KVS_MUST_USE kvs_status fresh_root(keyring *k);
