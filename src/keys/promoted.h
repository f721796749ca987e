/* An org's promoted generation, under which selective sharing keeps what it has made readable to
 * the whole org. Every erasure inside the org destroys it. Any thread may call. Blocks. */
#pragma once

#include "keys/keyring.h"

/* Gives a public pin of it, making it first if there is none. It is durable by then, so each
 * erasure either has killed its callers' pins already, or will kill this one and its forks.
 * KVS_ERASED if the org does not exist. */
KVS_MUST_USE kvs_status promoted_pin(keyring *k, slice org, pin **out);
