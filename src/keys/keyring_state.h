/* A keyring's insides. Private to src/keys.
 *
 * Anyone may create a slot, under `mutex`. Only the writer destroys one, so the writer may read a
 * slot without `mutex`, and requests never wait for a page to be sealed or synced. */
#pragma once

#include "keys/keyring.h"
#include "keys/pages.h"
#include "keys/pin_state.h"
#include "keys/root_file.h"
#include "keys/slots.h"

typedef enum {
    SWEEP_EXPIRED, /* destroys generations that are idle or old */
    SWEEP_POLICY,  /* destroys those of another reuse policy */
    SWEEP_CLOSE,   /* destroys none, and saves every time of last use */
    SWEEP_GOALS
} sweep_goal;

/* How often the keyring's thread sweeps, at least, within any retention or maximum age. */
enum { SWEEPS_PER_LIFETIME = 8 };

struct keyring {
    keyring_options options; /* `cache` and `rules` change under both locks */
    page_store store;
    root_file root;
    pin_set pins;
    struct member *member; /* NULL on one node */
    pthread_t thread;
    bool started;

    pthread_mutex_t turnstile, writer; /* see keyring_lock_writer */
    pages *pages;
    bool must_shred; /* a live slot was destroyed, and the root is not yet replaced */
    uint64_t unreported[SWEEP_GOALS]; /* generations destroyed by a sweep whose commit failed */

    pthread_mutex_t mutex; /* taken after `writer` */
    pthread_cond_t wake;
    slots slots;
    bool lost;       /* no root opens the stored tree; changes under both locks */
    outcome problem; /* why it is lost, or why the last commit failed */
    outcome outage;  /* why the root cannot be reached; see root_outage.h */
    bool unloaded;   /* it is lost only for want of that root; changes under both locks */
    bool has_orphans, stopping;
    unsigned quotas_alerted; /* a bit for each level, since the settings last changed */
    bool policy_unswept;     /* a sweep for the rules in force is owed */
};

typedef struct {
    keyring *keyring;
    bool fleet_wide;
} writer_lock;

void writer_lock_cleanup(writer_lock *lock);

/* The turnstile hands the lock to whoever waits, so a long sweep cannot starve an erasure. */
writer_lock keyring_lock_writer(keyring *k);
/* The same without the fleet's lock, for what changes no page. */
writer_lock keyring_lock_here(keyring *k);

/* Holds the writer's lock to the end of the block. */
#define WRITING(k) SCOPED(writer_lock) held_writer __attribute__((unused)) = keyring_lock_writer(k)

/* As the writer, without `mutex`: KVS_UNAVAILABLE if the tree is lost. In a fleet it also fails
 * if the lock was not got, so it must precede any change. */
KVS_MUST_USE kvs_status keyring_require_tree(keyring *k);

/* As the writer, without `mutex`: makes every change so far durable. A failure is retried later.
 * In a fleet it is undone instead, since other writers may come first. */
KVS_MUST_USE kvs_status keyring_commit(keyring *k);

/* The same: takes the failure as that of a commit. */
void keyring_note_failure(keyring *k, kvs_status status);

/* Under `mutex`. */
KVS_MUST_USE kvs_status keyring_ensure_store_slot(keyring *k);

/* Under `mutex`, before a live slot is destroyed. */
void destroy_kill_pins(keyring *k, const slot *victim);

/* Whether its stored time of last use is too far behind. */
bool sweep_use_is_unsaved(const slot *generation, uint64_t retention_ms);

/* As the writer, without `mutex`, at the start or while `unloaded`: loads the tree and commits. */
KVS_MUST_USE kvs_status keyring_load(keyring *k);

/* Without `mutex`. The first turns the last failure into an outage; the second may begin one. */
KVS_MUST_USE kvs_status root_outage_begin(keyring *k);
KVS_MUST_USE kvs_status root_outage_reach(keyring *k, bool *misplaced);

/* Under either lock. */
keyring_rule keyring_rule_of(const keyring *k, slice org, slice project);

void keyring_emit(keyring *k, const keyring_event *event);

/* A path's names, and its org, project and user as far as they exist. */
typedef struct {
    slot_name names[SCOPE_LEVELS];
    slot *scopes[SCOPE_SESSION];
} lineage;

/* Needs no lock. */
lineage keyring_lineage(const keyring *k, const scope_path *path);

/* Under `mutex`. `user_id`, which may be NULL, stands in for a user without a name. */
void keyring_resolve(const keyring *k, lineage *line, const opaque_id *user_id);

/* As the writer, under `mutex`: destroys the promoted generation of the org that a tenant's slot
 * lies in. The slot may be NULL. */
void promoted_fence(keyring *k, const slot *inside);

/* Visits every leaf in batches, and collects orphans on the way. Takes the locks itself. */
KVS_MUST_USE kvs_status sweep_run(keyring *k, sweep_goal goal);

/* The keyring's thread. Stopping it also commits what is pending, if it was started. */
KVS_MUST_USE kvs_status chores_start(keyring *k);
void chores_stop(keyring *k);
