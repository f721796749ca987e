/* One key tree for several nodes on one database (docs/fleet.md). Any thread may call. */
#pragma once

#include "keys/keyring.h"

/* Embed it in what `refresh` needs, which may be NULL, and give it as keyring_options.fleet. */
typedef struct keyring_fleet {
    /* Reloads the credentials. keyring_follow calls it, under no lock, after another node's
     * erasure. Until then no org, project or user is created here, as a revoked key could bring one
     * back. */
    kvs_status (*refresh)(struct keyring_fleet *);
    uint64_t patience_ms;       /* a writer that is silent for so long is replaced; 0: 3 seconds */
    uint64_t (*clock_ms)(void); /* for the lease and the patience; NULL: keyring_lease_clock_ms */
} keyring_fleet;

/* Monotonic, and it counts the time that the machine was suspended. */
uint64_t keyring_lease_clock_ms(void);

/* Catches up with the database and kills the pins of what others destroyed; one query if nothing
 * changed. Only then does it extend the lease to `until_ms`, which may be 0. So renew the lease in
 * the database first, and acknowledge a change only after a success. Blocks.
 *
 * A keyring starts without a lease. When one runs out every pin of a key dies for good, and new
 * ones are uncached. *regained, unless NULL, says that this call ended such a time. */
KVS_MUST_USE kvs_status keyring_follow(keyring *k, uint64_t until_ms, bool *regained);
