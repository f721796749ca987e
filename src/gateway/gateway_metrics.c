/* The gateway's share of /metrics. Declared in gateway.h. Labels come only from the settings and
 * from literals, so no tenant can add a series or put a name into one. */
#include "base/thread.h"
#include "gateway/promoter.h"
#include "gateway/recall.h"
#include "gateway/totals.h"
#include "sharing/commons.h"

typedef void model_writer(buf *out, const char *name, const char *model, const served_model *m);

static void write_requests(buf *out, const char *name, const char *model, const served_model *m) {
    static const char *const results[TRAFFIC_ENDS] = {"ok", "failed", "client_left"};
    for (size_t i = 0; i < TRAFFIC_ENDS; i++)
        metric_sample(out, name, &(metric_labels){{{"model", model}, {"result", results[i]}}},
                      m->traffic.ends[i]);
}

static void write_running(buf *out, const char *name, const char *model, const served_model *m) {
    metric_sample(out, name, &(metric_labels){{{"model", model}}}, m->running);
}

static void write_tokens(buf *out, const char *name, const char *model, const served_model *m) {
    static const char *const kinds[] = {
        [USAGE_PROMPT] = "prompt", [USAGE_CACHED] = "cached", [USAGE_COMPLETION] = "completion"};
    for (size_t i = USAGE_PROMPT; i < COUNT_OF(kinds); i++)
        metric_sample(out, name, &(metric_labels){{{"model", model}, {"kind", kinds[i]}}},
                      m->traffic.counts[i]);
}

static void write_first_byte(buf *out, const char *name, const char *model, const served_model *m) {
    metric_write_histogram(out, name, "model", model, &m->traffic.first_byte);
}

static void write_duration(buf *out, const char *name, const char *model, const served_model *m) {
    metric_write_histogram(out, name, "model", model, &m->traffic.duration);
}

static const struct {
    const char *name, *type, *help;
    model_writer *write;
} families[] = {
    {"requests_total", "counter", "Admitted requests that have ended.", write_requests},
    {"requests_running", "gauge", "Admitted requests in progress.", write_running},
    {"tokens_total", "counter", "Metered tokens; prompt includes cached.", write_tokens},
    {"first_byte_seconds", "histogram", "From a request's head to its answer's first byte.",
     write_first_byte},
    {"request_duration_seconds", "histogram", "From a request's head to its answer's end.",
     write_duration},
};

void gateway_write_metrics(gateway *g, buf *out) {
    metric_single(out, "connections", "gauge", "Open connections of clients.", g->connections);
    refusal_tally_write_metrics(&g->refusals, out);
    recall_write_metrics(g->recalls, out);
    commons_write_metrics(g->parts.commons, out);
    LOCKED(&g->mutex);
    promoter_write_metrics(g->lineup, out);
    for (size_t f = 0; f < COUNT_OF(families); f++) {
        metric_family(out, families[f].name, families[f].type, families[f].help);
        for (size_t i = 0; i < g->lineup->model_count; i++) {
            const served_model *m = g->lineup->models[i];
            families[f].write(out, families[f].name, engine_model(m->engine)->name, m);
        }
    }
}

traffic_totals gateway_totals(gateway *g) {
    traffic_totals sum = {0};
    LOCKED(&g->mutex);
    for (size_t i = 0; i < g->lineup->model_count; i++) {
        const traffic *t = &g->lineup->models[i]->traffic;
        for (size_t end = 0; end < TRAFFIC_ENDS; end++)
            sum.requests += t->ends[end];
        sum.prompt_tokens += t->counts[USAGE_PROMPT];
        sum.cached_tokens += t->counts[USAGE_CACHED];
    }
    return sum;
}
