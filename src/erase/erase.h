/* Erasing a scope from end to end: keys, credentials, engines, log and certificate. */
#pragma once

#include "engine/engine.h"
#include "erase/order.h"
#include "fleet/fleet.h"

typedef struct erase_crew erase_crew;

typedef struct {
    const settings *settings; /* names the tiers and models that the certificate speaks of */
    db *db;
    audit_log *log;
    keyring *keyring;
    credentials *credentials;
    engine *const *engines; /* none where no server runs */
    size_t engine_count;
    /* Called once the pins are dead, to wipe fingerprints of prompts. May be NULL. */
    void (*forget)(const void *forgetter, slice org, slice project, const opaque_id *pseudonym);
    const void *forgetter;
    struct policies *policies; /* tell whether the org shares selectively; may be NULL */
    fleet *fleet;              /* this and `crew` are NULL on a single node */
    erase_crew *crew;
} erase_context;

/* Zero-initialise it. */
typedef struct {
    order_targets targets; /* what went, or would go */
    uint64_t generations_destroyed, keys_revoked;
    opaque_id id;    /* by which the certificate can be fetched again */
    buf certificate; /* this and `id` stay empty in a dry run */
    buf unpurged;    /* JSON objects; see places_observe */
} erase_result;

void erase_result_cleanup(erase_result *r);

/* Starts the message of each failure of erase_run that left everything as it was. */
#define ERASE_REFUSED "nothing was erased"

/* Carries out the order, wholly or not at all. Blocks; any thread may call. KVS_CONFLICT means a
 * legal hold. The message of KVS_NOT_FOUND may offer similar names: never log it. */
KVS_MUST_USE kvs_status erase_run(const erase_context *context, const erase_order *order,
                                  erase_result *out);

/* Finishes and logs the erasures that a crash or a failed write cut short. Call it once the key
 * tree is open. An erase_run that it overlaps may be logged twice. Does nothing in a fleet. */
KVS_MUST_USE kvs_status erase_recover(const erase_context *context);

/* The same for a fleet, at any time: finishes those whose node has gone or given up. */
KVS_MUST_USE kvs_status erase_adopt(const erase_context *context);

/* For keyring_options.on_event, with the audit_log as its context. */
void erase_log_event(void *log, const keyring_event *event);
