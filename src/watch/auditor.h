/* Carries out the audit plan. Each period it draws projects in secret and has their traffic watched
 * more closely for a part of it; when the period ends it proves their isolation and logs the
 * outcome. Any thread may call. */
#pragma once

#include "base/thread.h"
#include "engine/replica.h"
#include "identity/policies.h"

typedef struct auditor auditor;

enum { AUDITOR_REMEMBERED = 200 };

/* A project is watched closely in one of them, so even one that is always drawn is not always. */
enum { AUDITOR_PERIOD_PARTS = 4 };

typedef struct {
    uint64_t wall_ms; /* when it ended */
    char org[SCOPE_NAME_MAX + 1], project[SCOPE_NAME_MAX + 1];
    double probability;      /* with which it was drawn */
    proof_verdict verdict;   /* the worst; PROOF_PENDING if the project has no open route */
    uint64_t proofs, routes; /* how many of its open routes were proven */
    uint64_t alerts;         /* raised in its period; UINT64_MAX if they could not be read */
    char evidence[STATUS_MESSAGE_MAX];
} deep_audit;

/* Everything here must outlive the auditor. */
typedef struct {
    keyring *keyring;
    db *db;
    audit_log *log;
    policies *policies;
    struct watch *watch;
    /* Fills in verdict, proofs, routes and evidence. Blocks, until `stop` opens at most. */
    void (*prove)(void *prover, const policy *rules, latch *stop, deep_audit *audit);
    void *prover;
} auditor_parts;

KVS_MUST_USE kvs_status auditor_start(const auditor_parts *parts, auditor **out);
void auditor_free(auditor *a);

/* Visits the latest finished audits inside `within`, newest first, under a lock. */
void auditor_each(auditor *a, const scope_path *within,
                  void (*visit)(void *context, const deep_audit *audit), void *context);

const char *auditor_verdict_name(proof_verdict verdict);
/* Appends its JSON members, but for the time and the names. */
void auditor_write_outcome(buf *out, const deep_audit *audit);
void auditor_write_metrics(auditor *a, buf *out);
