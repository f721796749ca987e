#include "engine/salted/watcher.h"

#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/diag.h"
#include "engine/engine.h"
#include "engine/salted/survey.h"
#include "json/write.h"

enum {
    CHECK_MS = 1000,    /* well under the 5 s after which the engines close an idle connection */
    SETTINGS_MS = 5000, /* that page costs the engine more, so it is read less often */
    SPACING_US = 20000,
    PATIENCE = 3, /* checks in a row before a slow replica is down, or reconnecting is usual */
    MARKS_KEPT = 32,
};

typedef struct {
    member *member;
    survey survey;
    buf label;
    facts known; /* as of the last time that it came up */
    bool up, ever_up, alerted;
    bool hinted;   /* something suggests a restart, and its settings were not read since */
    bool balanced; /* several processes answer at this address */
    uint64_t failures, reconnects; /* checks in a row */
    uint64_t settings_ms;
    uint64_t marks[MARKS_KEPT];
    size_t mark_count;
    char cause[STATUS_MESSAGE_MAX];
} watcher;

static const char *model_name(const watcher *w) {
    return w->survey.model->name;
}

static kvs_status intern(crew *c, slice text, const char **out) {
    LOCKED(&c->mutex);
    for (char **name = c->names; name < c->names + CREW_MAX_NAMES; name++) {
        if (!*name && !(*name = slice_dup(text)))
            return FAIL_NO_MEMORY();
        *out = *name;
        if (slice_is(text, *name))
            return KVS_OK;
    }
    return FAIL(KVS_TOO_LARGE, "the model has had over %d names; restart kvseal", CREW_MAX_NAMES);
}

static kvs_status publish_name(member *m, const char *name) {
    SCOPED(buf) json = {0};
    jwrite_text(&json, "model", name);
    TRY(buf_status(&json));
    const char *kept = NULL;
    TRY(intern(m->crew, buf_slice(&json), &kept));
    m->model = kept;
    return KVS_OK;
}

/* A process that has ended never answers again, so a mark that returns reveals a load balancer.
 * Taking each change for a restart would then keep its routes closed. */
static void note_mark(watcher *w, uint64_t mark) {
    if (!mark || (w->mark_count && w->marks[(w->mark_count - 1) % MARKS_KEPT] == mark))
        return;
    for (size_t i = 0; i < MARKS_KEPT; i++)
        w->balanced |= w->marks[i] == mark;
    w->marks[w->mark_count++ % MARKS_KEPT] = mark;
}

static bool has_restarted(const watcher *w, const facts *now) {
    const replica_traits *a = &w->known.traits, *b = &now->traits;
    if (!w->ever_up || !digest_equal(&w->known.weights, &now->weights) || a->caching != b->caching)
        return true;
    return now->start_mark && !w->balanced ? now->start_mark != w->known.start_mark : !w->up;
}

static kvs_status bring_up(watcher *w, facts *now, bool restarted) {
    member *m = w->member;
    if (w->up) {
        w->up = false;
        replica_set_down(m->replica, "it has restarted");
    }
    TRY(survey_routes(&w->survey, now));
    TRY(publish_name(m, now->traits.model));
    replica_set_traits(m->replica, &now->traits);
    replica_set_weights(m->replica, &now->weights);
    m->routes = now->traits.routes;
    replica_set_up(m->replica, restarted);
    diag(DIAG_INFO, "model %s, %s: %s", model_name(w), buf_cstr(&w->label),
         restarted && w->ever_up ? "has restarted" : "is up");
    w->known = *now;
    w->up = w->ever_up = true;
    w->alerted = false;
    w->cause[0] = 0;
    return KVS_OK;
}

static kvs_status review(watcher *w, facts *now) {
    replica *r = w->member->replica;
    if (facts_check(now) != KVS_OK) {
        replica_set_traits(r, &now->traits);
        return KVS_DENIED;
    }
    note_mark(w, now->start_mark);
    bool restarted = has_restarted(w, now);
    if (restarted || !w->up)
        TRY(bring_up(w, now, restarted));
    else if (w->hinted && (!now->start_mark || w->balanced))
        replica_doubt(r);
    w->hinted = false;
    w->settings_ms = clock_ms();
    return KVS_OK;
}

static kvs_status check(watcher *w) {
    facts now = {0};
    TRY(survey_alive(&w->survey, &now));
    /* No connection outlives its process. One that is never kept, though, tells nothing. */
    bool reconnected = w->survey.reconnected;
    w->survey.reconnected = false;
    w->reconnects = reconnected ? w->reconnects + 1 : 0;
    w->hinted |= reconnected && w->reconnects <= PATIENCE;
    if (w->up && !w->hinted && !reconnected && clock_ms() - w->settings_ms < SETTINGS_MS)
        return KVS_OK;
    kvs_status status = survey_settings(&w->survey, &now);
    if (status == KVS_OK)
        return review(w, &now);
    if (!w->up)
        return status;
    /* That page can wait behind a long prefill, which is no reason for an outage. */
    if (w->hinted)
        replica_doubt(w->member->replica);
    return KVS_OK;
}

static void take_down(watcher *w, kvs_status status) {
    bool changed = strcmp(w->cause, status_message()) != 0;
    bool first = !w->cause[0];
    (void)snprintf(w->cause, sizeof w->cause, "%s", status_message());
    replica_set_down(w->member->replica, w->cause);
    audit_log *log = w->member->crew->options->log;
    const char *label = buf_cstr(&w->label);
    bool refused = status == KVS_DENIED;
    if (refused ? changed : w->ever_up && !w->alerted) {
        audit_alert(log, refused ? "engine-refused" : "engine-down", "model %s, %s: %s",
                    model_name(w), label, w->cause);
        w->alerted = true;
    } else if (first || (changed && (status == KVS_UNKNOWN_KEY || status == KVS_NOT_FOUND))) {
        diag(DIAG_WARNING, "model %s, %s: %s", model_name(w), label, w->cause);
    }
    w->up = false;
}

static void rest(member *m, uint64_t ms) {
    uint64_t until = clock_ms() + ms;
    struct timespec deadline = {(time_t)(until / 1000), (long)(until % 1000) * 1000000};
    nanosleep(&(struct timespec){0, SPACING_US * 1000}, NULL);
    if (!m->stop)
        sem_clockwait(&m->wake, CLOCK_MONOTONIC, &deadline);
}

static void *run(void *context) {
    member *m = context;
    watcher w = {.member = m, .survey = {m->crew->options->model, &m->site, &m->stop}};
    w.balanced = w.survey.model->proof == PROOFS_SAMPLED;
    site_label(&m->site, &w.label);
    while (!m->stop) {
        bool alarmed = m->suspect;
        w.hinted |= alarmed;
        kvs_status status = check(&w);
        w.failures = status == KVS_OK ? 0 : w.failures + 1;
        bool may_pass = w.up && (status == KVS_TIMEOUT || status == KVS_IO || status == KVS_BUSY);
        if (status != KVS_OK && !m->stop && (!may_pass || w.failures >= PATIENCE))
            take_down(&w, status);
        if (alarmed && (status == KVS_OK || !w.up))
            m->suspect = false;
        rest(m, w.up && !w.failures ? CHECK_MS : CHECK_MS / 2);
    }
    survey_cleanup(&w.survey);
    buf_cleanup(&w.label);
    return NULL;
}

kvs_status watcher_start(member *m) {
    m->stop = m->suspect = false;
    TRY(thread_start(&m->thread, "replica-watch", run, m));
    m->watched = true;
    return KVS_OK;
}

void watcher_stop(member *m) {
    if (!m->watched)
        return;
    m->stop = true;
    sem_post(&m->wake);
    pthread_join(m->thread, NULL);
    m->watched = false;
}

void watcher_alarm(member *m) {
    if (!atomic_exchange(&m->suspect, true))
        sem_post(&m->wake);
}
