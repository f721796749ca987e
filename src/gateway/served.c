/* An engine as the gateway holds it. Declared in gateway.h and lane.h. */
#include <stdlib.h>

#include "engine/replica.h"
#include "gateway/primer.h"
#include "gateway/promoter.h"
#include "gateway/prover.h"

DEFINE_OWNED(served_model, served_free)

kvs_status served_start(gateway *g, engine *e, served_model **out) {
    OWNED(served_model) m = calloc(1, sizeof *m);
    if (!m)
        return FAIL_NO_MEMORY();
    m->engine = e;
    lane *l = &g->lanes[g->next_lane++ % g->lane_count];
    TRY(prover_start(l, e, &m->prover));
    TRY(primer_start(l, e, &m->primer));
    TRY(promoter_start(l, e, &m->promoter));
    *out = TAKE(m);
    return KVS_OK;
}

kvs_status served_ready(const served_model *m) {
    kvs_status status =
        FAIL(KVS_UNAVAILABLE, "model %s has no replica yet", engine_model(m->engine)->name);
    replica *r;
    for (size_t i = 0; status != KVS_OK && (r = engine_replica(m->engine, i)); i++)
        status = replica_ready(r);
    return status;
}

bool served_idle(const served_model *m) {
    return m->running == 0;
}

void served_free(served_model *m) {
    if (!m)
        return;
    promoter_free(m->promoter);
    primer_free(m->primer);
    prover_free(m->prover);
    free(m);
}

kvs_status served_find(const lineup *u, const policy *rules, slice name, served_model **out) {
    for (size_t i = 0; i < u->model_count; i++) {
        *out = u->models[i];
        const char *own = engine_model((*out)->engine)->name;
        if (slice_is(name, own) && rule_lists(policy_value(rules, RULE_MODELS), own))
            return KVS_OK;
    }
    return FAIL(KVS_NOT_FOUND,
                "there is no such model for this project; GET /v1/models lists the names");
}
