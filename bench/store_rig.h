/* A real key tree and store with no server around them, for the store's benchmarks. */
#pragma once

#include "keys/keyring.h"
#include "store/store.h"

/* Zero-initialise it. */
typedef struct {
    db *db;
    keyring *keys;
    audit_log *log;
    store *store;
} store_rig;

/* Keeps its state in `folder`. `tier` may be NULL. */
KVS_MUST_USE kvs_status store_rig_open(store_rig *rig, const char *folder, scope_level reuse,
                                       const tier_settings *tier);
void store_rig_cleanup(store_rig *rig);

/* Far enough off that a busy machine skips nothing. */
uint64_t store_rig_deadline(void);

/* An exit status, after printing the cause of a failure. */
int store_rig_exit(kvs_status status);
