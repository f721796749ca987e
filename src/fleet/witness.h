/* Nodes vouch for each other's logs. While a node runs, its folder shows whether the database has
 * lost the end of its log. Once it has left, the others write its last checkpoint into their own
 * logs, which then show that. Every call blocks. */
#pragma once

#include "audit/audit.h"
#include "db/db.h"

#define WITNESS_KIND "log-witness"
#define RETIRE_KIND "log-retire"

/* Logs the checkpoint of each departed node's log that is not yet noted in `witnessed`. */
KVS_MUST_USE kvs_status witness_departed(db *d, audit_log *log, uint64_t lease_ms, buf *witnessed);

/* If `line` is a witness's record, adds the checkpoint in it to the array `seen`. */
KVS_MUST_USE kvs_status witness_note(void *seen, slice line);

/* Checks the shipped logs of that name, or all if it is empty, and holds them against `seen`, to
 * which it adds what they witness. Appends a JSON object for each to the open array in `out`. */
KVS_MUST_USE kvs_status witness_verify(db *d, slice name, buf *seen, buf *out);

typedef struct {
    uint64_t before_ms, lease_ms;
    bool dry_run;
    /* Logs a record of RETIRE_KIND with these JSON members, and syncs it. */
    kvs_status (*record)(void *context, const buf *details);
    void *context;
    uint64_t logs, records; /* results */
} retire_order;

/* Prunes the whole logs of departed nodes that shipped nothing since `before_ms`. Their checkpoints
 * and keys stay. KVS_TAMPERED if one does not verify, as it is then evidence. */
KVS_MUST_USE kvs_status witness_retire(db *d, audit_log *log, retire_order *order);
