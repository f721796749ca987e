/* The admin route for Prometheus. Apart from the gateway's counts, it restates `status`. */
#include "admin/routes.h"
#include "base/metric.h"
#include "watch/auditor.h"
#include "json/tree.h"

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* A flag counts as 0 or 1. */
static uint64_t number_of(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_true(value) ? 1 : (uint64_t)json_integer_value(value);
}

static uint64_t is_ok(const json_t *part) {
    return slice_is(jtree_text(part, "state"), "ok");
}

static uint64_t count_up(const json_t *replicas) {
    uint64_t up = 0;
    for (size_t i = 0; i < json_array_size(replicas); i++)
        up += number_of(json_array_get(replicas, i), "up");
    return up;
}

static void write_replicas(buf *out, const json_t *models) {
    metric_family(out, "replicas", "gauge", "Replicas of a model that are up, and down.");
    for (size_t i = 0; i < json_array_size(models); i++) {
        const char *model = text_of(json_array_get(models, i), "name");
        const json_t *replicas = json_object_get(json_array_get(models, i), "replicas");
        uint64_t up = count_up(replicas);
        metric_sample(out, "replicas", &(metric_labels){{{"model", model}, {"state", "up"}}}, up);
        metric_sample(out, "replicas", &(metric_labels){{{"model", model}, {"state", "down"}}},
                      json_array_size(replicas) - up);
    }
}

/* Replicas come and go with their addresses, so they are counted and not named. */
static void write_route(buf *out, const json_t *model, const char *path) {
    const json_t *replicas = json_object_get(model, "replicas");
    uint64_t offered = 0, open = 0;
    for (size_t i = 0; i < json_array_size(replicas); i++) {
        const json_t *routes = json_object_get(json_array_get(replicas, i), "routes");
        for (size_t at = 0; at < json_array_size(routes); at++) {
            if (slice_is(jtree_text(json_array_get(routes, at), "route"), path)) {
                offered++;
                open += number_of(json_array_get(routes, at), "open");
            }
        }
    }
    metric_labels labels = {
        {{"model", text_of(model, "name")}, {"route", path}, {"state", "open"}}};
    if (!offered)
        return;
    metric_sample(out, "routes", &labels, open);
    labels.pairs[2].value = "closed";
    metric_sample(out, "routes", &labels, offered - open);
}

static void write_routes(buf *out, const json_t *models) {
    metric_family(out, "routes", "gauge", "Replicas on which a route is open, and closed.");
    for (size_t i = 0; i < json_array_size(models); i++)
        for (engine_route route = 0; engine_route_needs_proof(route); route++)
            write_route(out, json_array_get(models, i), engine_route_path(route));
}

typedef struct {
    const char *name, *type, *help;
    const char *member; /* NULL for the tier's state */
} tier_family;

static const tier_family tier_families[] = {
    {"tier_ok", "gauge", "Whether the tier is neither down nor degraded.", NULL},
    {"tier_size_bytes", "gauge", "The tier's configured size.", "size"},
    {"tier_used_bytes", "gauge", "Bytes in the tier.", "used"},
    {"tier_blocks", "gauge", "Blocks in the tier.", "blocks"},
    {"tier_hits_total", "counter", "Blocks found.", "hits"},
    {"tier_misses_total", "counter", "Blocks not found.", "misses"},
    {"tier_writes_total", "counter", "Blocks written.", "writes"},
    {"tier_dropped_total", "counter", "Writes that were given up.", "dropped"},
    {"tier_evictions_total", "counter", "Blocks evicted.", "evictions"},
    {"tier_damaged_total", "counter", "Blocks that failed authentication.", "damaged"},
    {"tier_errors_total", "counter", "Failures of the tier.", "errors"},
    {"tier_abandoned_total", "counter", "Blocks that did not come in time.", "abandoned"},
    {"tier_swept_total", "counter", "Blocks of destroyed generations that were deleted.", "swept"},
};

static void write_tiers(buf *out, const tier_family *family, const json_t *tiers) {
    metric_family(out, family->name, family->type, family->help);
    for (size_t i = 0; i < json_array_size(tiers); i++) {
        const json_t *tier = json_array_get(tiers, i);
        char place[24];
        snprintf(place, sizeof place, "%zu", i);
        metric_sample(out, family->name,
                      &(metric_labels){{{"tier", place}, {"type", text_of(tier, "type")}}},
                      family->member ? number_of(tier, family->member) : is_ok(tier));
    }
}

static void write_node(buf *out, const json_t *status) {
    const json_t *log = json_object_get(status, "log"), *keys = json_object_get(status, "keys");
    metric_single(out, "healthy", "gauge", "Whether /health gives 200.",
                  number_of(status, "healthy"));
    metric_single(out, "uptime_seconds", "gauge", "Since the server started.",
                  number_of(status, "uptime_s"));
    metric_single(out, "log_writable", "gauge", "Whether the audit log can be written.",
                  number_of(log, "writable"));
    metric_single(out, "log_records_total", "counter", "Records in the audit log.",
                  number_of(log, "records"));
    metric_single(out, "alerts_total", "counter", "Alerts that the node raised on itself.",
                  number_of(log, "alerts_total"));
    metric_single(out, "keys_ok", "gauge", "Whether the key tree is open and writable.",
                  is_ok(keys));
    metric_single(out, "generations", "gauge", "Live cache keys.", number_of(keys, "generations"));
}

static kvs_status write_metrics(admin_call *call) {
    SCOPED(buf) text = {0};
    admin_call asking = *call;
    asking.reply = &text;
    buf_u8(&text, '{');
    TRY(route_status.handle(&asking));
    buf_u8(&text, '}');
    TRY(buf_status(&text));
    OWNED(json_t) status = NULL;
    TRY(jtree_parse(buf_slice(&text), &status));

    buf *out = call->reply;
    write_node(out, status);
    gateway_write_metrics(call->node->gateway, out);
    auditor_write_metrics(call->node->auditor, out);
    watch_write_metrics(call->node->watch, out);
    fleet_write_metrics(call->node->fleet, out);
    write_replicas(out, json_object_get(status, "models"));
    write_routes(out, json_object_get(status, "models"));
    for (size_t i = 0; i < COUNT_OF(tier_families); i++)
        write_tiers(out, &tier_families[i], json_object_get(status, "tiers"));
    return buf_status(out);
}

const admin_route route_metrics = {"GET",
                                   "/metrics",
                                   "Metrics in Prometheus's text format",
                                   .needs_server = true,
                                   .roles = FOR_NODE_AUDITOR,
                                   .content_type = METRIC_CONTENT_TYPE,
                                   .handle = write_metrics};
