#include "gateway/gateway.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "gateway/front.h"
#include "gateway/primer.h"
#include "gateway/self_erase.h"
#include "gateway/visit.h"
#include "json/write.h"

enum { SCRATCH_KEPT = 1 << 20, POLL_US = 5000 };

void lane_trim(lane *l) {
    if (l->doc.nodes.cap + l->doc.scratch.cap > SCRATCH_KEPT)
        jdoc_cleanup(&l->doc);
    if (l->output.cap > SCRATCH_KEPT)
        buf_cleanup(&l->output);
}

static void lineup_free(lineup *u) {
    if (!u)
        return;
    settings_release(u->settings);
    tls_context_release(u->tls);
    free(u);
}
DEFINE_OWNED(lineup, lineup_free)

static kvs_status lineup_new(const settings *s, size_t model_count, lineup **out) {
    OWNED(lineup) u = calloc(1, sizeof *u + model_count * sizeof(served_model *));
    if (!u)
        return FAIL_NO_MEMORY();
    u->settings = settings_retain(s);
    if (s->tls.certificate)
        TRY_IN(tls_server_context(s->tls.certificate, s->tls.key, s->tls.client_ca, &u->tls),
               "tls");
    *out = TAKE(u);
    return KVS_OK;
}

static http_server_options server_options(lane *l) {
    const settings *s = l->lineup->settings;
    return (http_server_options){
        .handler = &front_handler,
        .context = l,
        .max_body = VISIT_MAX_BODY,
        .max_connections = s->max_connections,
        .connections = &l->gateway->connections,
        .client_timeout_ms = s->timeouts.client_ms,
        .idle_timeout_ms = s->timeouts.idle_ms,
        .tls = l->lineup->tls,
    };
}

typedef struct {
    lane *lane;
    int fd;
} listening;

static kvs_status start_lane(void *context) {
    const listening *on = context;
    http_server_options options = server_options(on->lane);
    return http_server_start(on->lane->loop, on->fd, &options, &on->lane->server);
}

kvs_status gateway_bind(const settings *s, gateway **out) {
    OWNED(gateway) g = calloc(1, sizeof *g);
    if (!g || !(g->lanes = calloc(s->threads, sizeof *g->lanes)))
        return FAIL_NO_MEMORY();
    pthread_mutex_init(&g->mutex, NULL);
    pthread_mutex_init(&g->refusals.mutex, NULL);
    g->bodies.holders = "large requests that wait for an answer";
    g->replies.holders = "large replies that their clients have yet to read";
    TRY(lineup_new(s, 0, &g->lineup));
    TRY(self_erase_open(&g->erasures));
    TRY(recall_desk_open(&g->recalls));
    SCOPED(descriptor) fd = -1;
    TRY(http_bind_tcp(s->listen, &fd));
    while (g->lane_count < s->threads) {
        lane *l = &g->lanes[g->lane_count];
        TRY(loop_start("gateway", &l->loop));
        g->lane_count++;
        l->gateway = g;
        l->lineup = g->lineup;
        http_client_init(&l->client, l->loop);
        TRY(loop_call(l->loop, start_lane, &(listening){l, fd}));
    }
    *out = TAKE(g);
    return KVS_OK;
}

void gateway_open(gateway *g, const gateway_parts *parts) {
    g->parts = *parts;
    g->opened_ms = clock_ms();
}

static void on_each_lane(gateway *g, kvs_status (*run)(void *)) {
    for (size_t i = 0; i < g->lane_count; i++)
        if (loop_call(g->lanes[i].loop, run, &g->lanes[i]) != KVS_OK)
            abort(); /* none of them can fail */
}

static kvs_status configure_lane(void *context) {
    lane *l = context;
    l->lineup = l->gateway->lineup;
    http_server_options options = server_options(l);
    http_server_update(l->server, &options);
    return KVS_OK;
}

kvs_status gateway_configure(gateway *g, const settings *s, served_model *const *models,
                             size_t count) {
    lineup *next;
    TRY(lineup_new(s, count, &next));
    next->open = true;
    for (; next->model_count < count; next->model_count++)
        next->models[next->model_count] = models[next->model_count];
    lineup *before = g->lineup;
    {
        LOCKED(&g->mutex);
        g->lineup = next;
    }
    on_each_lane(g, configure_lane);
    lineup_free(before);
    return KVS_OK;
}

/* A balancer sends a healthy node the requests for every model, so one that has just started waits
 * for all of them, though not for ever. */
static kvs_status check_whole(gateway *g) {
    const lineup *u = g->lineup;
    if (g->was_whole || clock_ms() - g->opened_ms > u->settings->timeouts.engine_ms)
        return KVS_OK;
    for (size_t i = 0; i < u->model_count; i++)
        TRY(served_ready(u->models[i]));
    g->was_whole = true;
    return KVS_OK;
}

kvs_status gateway_health(gateway *g) {
    LOCKED(&g->mutex);
    if (!g->lineup->open || g->stopping)
        return FAIL(KVS_UNAVAILABLE, "kvseal is %s", g->stopping ? "stopping" : "starting");
    TRY(audit_writable(g->parts.log));
    TRY(fleet_admits(g->parts.fleet));
    if (g->parts.fleet)
        TRY(check_whole(g));
    kvs_status status = FAIL(KVS_UNAVAILABLE, "there are no models");
    for (size_t i = 0; i < g->lineup->model_count && status != KVS_OK; i++)
        status = served_ready(g->lineup->models[i]);
    return status;
}

void gateway_describe(gateway *g, buf *out) {
    uint64_t admitted = 0, running = 0, dropped = 0;
    for (const lane *l = g->lanes; l < g->lanes + g->lane_count; l++) {
        admitted += l->admitted;
        running += l->running;
        dropped += l->dropped_fields;
    }
    jwrite_open(out, NULL, '{');
    jwrite_u64(out, "connections", g->connections);
    jwrite_u64(out, "requests", admitted);
    jwrite_u64(out, "running", running);
    jwrite_u64(out, "dropped_fields", dropped);
    refusal_tally_describe(&g->refusals, out);
    buf_u8(out, '}');
}

void gateway_describe_preamble(gateway *g, const preamble *of, buf *out) {
    LOCKED(&g->mutex);
    for (size_t i = 0; i < g->lineup->model_count; i++)
        primer_describe(g->lineup->models[i]->primer, of, out);
}

static kvs_status drain_lane(void *context) {
    http_server_drain(((lane *)context)->server);
    return KVS_OK;
}

static kvs_status end_keep_alive(void *context) {
    http_server_end_keep_alive(((lane *)context)->server);
    return KVS_OK;
}

/* Requests keep coming until the balancer has seen /health fail. Meanwhile clients are moved off
 * their kept connections, so that the drain closes none under a request. */
static void await_balancer(gateway *g, const _Atomic bool *hurry) {
    bool in_rotation = g->parts.fleet && gateway_health(g) == KVS_OK;
    g->stopping = true;
    on_each_lane(g, end_keep_alive);
    uint64_t deadline = clock_ms() + g->lineup->settings->fleet.stop_delay_ms;
    while (in_rotation && clock_ms() < deadline && !(hurry && *hurry))
        usleep(POLL_US);
}

void gateway_drain(gateway *g, const _Atomic bool *hurry) {
    await_balancer(g, hurry);
    g->draining = true;
    on_each_lane(g, drain_lane);
    uint64_t deadline = clock_ms() + g->lineup->settings->timeouts.drain_ms;
    while (g->connections && clock_ms() < deadline && !(hurry && *hurry))
        usleep(POLL_US);
}

static kvs_status close_lane(void *context) {
    lane *l = context;
    http_server_free(TAKE(l->server));
    http_client_cleanup(&l->client);
    return KVS_OK;
}

void gateway_close(gateway *g) {
    if (!g)
        return;
    on_each_lane(g, close_lane);
    for (size_t i = 0; i < g->lane_count; i++)
        while (g->lanes[i].running)
            usleep(POLL_US);
}

void gateway_free(gateway *g) {
    if (!g)
        return;
    gateway_close(g);
    self_erase_free(g->erasures);
    recall_desk_free(g->recalls);
    for (size_t i = 0; i < g->lane_count; i++) {
        lane *l = &g->lanes[i];
        loop_free(l->loop);
        jdoc_cleanup(&l->doc);
        buf_cleanup(&l->output);
        policy_release(l->policy);
    }
    lineup_free(g->lineup);
    free(g->lanes);
    free(g);
}
