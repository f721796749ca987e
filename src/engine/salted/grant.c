#include "engine/salted/grant.h"

#include <sys/param.h>

#include "base/clock.h"
#include "engine/salted/affinity.h"
#include "engine/salted/watcher.h"

enum {
    PACE_MIN_TOKENS = 256, /* a shorter prefill shows the cost of a step, not of a token */
    PACE_RISE = 16,
    BYTES_PER_TOKEN = 3, /* of a request; most have more, which only makes a fetch more patient */
    NS_PER_MS = 1000000,
};

/* The org whose reserved replicas the ticket must use, or NULL for the shared ones. */
static const char *reservation_of(const crew *c, const ticket *t) {
    const model_settings *model = c->options->model;
    for (size_t i = 0; i < model->reserved_count; i++)
        if (slice_is(t->org, model->reserved[i].org))
            return model->reserved[i].org;
    return NULL;
}

static bool is_for(const origin *o, const char *org) {
    return o->org && org ? strcmp(o->org, org) == 0 : o->org == org;
}

static bool serves(const member *m, const char *org, engine_route route) {
    return replica_is_open(m->replica, route) && is_for(m->origin, org);
}

static bool can_take(const member *m, const char *org, engine_route route) {
    return serves(m, org, route) && m->crew->held != m;
}

static member *choose(crew *c, const ticket *t, const char *org) {
    candidate candidates[ENGINE_MAX_REPLICAS];
    member *members[ENGINE_MAX_REPLICAS];
    size_t found = 0;
    for (size_t i = 0, count = c->count; i < count; i++) {
        member *m = &c->members[i];
        if (!can_take(m, org, t->route))
            continue;
        members[found] = m;
        candidates[found++] = (candidate){m->seed, m->load, t->avoid >> i & 1 ? 2 : m->suspect};
    }
    uint64_t scope;
    memcpy(&scope, pin_generation(t->pin), sizeof scope);
    return found ? members[affinity_choose(scope, candidates, found)] : NULL;
}

/* A replica that is up has the more telling cause. */
static kvs_status explain(crew *c, const ticket *t, const char *org) {
    const char *name = c->options->model->name;
    replica *telling = NULL;
    for (member *m = c->members; m < c->members + c->count; m++)
        if (is_for(m->origin, org) && !m->stop && (!telling || replica_epoch(m->replica)))
            telling = m->replica;
    if (telling)
        TRY(replica_admits(telling, t->route));
    LOCKED(&c->mutex);
    for (const origin *o = c->origins; o < c->origins + c->origin_count; o++)
        if (is_for(o, org))
            return FAIL(KVS_UNAVAILABLE, "the engine of model %s is not serving: %s", name,
                        o->problem[0] ? o->problem : "it has not answered yet");
    return FAIL(KVS_DENIED, "every replica of model %s is reserved for another org", name);
}

/* It looks again once the load is raised: see `member`. */
kvs_status grant_member(crew *c, const ticket *t, member **out) {
    const char *org = reservation_of(c, t);
    while ((*out = choose(c, t, org))) {
        (*out)->load++;
        if (can_take(*out, org, t->route))
            return KVS_OK;
        (*out)->load--;
    }
    return explain(c, t, org) == KVS_DENIED ? KVS_DENIED : KVS_UNAVAILABLE;
}

kvs_status grant_replica(crew *c, replica *r, member **out) {
    *out = &c->members[replica_index(r)];
    (*out)->load++;
    if (replica_epoch(r))
        return KVS_OK;
    (*out)->load--;
    return FAIL(KVS_UNAVAILABLE, "the replica is down");
}

_Static_assert(TICKET_MEMBERS_MAX > 2 * sizeof((replica_traits){0}).model + PIN_SALT_LENGTH + 32,
               "a name with every byte escaped must leave room for the salt");

static void settle(void *context, const store_tally *tally) {
    ticket *t = context;
    t->tally = *tally;
    t->settled(t);
}

/* Lets the engine's plug-ins use the salt. */
static kvs_status lend(crew *c, ticket *t, const char *salt) {
    loan_terms terms = {.salt = salt,
                        .model = c->identity,
                        .pin = t->pin,
                        .public_pins = t->public_pins,
                        .public_count = t->public_count,
                        .settled = settle,
                        .context = t};
    terms.recompute_ms = (t->body.len / BYTES_PER_TOKEN * c->token_ns + NS_PER_MS - 1) / NS_PER_MS;
    t->granted_us = clock_us();
    loan *l = NULL;
    TRY(registry_lend(offload_registry(c->offload), &terms, &l));
    t->adapter_state = l;
    return KVS_OK;
}

static kvs_status grant(crew *c, ticket *t) {
    const model_settings *model = c->options->model;
    char salt[PIN_SALT_LENGTH + 1];
    TRY(pin_salt(t->pin, slice_text(model->name), slice_text(model->adapter),
                 slice_text(model->revision), salt));
    member *m = NULL;
    TRY(t->prove ? grant_replica(c, t->prove, &m) : grant_member(c, t, &m));
    if (t->prove && c->held == m) {
        m->load--;
        return FAIL(KVS_UNAVAILABLE, "the replica is being purged");
    }
    if (c->offload && lend(c, t, salt) != KVS_OK) {
        m->load--;
        return KVS_NO_MEMORY;
    }
    t->replica = m->replica;
    t->endpoint = &m->site.endpoint;
    buf members = BUF_ON(t->members);
    buf_text(&members, m->model);
    buf_text(&members, ",\"cache_salt\":\"");
    buf_text(&members, salt);
    buf_add(&members, SLICE("\"\0"));
    return KVS_OK;
}

/* Whether the ticket now waits for the member that is held. */
static bool park(crew *c, ticket *t) {
    LOCKED(&c->mutex);
    const member *m = c->held;
    if (!m || !(t->prove ? t->prove == m->replica : serves(m, reservation_of(c, t), t->route)))
        return false;
    list_push(&c->waiting, &t->waiting);
    return true;
}

void grant_acquire(void *state, ticket *t) {
    crew *c = state;
    kvs_status status;
    bool again;
    do {
        uint64_t resumes = c->resumes;
        status = grant(c, t);
        if (status == KVS_UNAVAILABLE && park(c, t))
            return;
        again = status == KVS_UNAVAILABLE && resumes != c->resumes;
    } while (again);
    outcome_save(&t->result, status);
    t->answered(t);
}

static bool unpark(crew *c, ticket *t) {
    LOCKED(&c->mutex);
    bool waits = t->waiting.next != NULL;
    list_remove(&t->waiting);
    return waits;
}

void grant_cancel(void *state, ticket *t) {
    if (!unpark(state, t))
        return;
    outcome_save(&t->result, FAIL(KVS_CANCELLED, "the request was cancelled"));
    t->answered(t);
}

void crew_hold(crew *c, member *m) {
    LOCKED(&c->mutex);
    c->held = m;
}

static list *end_hold(crew *c) {
    LOCKED(&c->mutex);
    c->held = NULL;
    c->resumes++;
    return list_pop(&c->waiting);
}

void crew_resume(crew *c) {
    for (list *link; (link = end_hold(c));)
        grant_acquire(c, CONTAINER_OF(link, ticket, waiting));
}

/* The time includes the queue and the reply, so the best is the nearest to the prompt's alone. It
 * creeps up again, so that one wrong count does not last. Other routes' counts are less sure. */
static void note_pace(crew *c, const ticket *t) {
    if (t->end != CALL_COMPLETE || t->computed_tokens < PACE_MIN_TOKENS ||
        (t->route != ROUTE_CHAT && t->route != ROUTE_COMPLETIONS))
        return;
    uint64_t seen = (clock_us() - t->granted_us) * 1000 / t->computed_tokens, best = c->token_ns;
    c->token_ns = best ? MIN(seen, best + best / PACE_RISE + 1) : seen;
}

void grant_release(void *state, ticket *t) {
    crew *c = state;
    member *m = &c->members[replica_index(t->replica)];
    if (t->end == CALL_BROKEN || t->end == CALL_NOT_SENT)
        watcher_alarm(m);
    if (c->offload)
        note_pace(c, t);
    m->load--;
    /* A retry on another replica waits for `settled`, so only a whole reply earns the grace. */
    if (c->offload)
        registry_return(offload_registry(c->offload), t->adapter_state, t->end == CALL_COMPLETE,
                        clock_ms());
    else
        t->settled(t);
}
