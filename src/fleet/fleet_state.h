/* A fleet's insides. Private to src/fleet. Times are by keyring_lease_clock_ms. */
#pragma once

#include "base/thread.h"
#include "fleet/fleet.h"
#include "keys/keyring_fleet.h"

/* A peer's row as last read, and since when it has been so, by clock_ms. */
typedef struct {
    node_row row;
    uint64_t unchanged_since_ms;
} sighting;

/* What must be read afresh, since changes may have been missed. */
enum { OWES_CREDENTIALS = 1, OWES_POLICY = 2, OWES_REST = 4, OWES_ALL = 7 };

struct fleet {
    db *db;
    node_row self; /* fixed from fleet_join on; `applied` and `settings_stamp` are below */
    fleet_parts parts;
    keyring_fleet hooks;
    pthread_t thread;
    bool started;
    latch stop;

    _Atomic uint64_t settings_stamp, uncached_for_ms;
    _Atomic uint64_t applied, head;
    _Atomic uint64_t leased_until_ms;
    _Atomic uint64_t cached_until_ms; /* the same, or when the root went away */
    _Atomic uint64_t losses;
    _Atomic size_t live_count;

    pthread_mutex_t following; /* taken before any lock of the parts */
    uint64_t policy_applied;
    unsigned owed;

    pthread_mutex_t mutex; /* for what follows; nothing blocks under it */
    outcome problem;       /* of the last round */
    buf sightings;
};

static inline bool fleet_is_leased(const fleet *f) {
    return keyring_lease_clock_ms() < f->leased_until_ms;
}

/* For statements that are of no use once the lease is over. */
uint64_t fleet_timeout_ms(const fleet *f);

/* Makes the next fleet_follow reload everything. */
void follow_afresh(fleet *f);

/* Gives a server its row, if there is room and the name is free. */
KVS_MUST_USE kvs_status members_admit_self(fleet *f);

/* fleet_members, and forgets runs that no longer matter. */
KVS_MUST_USE kvs_status members_review(fleet *f);
