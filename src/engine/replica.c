#include "engine/replica.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/thread.h"
#include "engine/internal.h"
#include "json/write.h"

static const char *model_name(const replica *r) {
    return engine_model(r->engine)->name;
}

/* Adapters answer engine_offers without a lock of their own. */
static bool has_route(const replica *r, engine_route route) {
    return r->has_traits ? r->traits.routes & ROUTE_BIT(route) : engine_offers(r->engine, route);
}

bool replica_must_prove(const replica *r, engine_route route) {
    return engine_route_needs_proof(route) && has_route(r, route);
}

static void publish(replica *r) {
    unsigned open = 0;
    for (engine_route route = 0; r->up && route < ROUTE_COUNT; route++)
        if (engine_route_needs_proof(route) ? gate_is_open(&r->gates[route]) : has_route(r, route))
            open |= ROUTE_BIT(route);
    r->open_routes = open;
}

replica *replica_add(engine *e, const char *label) {
    LOCKED(&e->adding);
    size_t index = e->replica_count;
    replica *r = index < ENGINE_MAX_REPLICAS ? calloc(1, sizeof *r) : NULL;
    if (!r)
        return NULL;
    *r = (replica){.engine = e, .index = index, .cause = "it is starting"};
    pthread_mutex_init(&r->mutex, NULL);
    (void)snprintf(r->label, sizeof r->label, "%s", label);
    e->replicas[index] = r;
    e->replica_count = index + 1;
    return r;
}

void replica_free(replica *r) {
    free(r);
}

size_t replica_index(const replica *r) {
    return r->index;
}

void replica_retire(replica *r) {
    LOCKED(&r->mutex);
    (void)snprintf(r->cause, sizeof r->cause, "its name no longer resolves to it");
    r->retired = true;
    r->up = false;
    publish(r);
}

void replica_assign(replica *r, const char *label, const char *org) {
    LOCKED(&r->mutex);
    (void)snprintf(r->label, sizeof r->label, "%s", label);
    (void)snprintf(r->cause, sizeof r->cause, "it has not answered yet");
    memset(r->gates, 0, sizeof r->gates);
    r->traits = (replica_traits){0};
    r->has_traits = true;
    r->org = org;
    r->retired = false;
}

void replica_set_traits(replica *r, const replica_traits *traits) {
    LOCKED(&r->mutex);
    r->traits = *traits;
}

bool replica_get_traits(replica *r, replica_traits *out) {
    LOCKED(&r->mutex);
    *out = r->traits;
    return r->has_traits;
}

void replica_set_weights(replica *r, const digest *weights) {
    LOCKED(&r->mutex);
    r->weights = *weights;
}

bool replica_get_weights(replica *r, digest *out) {
    LOCKED(&r->mutex);
    *out = r->weights;
    return r->up;
}

kvs_status replica_read_counters(replica *r, cache_counters *out) {
    const engine *e = r->engine;
    if (!e->adapter->read_counters)
        return FAIL(KVS_NOT_FOUND, "the engine has no counters");
    return e->adapter->read_counters(e->state, r, out);
}

void replica_set_up(replica *r, bool fresh) {
    LOCKED(&r->mutex);
    if (fresh || !r->epoch) {
        r->epoch++;
        memset(r->gates, 0, sizeof r->gates);
    }
    r->up = true;
    publish(r);
}

void replica_set_down(replica *r, const char *cause) {
    LOCKED(&r->mutex);
    (void)snprintf(r->cause, sizeof r->cause, "%s", cause);
    r->up = false;
    publish(r);
}

void replica_doubt(replica *r) {
    LOCKED(&r->mutex);
    for (engine_route route = 0; route < ROUTE_COUNT; route++)
        r->gates[route].doubted = true;
}

kvs_status replica_explain(const replica *r, engine_route route) {
    if (!r->up)
        return FAIL(KVS_UNAVAILABLE, "the engine of model %s is not serving: %s", model_name(r),
                    r->cause);
    if (!has_route(r, route))
        return FAIL(KVS_UNAVAILABLE, "no replica of model %s that serves %s is up", model_name(r),
                    engine_route_path(route));
    return engine_route_needs_proof(route) ? gate_explain(&r->gates[route], model_name(r), route)
                                           : KVS_OK;
}

bool replica_serves(replica *r, slice org) {
    const model_settings *model = engine_model(r->engine);
    LOCKED(&r->mutex);
    if (r->org)
        return slice_is(org, r->org);
    for (size_t i = 0; i < model->reserved_count; i++)
        if (slice_is(org, model->reserved[i].org))
            return false;
    return true;
}

bool replica_is_open(const replica *r, engine_route route) {
    return r->open_routes & ROUTE_BIT(route);
}

kvs_status replica_admits(replica *r, engine_route route) {
    if (replica_is_open(r, route))
        return KVS_OK;
    LOCKED(&r->mutex);
    return replica_explain(r, route);
}

kvs_status replica_ready(replica *r) {
    LOCKED(&r->mutex);
    kvs_status best = replica_explain(r, ROUTE_CHAT);
    for (engine_route route = 0; route < ROUTE_COUNT; route++) {
        if (!replica_must_prove(r, route))
            continue;
        if (r->gates[route].verdict == PROOF_PENDING)
            return replica_explain(r, route);
        if (best != KVS_OK)
            best = replica_explain(r, route);
    }
    return best;
}

bool replica_is_proving(replica *r) {
    LOCKED(&r->mutex);
    for (engine_route route = 0; route < ROUTE_COUNT; route++)
        if (replica_must_prove(r, route) && r->gates[route].verdict == PROOF_PENDING)
            return true;
    return false;
}

uint64_t replica_epoch(replica *r) {
    LOCKED(&r->mutex);
    return r->up ? r->epoch : 0;
}

uint64_t replica_begin_proof(replica *r, engine_route route) {
    LOCKED(&r->mutex);
    r->gates[route].doubted = false;
    return r->up ? r->epoch : 0;
}

static void log_proof(const replica *r, engine_route route, proof_verdict verdict,
                      const char *evidence) {
    SCOPED(buf) details = {0};
    jwrite_text(&details, "model", model_name(r));
    jwrite_text(&details, "replica", r->label);
    jwrite_text(&details, "route", engine_route_path(route));
    jwrite_text(&details, "verdict", gate_verdict_name(verdict));
    jwrite_text(&details, "evidence", evidence);
    audit_record record = {.kind = "proof", .details = buf_slice(&details)};
    if (buf_status(&details) != KVS_OK || audit_append(r->engine->options.log, &record) != KVS_OK)
        diag(DIAG_WARNING, "a proof was not logged: %s", status_message());
}

/* Only a change is announced, so that a fault which lasts raises one alert. */
static void announce(const replica *r, engine_route route, proof_verdict verdict,
                     const char *evidence) {
    const gate *g = &r->gates[route];
    const char *path = engine_route_path(route);
    audit_log *log = r->engine->options.log;
    if (verdict == PROOF_LEAKS && g->verdict != PROOF_LEAKS)
        audit_alert(log, "route-leaks", "model %s, %s: %s leaks between tenants and is closed: %s",
                    model_name(r), r->label, path, evidence);
    else if (verdict == PROOF_INCONCLUSIVE && g->latest != PROOF_INCONCLUSIVE)
        audit_alert(log, "proof-inconclusive", "model %s, %s: %s could not be proven, and %s: %s",
                    model_name(r), r->label, path,
                    gate_is_open(g) ? "its earlier proof stands" : "stays closed", evidence);
    else if (verdict != g->latest)
        diag(DIAG_INFO, "model %s, %s: %s: %s (%s)", model_name(r), r->label, path,
             gate_verdict_name(verdict), evidence);
}

void replica_record_proof(replica *r, engine_route route, uint64_t epoch, proof_verdict verdict,
                          const char *evidence) {
    LOCKED(&r->mutex);
    if (!r->up || r->epoch != epoch)
        return;
    log_proof(r, route, verdict, evidence);
    announce(r, route, verdict, evidence);
    gate_record(&r->gates[route], verdict, evidence, clock_ms(), clock_wall_ms());
    publish(r);
}

bool replica_proof_due(replica *r, engine_route route, uint64_t now_ms) {
    LOCKED(&r->mutex);
    return r->up && replica_must_prove(r, route) &&
           gate_is_due(&r->gates[route], engine_model(r->engine)->proof_interval_ms, now_ms);
}
