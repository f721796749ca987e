#include "erase/roll_call.h"

#include "base/clock.h"
#include "erase/crew.h"
#include "erase/notice.h"
#include "json/tree.h"
#include "json/write.h"

/* Enough for a purge, which lets running requests end and restarts the engine. */
enum { WAIT_MS = 10 * 60 * 1000 };

/* In a larger fleet a place that holds for all who acknowledged does not name them. */
enum { ALWAYS_NAMED = 16 };

static const struct {
    const char *outcome, *cause;
    certificate_place place;
} ABSENT[NODE_STATES] = {
    [NODE_LAPSED] = {"lease-expired",
                     "its lease had run out",
                     {"node memory and engines", PLACE_NOT_COVERED,
                      "The node did not answer, and its lease ran out, so it opens no block and "
                      "reuses no state. If it is still running, its memory may hold the keys, and "
                      "its engines the state, until it returns and clears them."}},
    [NODE_STOPPED] = {"stopped",
                      "it is stopped",
                      {"node engines", PLACE_NOT_COVERED,
                       "The node had stopped, so its engines were not observed. Those that it "
                       "started itself ended with it."}},
};

typedef struct {
    const erase_context *context;
    erase_notice notice;
    buf members;     /* of node_row */
    buf answered;    /* the runs that have acknowledged */
    json_t *reports; /* of servers, each with "name" added */
} roll;

static void roll_cleanup(roll *r) {
    buf_cleanup(&r->members);
    buf_cleanup(&r->answered);
    json_decref(r->reports);
}

static kvs_status claim(db *d, void *context) {
    roll *r = context;
    return ack_rows_claim(d, &r->notice.erasure, &fleet_self(r->context->fleet)->run);
}

static kvs_status announce(db *d, void *context) {
    roll *r = context;
    TRY(claim(d, r));
    TRY(ack_rows_mark_announced(d, &r->notice.erasure.id));
    SCOPED(buf) body = {0};
    notice_write(&r->notice, &body);
    TRY(buf_status(&body));
    return change_rows_append(d, CHANGE_ERASURE, buf_slice(&body));
}

static kvs_status take_ack(void *context, const ack_row *row) {
    roll *r = context;
    buf_add(&r->answered, SLICE_OF(row->run));
    if (!row->name.len)
        return buf_status(&r->answered);
    json_auto_t *report = NULL;
    TRY_IN(jtree_parse(row->report, &report), "a node's acknowledgement is damaged");
    json_t *name = json_stringn((const char *)row->name.ptr, row->name.len);
    if (json_object_set_new(report, "name", name) || json_array_append(r->reports, report))
        return FAIL_NO_MEMORY();
    return buf_status(&r->answered);
}

static bool has_answered(const roll *r, const opaque_id *run) {
    for (size_t at = 0; at < r->answered.len; at += sizeof *run)
        if (memcmp(r->answered.ptr + at, run, sizeof *run) == 0)
            return true;
    return false;
}

/* Leaves *awaited NULL if nobody is. */
static kvs_status look(roll *r, const node_row **awaited) {
    buf_clear(&r->members);
    buf_clear(&r->answered);
    json_array_clear(r->reports);
    TRY(fleet_members(r->context->fleet, &r->members));
    TRY(ack_rows_each(r->context->db, &r->notice.erasure.id, take_ack, r));
    for (size_t i = 0; i < node_rows_count(&r->members); i++) {
        const node_row *row = node_rows_at(&r->members, i);
        if (row->state == NODE_LIVE && !has_answered(r, &row->run))
            *awaited = row;
    }
    return KVS_OK;
}

/* An erasure that another node has finished has no acknowledgements, so the claim is repeated. */
static kvs_status await_all(roll *r) {
    enum { CLAIM_MS = 1000 };
    uint64_t since_ms = clock_ms(), claimed_ms = since_ms;
    for (;; fleet_pause(since_ms)) {
        const node_row *awaited = NULL;
        TRY(look(r, &awaited));
        if (!awaited || clock_ms() - claimed_ms > CLAIM_MS) {
            TRY(db_write(r->context->db, claim, r));
            claimed_ms = clock_ms();
        }
        if (!awaited)
            return KVS_OK;
        if (clock_ms() - since_ms > WAIT_MS || crew_is_stopping(r->context->crew))
            return FAIL(KVS_TIMEOUT, "node %s has not acknowledged it", awaited->name);
    }
}

static void note_unpurged(buf *unpurged, slice node, slice model, slice cause) {
    if (!unpurged)
        return;
    jwrite_open(unpurged, NULL, '{');
    jwrite_slice(unpurged, "node", node);
    jwrite_slice(unpurged, "model", model);
    jwrite_slice(unpurged, "cause", cause);
    buf_u8(unpurged, '}');
}

static kvs_status add_report(const json_t *report, buf *unpurged, buf *nodes, places *out) {
    slice name = jtree_text(report, "name");
    jwrite_open(nodes, NULL, '{');
    jwrite_slice(nodes, "name", name);
    jwrite_text(nodes, "outcome", "acknowledged");
    jwrite_slice(nodes, "time", jtree_text(report, "time"));
    const json_t *record = json_object_get(report, "record");
    if (record)
        jwrite_u64(nodes, "record", (uint64_t)json_integer_value(record));
    buf_u8(nodes, '}');
    const json_t *items = json_object_get(report, "places");
    for (size_t i = 0; i < json_array_size(items); i++) {
        certificate_place place;
        TRY(certificate_read_place(json_array_get(items, i), &place));
        TRY(places_add(out, &place, name));
    }
    items = json_object_get(report, "unpurged");
    for (size_t i = 0; i < json_array_size(items); i++)
        note_unpurged(unpurged, name, jtree_text(json_array_get(items, i), "model"),
                      jtree_text(json_array_get(items, i), "cause"));
    return KVS_OK;
}

/* A run that has answered speaks for itself, and for those that it succeeds. */
static bool is_absent(const roll *r, const node_row *row) {
    for (size_t i = 0; i < node_rows_count(&r->members); i++) {
        const node_row *other = node_rows_at(&r->members, i);
        if (has_answered(r, &other->run) && node_row_succeeds(other, row))
            return false;
    }
    return row->serves;
}

static kvs_status add_absent(const node_row *row, buf *unpurged, buf *nodes, places *out) {
    jwrite_open(nodes, NULL, '{');
    jwrite_text(nodes, "name", row->name);
    jwrite_text(nodes, "outcome", ABSENT[row->state].outcome);
    buf_u8(nodes, '}');
    note_unpurged(unpurged, slice_text(row->name), SLICE("*"),
                  slice_text(ABSENT[row->state].cause));
    return places_add(out, &ABSENT[row->state].place, slice_text(row->name));
}

static kvs_status sum_up(const roll *r, buf *unpurged, buf *nodes, places *out) {
    size_t count = json_array_size(r->reports);
    TRY(places_observe_shared(r->context, out));
    for (size_t i = 0; i < count; i++)
        TRY(add_report(json_array_get(r->reports, i), unpurged, nodes, out));
    for (size_t i = 0; i < out->count && count > ALWAYS_NAMED; i++)
        if (out->items[i].node_count == count)
            out->items[i].node_count = 0;
    for (size_t i = 0; i < node_rows_count(&r->members); i++)
        if (is_absent(r, node_rows_at(&r->members, i)))
            TRY(add_absent(node_rows_at(&r->members, i), unpurged, nodes, out));
    TRY(buf_status(nodes));
    return unpurged ? buf_status(unpurged) : KVS_OK;
}

kvs_status roll_call_run(const erase_context *context, const erasure_row *row, buf *unpurged,
                         buf *nodes, places *out) {
    SCOPED(roll)
    r = {context,
         {{row->id, unpurged != NULL},
          row->user,
          row->session,
          slice_text(row->org),
          slice_text(row->project)},
         .reports = json_array()};
    if (!r.reports)
        return FAIL_NO_MEMORY();
    TRY(db_write(context->db, announce, &r));
    TRY(await_all(&r));
    return sum_up(&r, unpurged, nodes, out);
}
