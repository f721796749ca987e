/* kvseal status: the running server's account of itself. */
#include "admin/routes.h"
#include "cli/commands.h"
#include "cli/link.h"
#include "cli/output.h"
#include "config/quantity.h"

enum { ALERTS_SHOWN = 5 };

static unsigned long long number(const json_t *object, const char *key) {
    return (unsigned long long)json_integer_value(json_object_get(object, key));
}

static void print_cause(const json_t *object, const char *key) {
    if (*output_member(object, key))
        output_line("    %s", output_member(object, key));
}

static void print_heading(const json_t *status) {
    SCOPED(buf) uptime = {0};
    quantity_write_duration(&uptime, number(status, "uptime_s") * 1000);
    output_line("kvseal %s on %s: %s (process %llu, up %s, reuse: %s)",
                output_member(status, "version"), output_member(status, "listen"),
                json_is_true(json_object_get(status, "healthy")) ? "healthy" : "NOT healthy",
                number(status, "pid"), buf_cstr(&uptime), output_member(status, "reuse"));
    print_cause(status, "problem");
}

static void print_reported(const json_t *reported) {
    SCOPED(buf) block = {0};
    if (number(reported, "block_tokens"))
        buf_printf(&block, ", block size %llu", number(reported, "block_tokens"));
    output_line("    serves %s; version %s, prefix caching %s%s, block hash %s",
                output_member(reported, "model"), output_member(reported, "version"),
                output_member(reported, "prefix_caching"), buf_cstr(&block),
                output_member(reported, "block_hash"));
    if (json_object_get(reported, "offload_tier"))
        output_line("    it has an offload tier of its own, which is not proven");
}

static void print_replica(const json_t *model, const json_t *copy) {
    output_raw(SLICE("\n"));
    output_line("Model %s (%s): %s", output_member(model, "name"), output_member(copy, "name"),
                json_is_true(json_object_get(copy, "up")) ? "up" : "DOWN");
    print_cause(copy, "cause");
    if (json_object_get(copy, "reserved_for"))
        output_line("    reserved for %s", output_member(copy, "reserved_for"));
    if (json_object_get(copy, "reported"))
        print_reported(json_object_get(copy, "reported"));
    const json_t *routes = json_object_get(copy, "routes");
    for (size_t i = 0; i < json_array_size(routes); i++) {
        const json_t *route = json_array_get(routes, i);
        output_line("  %-22s%-8s%s", output_member(route, "route"),
                    json_is_true(json_object_get(route, "open")) ? "open" : "closed",
                    output_member(route, "proof"));
        print_cause(route, "cause");
    }
}

static void print_offload(const json_t *socket) {
    output_line("  Offload at %s: %llu clients (%llu clearing pages)",
                output_member(socket, "socket"), number(socket, "clients"),
                number(socket, "clearing"));
    output_line("    %llu blocks read, %llu written; %llu calls had a salt that was not out",
                number(socket, "blocks_read"), number(socket, "blocks_written"),
                number(socket, "refused"));
    if (number(socket, "turned_away"))
        output_line("    %llu clients were turned away; the last: %s",
                    number(socket, "turned_away"), output_member(socket, "problem"));
}

static void print_models(const json_t *models) {
    for (size_t i = 0; i < json_array_size(models); i++) {
        const json_t *model = json_array_get(models, i);
        const json_t *replicas = json_object_get(model, "replicas");
        for (size_t j = 0; j < json_array_size(replicas); j++)
            print_replica(model, json_array_get(replicas, j));
        if (json_object_get(model, "offload"))
            print_offload(json_object_get(model, "offload"));
        const json_t *problems = json_object_get(model, "problems");
        for (size_t j = 0; j < json_array_size(problems); j++)
            output_line("Model %s: %s", output_member(model, "name"),
                        json_string_value(json_array_get(problems, j)));
    }
}

static void add_size(output_table *rows, uint64_t bytes) {
    SCOPED(buf) text = {0};
    quantity_write_size(&text, bytes);
    output_cell(rows, "%s", buf_cstr(&text));
}

static kvs_status print_tiers(const json_t *tiers) {
    static const char *const counts[] = {"blocks", "hits", "misses", "evictions", "damaged"};
    if (!json_array_size(tiers))
        return KVS_OK;
    SCOPED(output_table)
    rows = OUTPUT_TABLE("TIER", "STATE", "USED", "SIZE", "BLOCKS", "HITS", "MISSES", "EVICTED",
                        "DAMAGED", "");
    for (size_t i = 0; i < json_array_size(tiers); i++) {
        const json_t *tier = json_array_get(tiers, i);
        output_cell(&rows, "%s", output_member(tier, "type"));
        output_cell(&rows, "%s", output_member(tier, "state"));
        add_size(&rows, number(tier, "used"));
        add_size(&rows, number(tier, "size"));
        for (size_t j = 0; j < COUNT_OF(counts); j++)
            output_cell(&rows, "%llu", number(tier, counts[j]));
        output_cell(&rows, "%s", output_member(tier, "error"));
    }
    output_raw(SLICE("\n"));
    return output_table_print(&rows);
}

static void print_state(const json_t *keys, const json_t *log) {
    output_raw(SLICE("\n"));
    output_line("Key tree: %s (scopes: %llu, live cache keys: %llu)", output_member(keys, "state"),
                number(keys, "scopes"), number(keys, "generations"));
    print_cause(keys, "problem");
    output_line("Audit log: %s (records: %llu)",
                json_is_true(json_object_get(log, "writable")) ? "ok" : "NOT writable",
                number(log, "records"));
    print_cause(log, "problem");
}

static kvs_status print_fleet(const json_t *part) {
    if (!part)
        return KVS_OK;
    output_line("Fleet: node %s is %s", output_member(part, "node"), output_member(part, "state"));
    print_cause(part, "problem");
    SCOPED(output_table) rows = OUTPUT_TABLE("NODE", "STATE", "LEASE", "LAG", "VERSION", "");
    const json_t *nodes = json_object_get(part, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *peer = json_array_get(nodes, i);
        output_cell(&rows, "%s", output_member(peer, "name"));
        output_cell(&rows, "%s", output_member(peer, "state"));
        output_cell(&rows, "%llums", number(peer, "lease_left_ms"));
        output_cell(&rows, "%llu", number(peer, "lag"));
        output_cell(&rows, "%s", output_member(peer, "version"));
        output_cell(&rows, "%s", output_member(peer, "problem"));
    }
    return output_table_print(&rows);
}

static void print_issuers(const json_t *all) {
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *issuer = json_array_get(all, i);
        output_line("Issuer %s (keys: %llu)", output_member(issuer, "name"),
                    number(issuer, "keys"));
        print_cause(issuer, "problem");
    }
}

static void print_requests(const json_t *traffic) {
    output_line("Requests: %llu so far, %llu running", number(traffic, "requests"),
                number(traffic, "running"));
    const json_t *refusals = json_object_get(traffic, "refusals");
    for (size_t i = 0; i < json_array_size(refusals); i++) {
        const json_t *refusal = json_array_get(refusals, i);
        output_line("  %llu refused as %s: %s", number(refusal, "count"),
                    output_member(refusal, "code"), output_member(refusal, "cause"));
    }
}

static void print_alerts(const json_t *log) {
    output_line("Alerts on this node: %llu; `kvseal alerts` also lists those on tenants",
                number(log, "alerts_total"));
    const json_t *alerts = json_object_get(log, "alerts");
    for (size_t i = 0; i < json_array_size(alerts) && i < ALERTS_SHOWN; i++) {
        const json_t *alert = json_array_get(alerts, i);
        output_line("  %s %s: %s", output_member(alert, "time"), output_member(alert, "kind"),
                    output_member(alert, "message"));
    }
}

static kvs_status run(invocation *in) {
    OWNED(json_t) status = NULL;
    TRY(link_call_once(in, &route_status, NULL, &status));
    if (in->json) {
        output_json(status);
        return KVS_OK;
    }
    if (!json_object_get(status, "models")) { /* all that one org is shown */
        output_line("kvseal %s: %s", output_member(status, "version"),
                    json_is_true(json_object_get(status, "healthy")) ? "healthy" : "NOT healthy");
        return KVS_OK;
    }
    print_heading(status);
    print_models(json_object_get(status, "models"));
    TRY(print_tiers(json_object_get(status, "tiers")));
    print_state(json_object_get(status, "keys"), json_object_get(status, "log"));
    TRY(print_fleet(json_object_get(status, "fleet")));
    print_issuers(json_object_get(status, "issuers"));
    print_requests(json_object_get(status, "gateway"));
    print_alerts(json_object_get(status, "log"));
    return KVS_OK;
}

const command cmd_status = {
    .name = "status",
    .summary = "Show health, proofs, tiers, refusals and alerts",
    .details = "It exits 0 whenever the server answers, and 1 if none is running.",
    .run = run,
};
