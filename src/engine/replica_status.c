/* A replica's JSON object for `kvseal status`. */
#include "base/thread.h"
#include "engine/internal.h"
#include "json/write.h"

static void describe_gate(const replica *r, engine_route route, buf *out) {
    const gate *g = &r->gates[route];
    bool open = replica_explain(r, route) == KVS_OK;
    jwrite_open(out, NULL, '{');
    jwrite_text(out, "route", engine_route_path(route));
    jwrite_bool(out, "open", open);
    jwrite_text(out, "proof", gate_verdict_name(g->verdict));
    if (g->verdict != PROOF_PENDING) {
        jwrite_time(out, "time", g->proven_wall_ms);
        jwrite_text(out, "evidence", g->evidence);
    }
    if (!open && r->up)
        jwrite_text(out, "cause", status_message());
    buf_u8(out, '}');
}

static void describe_traits(const replica_traits *t, buf *out) {
    static const char *const claims[] = {
        [CACHING_UNKNOWN] = "unknown", [CACHING_OFF] = "off", [CACHING_ON] = "on"};
    jwrite_open(out, "reported", '{');
    jwrite_text(out, "model", t->model);
    jwrite_text(out, "version", t->version[0] ? t->version : "unknown");
    jwrite_text(out, "prefix_caching", claims[t->caching]);
    jwrite_text(out, "block_hash", t->block_hash[0] ? t->block_hash : "unknown");
    if (t->block_tokens)
        jwrite_u64(out, "block_tokens", t->block_tokens);
    if (t->context_tokens)
        jwrite_u64(out, "context_tokens", t->context_tokens);
    if (t->tells_logging)
        jwrite_text(out, "request_log", t->logs_requests ? "on" : "off");
    if (t->other_tier)
        jwrite_text(out, "offload_tier", "unproven");
    buf_u8(out, '}');
}

void replica_describe(replica *r, buf *out) {
    LOCKED(&r->mutex);
    if (r->retired)
        return;
    jwrite_open(out, NULL, '{');
    jwrite_text(out, "name", r->label);
    jwrite_bool(out, "up", r->up);
    jwrite_u64(out, "starts", r->epoch);
    if (!r->up)
        jwrite_text(out, "cause", r->cause);
    if (r->org)
        jwrite_text(out, "reserved_for", r->org);
    if (r->traits.model[0])
        describe_traits(&r->traits, out);
    jwrite_open(out, "routes", '[');
    for (engine_route route = 0; route < ROUTE_COUNT; route++)
        if (replica_must_prove(r, route))
            describe_gate(r, route, out);
    buf_text(out, "]}");
}
