#include "watch/auditor.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/metric.h"
#include "crypto/random.h"
#include "db/alert_rows.h"
#include "engine/gate.h"
#include "keys/projects.h"
#include "watch/plan.h"
#include "watch/watch.h"
#include "json/write.h"

/* A reload may change the period, and a change of policy takes a moment to reach the keys. */
enum { LOOK_MS = 1000, SETTLE_MS = 2000 };

static const proof_verdict verdicts[] = {PROOF_ISOLATED, PROOF_SAMPLED,      PROOF_NO_CACHE,
                                         PROOF_WAIVED,   PROOF_INCONCLUSIVE, PROOF_LEAKS,
                                         PROOF_PENDING};

/* The projects of one period. Nothing outside the auditor's thread sees them. */
typedef struct {
    deep_audit *audits;
    size_t count;
    uint64_t began_ms, began_wall_ms;
} draw;

struct auditor {
    auditor_parts parts;
    pthread_t thread;
    latch stop;
    policy_snapshot *policy;
    bool failing;

    pthread_mutex_t mutex;  /* for the rest */
    origami_outcome latest; /* of the plan that was last drawn from */
    uint64_t finished, tally[COUNT_OF(verdicts)];
    deep_audit recent[AUDITOR_REMEMBERED];
};

static const policy_snapshot *rules_now(auditor *a) {
    return policies_follow(a->parts.policies, &a->policy);
}

static const policy *rules_of(auditor *a, const deep_audit *audit) {
    return policy_find(rules_now(a), slice_text(audit->org), slice_text(audit->project)).project;
}

static void begin_audit(auditor *a, const plan *p, size_t index, deep_audit *out) {
    const plan_entry *e = &p->entries[index];
    (void)snprintf(out->org, sizeof out->org, "%s", e->org);
    (void)snprintf(out->project, sizeof out->project, "%s", e->project);
    out->probability = p->probabilities[index];
    uint64_t part_ms = p->settings.period_ms / AUDITOR_PERIOD_PARTS;
    uint64_t from_ms = clock_ms() + random_below(AUDITOR_PERIOD_PARTS) * part_ms;
    watch_focus(a->parts.watch, slice_text(e->org), slice_text(e->project), from_ms,
                from_ms + part_ms);
}

static kvs_status draw_projects(auditor *a, draw *out) {
    SCOPED(plan) p = {0};
    TRY(plan_make(a->parts.keyring, a->parts.db, rules_now(a), out->began_wall_ms, &p));
    bool *chosen = arena_alloc(&p.memory, p.count + 1);
    if (!chosen || !(out->audits = calloc(p.settings.budget + 1, sizeof *out->audits)))
        return FAIL_NO_MEMORY();
    TRY(origami_draw(p.probabilities, p.count, p.settings.budget, random_below, chosen));
    for (size_t i = 0; i < p.count; i++)
        if (chosen[i])
            begin_audit(a, &p, i, &out->audits[out->count++]);
    LOCKED(&a->mutex);
    a->latest = p.outcome;
    return KVS_OK;
}

static draw begin_period(auditor *a) {
    draw d = {.began_ms = clock_ms(), .began_wall_ms = clock_wall_ms()};
    bool failing = draw_projects(a, &d) != KVS_OK;
    if (failing && !a->failing)
        audit_alert(a->parts.log, "audits-stopped", "no audits can be drawn: %s", status_message());
    a->failing = failing;
    return d;
}

static bool keys_follow_policy(auditor *a, const deep_audit *audit) {
    uint64_t reuse = policy_value(rules_of(a, audit), RULE_REUSE)->number;
    return projects_widest_key(a->parts.keyring, slice_text(audit->org),
                               slice_text(audit->project)) >= MIN(reuse, SCOPE_USER);
}

static void check_keys(auditor *a, deep_audit *audit) {
    if (audit->verdict == PROOF_LEAKS || keys_follow_policy(a, audit) ||
        latch_wait_for(&a->stop, SETTLE_MS) || keys_follow_policy(a, audit))
        return;
    audit->verdict = PROOF_INCONCLUSIVE;
    (void)snprintf(audit->evidence, sizeof audit->evidence,
                   "a cache key that is shared more widely than the project's policy allows has "
                   "not been destroyed; see `kvseal status`");
}

static void record(auditor *a, const deep_audit *audit) {
    SCOPED(buf) details = {0};
    auditor_write_outcome(&details, audit);
    audit_record entry = {"deep-audit", slice_text(audit->org), slice_text(audit->project),
                          .details = buf_slice(&details)};
    if (buf_status(&details) != KVS_OK || audit_append(a->parts.log, &entry) != KVS_OK)
        audit_alert(a->parts.log, "audits-stopped", "an audit is not logged: %s", status_message());
    LOCKED(&a->mutex);
    a->recent[a->finished++ % AUDITOR_REMEMBERED] = *audit;
    for (size_t i = 0; i < COUNT_OF(verdicts); i++)
        a->tally[i] += verdicts[i] == audit->verdict;
}

static void finish_audit(auditor *a, const draw *d, deep_audit *audit) {
    kvs_status counted =
        alert_rows_count(a->parts.db, slice_text(audit->org), slice_text(audit->project),
                         d->began_wall_ms, &audit->alerts);
    if (counted != KVS_OK)
        audit->alerts = UINT64_MAX;
    a->parts.prove(a->parts.prover, rules_of(a, audit), &a->stop, audit);
    check_keys(a, audit);
    audit->wall_ms = clock_wall_ms();
    if (!latch_wait_for(&a->stop, 0))
        record(a, audit);
}

static bool wait_for_end(auditor *a, const draw *d) {
    for (;;) {
        uint64_t end_ms = d->began_ms + policy_settings(rules_now(a))->audit_plan.period_ms;
        uint64_t now_ms = clock_ms();
        if (now_ms >= end_ms)
            return !latch_wait_for(&a->stop, 0);
        if (latch_wait_for(&a->stop, MIN(end_ms - now_ms, LOOK_MS)))
            return false;
    }
}

/* The next period begins before the proofs, or else they would mark a time when nobody is watched
 * closely. */
static void *run(void *context) {
    auditor *a = context;
    draw current = begin_period(a);
    while (wait_for_end(a, &current)) {
        draw ended = current;
        current = begin_period(a);
        for (size_t i = 0; i < ended.count && !latch_wait_for(&a->stop, 0); i++)
            finish_audit(a, &ended, &ended.audits[i]);
        free(ended.audits);
    }
    free(current.audits);
    return NULL;
}

kvs_status auditor_start(const auditor_parts *parts, auditor **out) {
    auditor *a = calloc(1, sizeof *a);
    if (!a)
        return FAIL_NO_MEMORY();
    a->parts = *parts;
    a->stop = LATCH_INIT;
    pthread_mutex_init(&a->mutex, NULL);
    kvs_status status = thread_start(&a->thread, "auditor", run, a);
    if (status == KVS_OK)
        *out = a;
    else
        free(a);
    return status;
}

void auditor_free(auditor *a) {
    if (!a)
        return;
    latch_open(&a->stop);
    pthread_join(a->thread, NULL);
    policy_release(a->policy);
    free(a);
}

void auditor_each(auditor *a, const scope_path *within,
                  void (*visit)(void *context, const deep_audit *audit), void *context) {
    LOCKED(&a->mutex);
    for (uint64_t age = 1; age <= MIN(a->finished, AUDITOR_REMEMBERED); age++) {
        const deep_audit *audit = &a->recent[(a->finished - age) % AUDITOR_REMEMBERED];
        if (scope_covers(within, slice_text(audit->org), slice_text(audit->project)))
            visit(context, audit);
    }
}

const char *auditor_verdict_name(proof_verdict verdict) {
    return verdict == PROOF_PENDING ? "no-route" : gate_verdict_name(verdict);
}

void auditor_write_outcome(buf *out, const deep_audit *audit) {
    jwrite_double(out, "probability", audit->probability);
    jwrite_text(out, "verdict", auditor_verdict_name(audit->verdict));
    jwrite_u64(out, "proofs", audit->proofs);
    jwrite_u64(out, "routes", audit->routes);
    if (audit->alerts != UINT64_MAX)
        jwrite_u64(out, "alerts", audit->alerts);
    jwrite_text(out, "evidence", audit->evidence);
}

static void write_ratio(buf *out, const char *name, const char *help, double value) {
    metric_family(out, name, "gauge", help);
    buf_printf(out, "kvseal_%s %.6f\n", name, value);
}

void auditor_write_metrics(auditor *a, buf *out) {
    LOCKED(&a->mutex);
    metric_family(out, "audits_total", "counter", "Deep audits that have ended.");
    for (size_t i = 0; i < COUNT_OF(verdicts); i++)
        metric_sample(out, "audits_total",
                      &(metric_labels){{{"verdict", auditor_verdict_name(verdicts[i])}}},
                      a->tally[i]);
    write_ratio(out, "audit_plan_gain", "How much less an attack pays than under uniform audits.",
                a->latest.gain);
    write_ratio(out, "audit_plan_gini", "How unequal the projects' payoffs are.", a->latest.gini);
}
