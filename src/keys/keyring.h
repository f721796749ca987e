/* The erasable key tree as the rest of kvseal sees it. Any thread may call. One writer at a time
 * changes its pages and root; a thread of its own commits new scopes and expires old ones. */
#pragma once

#include "config/settings.h"
#include "db/db.h"
#include "keys/pin.h"
#include "keys/root.h"

typedef struct keyring keyring;

/* Something that the log should record. */
typedef struct {
    const char *kind; /* of the record, such as "expiry", or of the alert, such as "keys-lost" */
    uint64_t generations; /* how many were destroyed, durably */
    const char *alert;    /* the cause and remedy, or NULL if this is no alert */
} keyring_event;

typedef struct {
    scope_level reuse;
    uint64_t retention_ms, max_age_ms;
} keyring_rule;

/* Reuse and expiry for each project, in place of those in cache_settings. Embed it in what
 * `find` needs. It must stay unchanged until it is replaced or the keyring is freed. */
typedef struct keyring_rules {
    /* Called under the keyring's lock. An empty project asks for the org's own rule. */
    keyring_rule (*find)(const struct keyring_rules *, slice org, slice project);
    uint64_t shortest_ms; /* of all retentions and maximum ages */
} keyring_rules;

typedef struct {
    const char *state_folder; /* holds the root file */
    db *db;                   /* must outlive the keyring */
    cache_settings cache;     /* a retention, age or quota of 0 means no limit */
    /* May be NULL. Called on any thread, also inside keyring_open; it must not call keyring_*. */
    void (*on_event)(void *context, const keyring_event *event);
    void *context;
    uint64_t (*now_ms)(void);    /* NULL: clock_wall_ms */
    const keyring_rules *rules;  /* may be NULL */
    root_provider *root;         /* must outlive the keyring; NULL: the file in state_folder */
    struct keyring_fleet *fleet; /* must outlive the keyring; NULL on one node */
} keyring_options;

/* KVS_NEWER if a newer kvseal wrote the root file. Writes nothing. */
KVS_MUST_USE kvs_status keyring_check_version(const char *state_folder);

/* Loads or creates the tree, completes an interrupted change of root, and destroys generations
 * that have expired or belong to another reuse policy. A tree that no root opens is no failure: it
 * is left as it is, and every pin is uncached until keyring_reset. */
KVS_MUST_USE kvs_status keyring_open(const keyring_options *options, keyring **out);

/* Commits what is pending. No other call, on it or its pins, may be in progress. Pins still held
 * die, and can still be released. */
void keyring_free(keyring *k);
DEFINE_OWNED(keyring, keyring_free)

/* Who makes a request. The user is given by name, or else by `user_id`: a user key carries only
 * that, and a project key whose request names nobody uses its own id. The session may be absent. */
typedef struct {
    scope_path path;
    opaque_id user_id;
} caller;

/* Pins the caller's generation under its project's reuse scope, or under `widest` if that is
 * narrower, creating scopes on first use. Touches memory only, so a loop may call it.
 * Where nothing can be stored it still gives a pin, of a random generation.
 * Under SCOPE_SESSION, a request that names no session runs uncached.
 * An erasure revokes keys before it kills pins, so check credentials_valid after pinning. */
KVS_MUST_USE kvs_status keyring_pin(keyring *k, const caller *who, scope_level widest, pin **out);

/* Creates ORG[/PROJECT[/USER]] where absent, whatever the quota, and gives the id of the last.
 * Blocks until they are durable. */
KVS_MUST_USE kvs_status keyring_create(keyring *k, const scope_path *path, opaque_id *id);

/* Appends the name of that user of path's project. False if the tree holds none. */
bool keyring_user_name(keyring *k, const scope_path *path, const opaque_id *user_id, buf *out);

/* The key that seals the opaque labels on blocks. It outlasts restarts and erasures, and is new
 * when the tree is lost. The caller wipes it. */
void keyring_store_key(keyring *k, secret_key *out);

/* Puts new settings and rules in force. It may wait for one commit of this node, but never for a
 * sweep or another node. One of the next two must follow. */
void keyring_set_policy(keyring *k, const cache_settings *cache, const keyring_rules *rules);

/* Durably destroys the generations of each project whose reuse scope has changed. That includes the
 * org's, if the project has used it. In a large tree it blocks for longer than a lease lasts, so
 * hold no lock that the fleet's thread needs. After a failure the keyring keeps trying. */
KVS_MUST_USE kvs_status keyring_sweep_policy(keyring *k);

/* Leaves the same to the keyring's thread. Never blocks. */
void keyring_sweep_policy_later(keyring *k);

/* keyring_set_policy and keyring_sweep_policy, for a caller that holds no lock. */
KVS_MUST_USE kvs_status keyring_configure(keyring *k, const cache_settings *cache,
                                          const keyring_rules *rules);

/* One pass of what the keyring's thread does now and then: destroys expired generations and
 * collects what erasures orphaned. Blocks. */
KVS_MUST_USE kvs_status keyring_sweep(keyring *k);

/* Replaces a tree that cannot be opened with an empty one; KVS_CONFLICT if it can. Blocks. */
KVS_MUST_USE kvs_status keyring_reset(keyring *k);

/* Appends one JSON object, for `status`: {"state": "ok", "unwritable", "unreachable" or "lost",
 * "problem" (unless ok), "root", "scopes", "generations", "memory_locked"}. */
void keyring_describe(keyring *k, buf *out);
