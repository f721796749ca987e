/* Gathers a report's facts from a node's live state. A report on one org names no other org, none
 * of the models or replicas that only others use, and no address or path. Blocks. */
#pragma once

#include "audit/audit.h"
#include "identity/policy.h"
#include "preamble/catalog.h"
#include "report/dossier.h"

/* How far back usage is read. */
enum { INQUIRY_DAYS = 30 };

typedef struct {
    slice org; /* empty for the whole node */
    uint64_t now_ms;
    const policy_snapshot *policy; /* and through it, the settings */
    db *db;
    audit_log *log;
    keyring *keyring;
    catalog *preambles;
    const json_t *models, *tiers, *keys; /* as `status` describes them */
    struct auditor *auditor;
} inquiry;

/* Starts the dossier and fills it. */
KVS_MUST_USE kvs_status inquiry_run(const inquiry *q, dossier *d);
