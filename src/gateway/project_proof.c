#include "gateway/project_proof.h"

#include <stdio.h>
#include <sys/param.h>

#include "crypto/random.h"
#include "gateway/proof.h"

typedef struct {
    served_model *model;
    replica *replica;
    engine_route route;
} door;

typedef struct {
    door doors[PROJECT_PROOF_MOST];
    uint64_t seen;
} sample;

static void offer(sample *s, door d) {
    uint64_t place = s->seen < PROJECT_PROOF_MOST ? s->seen : random_below(s->seen + 1);
    if (place < PROJECT_PROOF_MOST)
        s->doors[place] = d;
    s->seen++;
}

static void offer_model(sample *s, served_model *m, slice org) {
    replica *r;
    for (size_t i = 0; (r = engine_replica(m->engine, i)); i++)
        for (engine_route route = 0; engine_route_needs_proof(route); route++)
            if (replica_is_open(r, route) && replica_serves(r, org))
                offer(s, (door){m, r, route});
}

/* Each counts as a running request, so that a reload keeps its engine until it is proven. */
static void choose(gateway *g, const policy *rules, slice org, sample *s) {
    LOCKED(&g->mutex);
    for (size_t i = 0; i < g->lineup->model_count; i++) {
        served_model *m = g->lineup->models[i];
        if (rule_lists(policy_value(rules, RULE_MODELS), engine_model(m->engine)->name))
            offer_model(s, m, org);
    }
    for (size_t i = 0; i < MIN(s->seen, PROJECT_PROOF_MOST); i++)
        s->doors[i].model->running++;
}

static proof_verdict prove(gateway *g, const door *d, latch *stop, buf *evidence) {
    engine *e = d->model->engine;
    if (engine_model(e)->proof == PROOFS_OFF) {
        buf_text(evidence, "the settings say `proof: off`");
        return PROOF_WAIVED;
    }
    probe_target target = {g->lanes, e, d->replica, d->route, replica_epoch(d->replica), stop};
    proof_verdict verdict = proof_run(&target, evidence);
    if (verdict == PROOF_LEAKS)
        replica_record_proof(d->replica, d->route, target.epoch, verdict, buf_cstr(evidence));
    return verdict;
}

static unsigned concern(proof_verdict verdict) {
    static const unsigned ranks[] = {
        [PROOF_PENDING] = 0, [PROOF_NO_CACHE] = 1,     [PROOF_ISOLATED] = 2, [PROOF_SAMPLED] = 3,
        [PROOF_WAIVED] = 4,  [PROOF_INCONCLUSIVE] = 5, [PROOF_LEAKS] = 6};
    return ranks[verdict];
}

/* An org's admins read the evidence, and a failure's message may hold an engine's address. */
static void note(deep_audit *audit, const door *d, proof_verdict verdict, const char *evidence) {
    audit->proofs += verdict != PROOF_WAIVED;
    if (concern(verdict) <= concern(audit->verdict))
        return;
    audit->verdict = verdict;
    (void)snprintf(audit->evidence, sizeof audit->evidence, "model %s, %s: %s",
                   engine_model(d->model->engine)->name, engine_route_path(d->route),
                   verdict == PROOF_INCONCLUSIVE ? "the probes failed, or showed no clear hit"
                                                 : evidence);
}

void project_proof_run(void *the_gateway, const policy *rules, latch *stop, deep_audit *audit) {
    sample s = {0};
    choose(the_gateway, rules, slice_text(audit->org), &s);
    audit->routes = s.seen;
    audit->verdict = PROOF_PENDING;
    (void)snprintf(audit->evidence, sizeof audit->evidence, "no route is open to the project");
    for (const door *d = s.doors; d < s.doors + MIN(s.seen, PROJECT_PROOF_MOST); d++) {
        SCOPED(buf) evidence = {0};
        if (!latch_wait_for(stop, 0)) {
            proof_verdict verdict = prove(the_gateway, d, stop, &evidence);
            note(audit, d, verdict, buf_cstr(&evidence));
        }
        d->model->running--;
    }
}
