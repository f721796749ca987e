/* What each org shares on this node: a generation that exists only in memory, under which its
 * promoted blocks are pinned. It dies with the org's promoted generation in the key tree, and so
 * with any erasure in the org, and when its time is up, the rules change or the org is probed.
 * A thread of its own frees what has died. Any thread may call. */
#pragma once

#include "identity/policies.h"
#include "sharing/screen.h"
#include "store/store.h"

typedef struct commons commons;

enum { COMMONS_MAX_ORGS = 4096 };

/* All of these must outlive it. */
typedef struct {
    keyring *keyring;
    policies *policies;
    store *store;
    audit_log *log;
} commons_parts;

KVS_MUST_USE kvs_status commons_open(const commons_parts *parts, commons **out);
void commons_free(commons *c);

/* From one thread. The first loads the rules of new settings and blocks. The second puts the last
 * that were loaded in force, and demotes everything if they differ. */
KVS_MUST_USE kvs_status commons_prepare(commons *c, const settings *s);
void commons_commit(commons *c);

static inline bool commons_wanted(const policy *rules) {
    return policy_value(rules, RULE_SHARING)->number != 0;
}

/* The org's generation for a request to read, or NULL. The caller releases it. Never blocks for
 * long. */
pin *commons_lend(commons *c, slice org);

/* A watch_listener, with the commons as its context. A probing alert, on any node, demotes all that
 * the org has promoted, and lets it promote nothing for sharing.pause. */
void commons_hear(void *context, const char *kind, const char *org, const char *project);

/* Takes up the pauses of alerts from before this start. Before the first commit. Blocks. */
KVS_MUST_USE kvs_status commons_recall(commons *c, db *d, const settings *s);

/* Leave to promote a project's prompts. Zero-initialise it. */
typedef struct {
    pin *generation;
    screen *rules; /* the generation dies before others come into force */
} commons_leave;

/* Makes the generation where there is none, and binds it to the project's policy. Open a prompt
 * only after this: an erasure has then either made it unreadable, or will kill the generation.
 * KVS_DENIED if the project does not share, or the org is halted. Blocks. */
KVS_MUST_USE kvs_status commons_join(commons *c, slice org, slice project, commons_leave *out);
void commons_leave_cleanup(commons_leave *leave);

/* Appends its families of metrics. */
void commons_write_metrics(commons *c, buf *out);
