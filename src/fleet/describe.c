/* A node's account of its fleet, for `status` and Prometheus. It needs no database. */
#include "fleet/fleet_state.h"

#include "base/metric.h"
#include "json/write.h"

static const char *const STATES[NODE_STATES] = {"live", "lapsed", "stopped"};

/* Under the mutex. */
static const node_row *server_at(const fleet *f, size_t *index) {
    const sighting *all = (const sighting *)(const void *)f->sightings.ptr;
    for (; *index < f->sightings.len / sizeof *all; ++*index)
        if (all[*index].row.serves)
            return &all[*index].row;
    return NULL;
}

static uint64_t own_lag(const fleet *f) {
    uint64_t head = f->head, applied = f->applied;
    return head > applied ? head - applied : 0;
}

static void describe_nodes(fleet *f, buf *out) {
    LOCKED(&f->mutex);
    jwrite_open(out, "nodes", '[');
    const node_row *row;
    for (size_t i = 0; (row = server_at(f, &i)); i++) {
        jwrite_open(out, NULL, '{');
        jwrite_text(out, "name", row->name);
        jwrite_text(out, "state", STATES[row->state]);
        jwrite_u64(out, "lease_left_ms", row->lease_left_ms);
        jwrite_u64(out, "lag", row->state == NODE_STOPPED ? 0 : row->lag);
        jwrite_text(out, "version", row->version);
        bool differs = row->settings_stamp != f->settings_stamp;
        jwrite_bool(out, "settings_differ", differs);
        if (row->state == NODE_LAPSED)
            jwrite_text(out, "problem", "down, paused or cut off; run `kvseal status` there");
        else if (row->state == NODE_LIVE && differs)
            jwrite_text(out, "problem", "its cache settings differ; give all nodes the same");
        buf_u8(out, '}');
    }
    buf_u8(out, ']');
}

void fleet_describe(fleet *f, buf *out) {
    bool caching = keyring_lease_clock_ms() < f->cached_until_ms;
    jwrite_open(out, NULL, '{');
    jwrite_text(out, "node", f->self.name);
    jwrite_text(out, "state",
                caching                     ? "leased"
                : fleet_admits(f) == KVS_OK ? "uncached"
                                            : "refusing");
    if (fleet_check_lease(f) != KVS_OK)
        jwrite_text(out, "problem", status_message());
    else if (!caching)
        jwrite_text(out, "problem", "the root cannot be reached; caching resumes once it can");
    jwrite_u64(out, "applied", f->applied);
    describe_nodes(f, out);
    buf_u8(out, '}');
}

void fleet_write_metrics(fleet *f, buf *out) {
    if (!f)
        return;
    metric_single(out, "fleet_leased", "gauge", "Whether this node holds a lease.",
                  fleet_is_leased(f));
    metric_single(out, "fleet_lease_losses_total", "counter", "Leases of this node that ran out.",
                  f->losses);
    metric_single(out, "fleet_lag_changes", "gauge",
                  "Changes that this node has read and not applied.", own_lag(f));
    uint64_t counts[NODE_STATES] = {0};
    LOCKED(&f->mutex);
    const node_row *row;
    for (size_t i = 0; (row = server_at(f, &i)); i++)
        counts[row->state]++;
    metric_family(out, "fleet_nodes", "gauge", "Nodes of the fleet, as last seen from this one.");
    for (size_t state = 0; state < NODE_STATES; state++)
        metric_sample(out, "fleet_nodes", &(metric_labels){{{"state", STATES[state]}}},
                      counts[state]);
}
