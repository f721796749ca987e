/* The insides of `credentials`. Private to src/identity. */
#pragma once

#include <stdlib.h>

#include "base/thread.h"
#include "identity/credentials.h"
#include "identity/credentials_snapshot.h"

DEFINE_OWNED(credential_row, free)

struct credentials {
    db *db;
    keyring *keyring;
    pthread_mutex_t changing; /* taken before any lock of the keyring */
    pthread_mutex_t swapping; /* held only to search or replace `current` */
    snapshot current;         /* owns its rows */
    issuers *issuers;         /* NULL where no server runs */
    uint64_t applied;         /* the last change of the fleet that `current` holds */
};

/* Under `changing`. Leaves the old snapshot in `next`. */
static inline void credentials_publish(credentials *c, snapshot *next) {
    LOCKED(&c->swapping);
    snapshot old = c->current;
    c->current = *next;
    *next = old;
}

/* Under `changing`: reads all keys afresh. */
KVS_MUST_USE kvs_status credentials_load(credentials *c);

/* Inside the transaction that makes or revokes those keys. */
KVS_MUST_USE kvs_status credentials_announce(db *d, const snapshot *changed);
