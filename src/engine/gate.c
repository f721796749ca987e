#include "engine/gate.h"

#include <stdio.h>

enum { RETRY_FIRST_MS = 2000, RETRY_DOUBLINGS = 5, DOUBT_MS = 2000 };

const char *gate_verdict_name(proof_verdict verdict) {
    static const char *const names[] = {
        [PROOF_PENDING] = "pending",   [PROOF_ISOLATED] = "isolated",
        [PROOF_NO_CACHE] = "no-cache", [PROOF_WAIVED] = "waived",
        [PROOF_LEAKS] = "leaks",       [PROOF_INCONCLUSIVE] = "inconclusive",
        [PROOF_SAMPLED] = "sampled",
    };
    return names[verdict];
}

static bool opens(proof_verdict verdict) {
    return verdict == PROOF_ISOLATED || verdict == PROOF_SAMPLED || verdict == PROOF_NO_CACHE ||
           verdict == PROOF_WAIVED;
}

bool gate_is_open(const gate *g) {
    return opens(g->verdict);
}

void gate_record(gate *g, proof_verdict verdict, const char *evidence, uint64_t now_ms,
                 uint64_t wall_ms) {
    g->latest = verdict;
    g->failures = opens(verdict) ? 0 : g->failures + 1;
    g->recorded_ms = now_ms;
    if (verdict == PROOF_INCONCLUSIVE && (opens(g->verdict) || g->verdict == PROOF_LEAKS))
        return;
    g->verdict = verdict;
    g->proven_wall_ms = wall_ms;
    (void)snprintf(g->evidence, sizeof g->evidence, "%s", evidence);
}

bool gate_is_due(const gate *g, uint64_t interval_ms, uint64_t now_ms) {
    if (g->verdict == PROOF_PENDING || g->verdict == PROOF_WAIVED)
        return g->verdict == PROOF_PENDING;
    uint64_t age = now_ms > g->recorded_ms ? now_ms - g->recorded_ms : 0;
    if ((interval_ms && age >= interval_ms) || (g->doubted && age >= DOUBT_MS))
        return true;
    if (!g->failures)
        return false;
    unsigned doublings = g->failures > RETRY_DOUBLINGS ? RETRY_DOUBLINGS : g->failures - 1;
    return age >= (uint64_t)RETRY_FIRST_MS << doublings;
}

kvs_status gate_explain(const gate *g, const char *model, engine_route route) {
    const char *path = engine_route_path(route);
    switch (g->verdict) {
    case PROOF_PENDING:
        return FAIL(KVS_UNAVAILABLE,
                    "%s is still being proven isolated on model %s; try again soon", path, model);
    case PROOF_LEAKS:
        return FAIL(KVS_UNAVAILABLE,
                    "%s is closed on model %s because its cache leaks between tenants (%s); the "
                    "operator must fix the engine or whatever stands before it",
                    path, model, g->evidence);
    case PROOF_INCONCLUSIVE:
        return FAIL(KVS_UNAVAILABLE,
                    "%s is closed on model %s because its isolation could not be proven (%s); the "
                    "proof will be tried again",
                    path, model, g->evidence);
    default:
        return KVS_OK;
    }
}
