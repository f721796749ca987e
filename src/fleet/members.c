/* The other nodes: who holds a lease, whose has run out, and waiting for them. */
#include "fleet/fleet_state.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/calendar.h"
#include "base/clock.h"

enum { PAUSE_MIN_MS = 2, PAUSE_MAX_MS = 50, PAUSES_PER_WAIT = 8 };

/* A live node applies a change or lapses within two of its leases. */
enum { SPREAD_LEASES = 3, SPREAD_SLACK_MS = 10000 };

void fleet_pause(uint64_t since_ms) {
    uint64_t pause_ms = (clock_ms() - since_ms) / PAUSES_PER_WAIT;
    usleep(1000 * (unsigned)MIN(MAX(pause_ms, PAUSE_MIN_MS), PAUSE_MAX_MS));
}

static const sighting *find_sighting(const buf *all, const opaque_id *run) {
    const sighting *first = (const sighting *)(const void *)all->ptr;
    for (size_t i = 0; i < all->len / sizeof *first; i++)
        if (opaque_id_equal(&first[i].row.run, run))
            return &first[i];
    return NULL;
}

static bool is_serving(const node_row *row) {
    return row->serves && row->state == NODE_LIVE;
}

/* Replaces the sightings by `rows`, and appends to `overdue` those whose lease has run out. That
 * takes the database's clock and our own, so a step of either cannot cut a lease short. */
static kvs_status note_rows(fleet *f, const buf *rows, buf *overdue) {
    SCOPED(buf) next = {0};
    size_t serving = 0;
    LOCKED(&f->mutex);
    uint64_t now_ms = clock_ms();
    for (size_t i = 0; i < node_rows_count(rows); i++) {
        sighting seen = {*node_rows_at(rows, i), now_ms};
        const node_row *row = &seen.row;
        const sighting *before = find_sighting(&f->sightings, &row->run);
        if (before && before->row.renewals == row->renewals)
            seen.unchanged_since_ms = before->unchanged_since_ms;
        buf_add(&next, SLICE_OF(seen));
        serving += is_serving(row);
        if (row->state == NODE_LIVE && !row->lease_left_ms &&
            now_ms - seen.unchanged_since_ms > row->lease_ms)
            buf_add(overdue, SLICE_OF(*row));
        if (f->self.serves && is_serving(row) && row->settings_stamp != f->settings_stamp &&
            !opaque_id_equal(&row->run, &f->self.run) &&
            (!before || before->row.settings_stamp != row->settings_stamp))
            audit_alert(f->parts.log, "settings-differ",
                        "node %s has another cache.reuse, retention or max_age, so some requests "
                        "run cold; give all nodes the same",
                        row->name);
    }
    TRY(buf_status(&next));
    buf stale = f->sightings;
    f->sightings = next;
    next = stale;
    f->live_count = serving;
    return buf_status(overdue);
}

/* A run that is marked here shows as lapsed only at the next look. */
kvs_status fleet_members(fleet *f, buf *rows) {
    TRY(node_rows_read(f->db, fleet_timeout_ms(f), rows));
    SCOPED(buf) overdue = {0};
    TRY(note_rows(f, rows, &overdue));
    for (size_t i = 0; i < node_rows_count(&overdue); i++) {
        const node_row *row = node_rows_at(&overdue, i);
        bool lapsed;
        TRY(node_rows_lapse(f->db, row, &lapsed));
        if (lapsed && row->serves)
            audit_alert(f->parts.log, "node-lapsed",
                        "the lease of node %s has run out; it is down, paused, or cannot reach the "
                        "database or the root",
                        row->name);
    }
    return KVS_OK;
}

kvs_status members_review(fleet *f) {
    SCOPED(buf) rows = {0};
    TRY(fleet_members(f, &rows));
    for (size_t i = 0; i < node_rows_count(&rows); i++)
        if (node_rows_at(&rows, i)->state != NODE_LIVE)
            return node_rows_forget(f->db, (uint64_t)FLEET_DEPARTED_DAYS * CALENDAR_DAY_MS,
                                    FLEET_MAX_DEPARTED);
    return KVS_OK;
}

size_t fleet_live_count(const fleet *f) {
    size_t count = f ? f->live_count : 0;
    return count ? count : 1;
}

/* One that has missed two renewals is taken for this node's last run, which crashed. */
static const node_row *find_namesake(const fleet *f, const buf *rows) {
    for (size_t i = 0; i < node_rows_count(rows); i++) {
        const node_row *row = node_rows_at(rows, i);
        if (is_serving(row) && !strcmp(row->name, f->self.name) &&
            row->lease_left_ms > row->lease_ms / 2)
            return row;
    }
    return NULL;
}

typedef struct {
    fleet *fleet;
    node_row namesake; /* zeros once the node has its row */
} entry;

/* In one transaction, as nodes may start at once. */
static kvs_status enter(db *d, void *context) {
    entry *e = context;
    fleet *f = e->fleet;
    SCOPED(buf) rows = {0};
    TRY(fleet_members(f, &rows));
    const node_row *namesake = find_namesake(f, &rows);
    if (namesake) {
        e->namesake = *namesake;
        return KVS_OK;
    }
    if (f->live_count >= FLEET_MAX_NODES)
        return FAIL(KVS_TOO_LARGE, "the fleet has %d nodes, the limit", FLEET_MAX_NODES);
    node_row row = f->self;
    row.applied = f->applied;
    row.settings_stamp = f->settings_stamp;
    return node_rows_renew(d, &row, 0);
}

kvs_status members_admit_self(fleet *f) {
    node_row first = {0};
    for (uint64_t since_ms = clock_ms();; fleet_pause(since_ms)) {
        entry e = {f};
        TRY(db_write(f->db, enter, &e));
        if (!opaque_id_is_set(&e.namesake.run))
            return KVS_OK;
        if (!opaque_id_equal(&first.run, &e.namesake.run))
            first = e.namesake;
        if (first.renewals != e.namesake.renewals)
            return FAIL(KVS_CONFLICT,
                        "a running node is already named %s; set `fleet.node` to another name",
                        f->self.name);
    }
}

static const node_row *find_laggard(const buf *rows, uint64_t head) {
    for (size_t i = 0; i < node_rows_count(rows); i++) {
        const node_row *row = node_rows_at(rows, i);
        if (row->state == NODE_LIVE && row->applied < head)
            return row;
    }
    return NULL;
}

kvs_status fleet_spread(fleet *f) {
    if (!f)
        return KVS_OK;
    uint64_t head;
    TRY(change_rows_head(f->db, &head));
    for (uint64_t since_ms = clock_ms();; fleet_pause(since_ms)) {
        SCOPED(buf) rows = {0};
        TRY(fleet_members(f, &rows));
        const node_row *late = find_laggard(&rows, head);
        if (!late)
            return KVS_OK;
        if (clock_ms() - since_ms > SPREAD_LEASES * late->lease_ms + SPREAD_SLACK_MS)
            return FAIL(KVS_TIMEOUT, "node %s is behind; see `kvseal status`", late->name);
    }
}
