/* What a keyring adds in a fleet. Private to src/keys; docs/fleet.md has the protocol.
 *
 * Memory is the database's tree as of `head`, plus *drafts*: slots that requests made here and that
 * are not committed yet. A draft gives way to whatever the database says. */
#pragma once

#include "db/tree_rows.h"
#include "keys/keyring_fleet.h"
#include "keys/keyring_state.h"

typedef struct member {
    keyring *keyring;
    keyring_fleet *hooks;
    uint64_t patience_ms;
    root_recorder recorder;

    pthread_mutex_t tenure; /* held with the database's lock; after `turnstile`, before `writer` */
    uint64_t token;         /* the last one that was offered */
    bool holds_lock;

    /* Under the keyring's `writer`. */
    tree_head head;                /* of the last commit that memory holds */
    tree_head seen;                /* the last one read, usable or not */
    const tree_snapshot *snapshot; /* where pages are read from, while catching up */
    buf root_names;                /* as the provider has them, if `names_known` */
    bool names_known, two_roots;
    bool retry_lost; /* the last attempt to catch up had no result */
    bool erasing;    /* the next commit erases a scope */
    outcome barred;  /* why this writer may not commit */

    /* Under the keyring's `mutex`. */
    bool adrift;      /* memory may differ from `head` in any leaf; changes under both locks */
    bool unfinished;  /* a writer left a change of root half done */
    bool loaded_late; /* see root_outage_mend */
    bool lapsed;      /* the pins of the last lease are dead */
    uint64_t erasures_heard;
    uint64_t beat, beat_since_ms;
} member;

KVS_MUST_USE kvs_status member_new(keyring *k, member **out);
void member_free(member *m);

/* Take and give up the keyring's `writer` together with the database's lock. The first also catches
 * up; where it fails, keyring_require_tree says why. */
void member_lock(member *m);
void member_unlock(member *m);

/* As the writer, after a commit that failed: what is in memory alone is to be given up. */
void member_abandon(member *m, kvs_status why);

/* The head's beat if a writer has been silent for too long, or else 0. Without `mutex`. */
uint64_t member_silent_beat(member *m, const tree_head *head);

typedef enum {
    FOLLOW_CHANGES,
    FOLLOW_AND_CHECK, /* also asks whether the root still exists, and tries a lost tree again */
} follow_depth;

/* Under `writer`. A tree that turns out to be lost is no failure. */
KVS_MUST_USE kvs_status follow_run(member *m, follow_depth depth);
/* The same under no lock. */
KVS_MUST_USE kvs_status follow_now(member *m, follow_depth depth);

/* Under `mutex`: kills the pins of a lease that is over, or gives the time left to it. */
uint64_t lease_watch(member *m);
/* Kills every pin that holds a key of the tree. */
void lease_kill_pins(keyring *k);

/* Under `writer`, without `mutex`. The first makes those leaves (uint32_t) what the pages say. The
 * second destroys the drafts that can no longer be committed, or all of them. */
KVS_MUST_USE kvs_status merge_leaves(keyring *k, slice leaves);
void merge_weed_drafts(keyring *k, bool all);
