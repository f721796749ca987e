/* Erasure certificates: one compact JWS that carries its own proof of being in the log. */
#pragma once

#include <jansson.h>

#include "audit/audit.h"

typedef enum {
    PLACE_KEY_DESTROYED,    /* ciphertext may remain, but its key does not */
    PLACE_OVERWRITTEN,      /* the bytes were replaced */
    PLACE_ENGINE_RESTARTED, /* the process that held the bytes has ended */
    PLACE_UNREACHABLE,      /* no request can hit the bytes, which stay until evicted */
    PLACE_NOT_COVERED,
} place_status;

/* Somewhere that the erased scope's state may have been. */
typedef struct {
    const char *name; /* such as "tier disk" or "engine smol" */
    place_status status;
    const char *detail; /* what was observed, or NULL */
    buf nodes;          /* in a fleet, for whom it holds, as JSON strings */
    size_t node_count;  /* 0: it names none */
} certificate_place;

/* Appends the member "places". Those that would take `out` past what a record of the log holds are
 * stated as one, which is not covered. */
void certificate_write_places(const certificate_place *items, size_t count, buf *out);

/* Appends how people read an item of that member: "engine smol heap (on a, b)". */
void certificate_name_place(const json_t *item, buf *out);

/* Reads an item of that member, without its nodes. `out` points into it. A status that this kvseal
 * does not know is not covered. */
KVS_MUST_USE kvs_status certificate_read_place(const json_t *item, certificate_place *out);

/* What was observed. All of it goes into the log, so it holds no name of a user or session. */
typedef struct {
    opaque_id id;
    uint64_t started_ms;
    scope_level level;
    slice org, project;      /* project is empty for an org and for a person */
    opaque_id user, session; /* pseudonyms; unset where they do not apply */
    slice ref;               /* the requester's reference; may be empty */
    slice details;           /* further JSON members; may be empty */
    uint64_t generations_destroyed, keys_revoked;
    const char *root_location;  /* where the key tree's root lives, such as "file" */
    const char *root_assurance; /* a sentence on what destroying an old root there is worth */
    const certificate_place *places;
    size_t place_count;
    const buf *nodes; /* in a fleet, a JSON object for each node; else NULL */
} certificate_facts;

/* scope_level_name, or "person" for a user without a project. */
const char *certificate_level_name(scope_level level, slice project);

/* Logs the "erasure" record, blocks until it is synced, and appends the certificate to `out`,
 * without a newline. It adds the list of what kvseal never controls. Any thread may call. */
KVS_MUST_USE kvs_status certificate_issue(audit_log *log, const certificate_facts *facts, buf *out);

typedef struct jwk_set jwk_set;

/* Checks the signature, the checkpoint, the inclusion proof and that the logged record says what
 * the claims say. Only then does it append the claims, a JSON object, to `claims`. */
KVS_MUST_USE kvs_status certificate_verify(slice certificate, const jwk_set *trust, buf *claims);
