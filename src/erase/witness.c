#include "erase/witness.h"

#include "base/clock.h"
#include "base/diag.h"
#include "db/ack_rows.h"
#include "erase/places.h"
#include "json/write.h"

/* As the members "places" and "unpurged". */
static kvs_status observe(const erase_context *context, bool purge, buf *out) {
    SCOPED(places) seen = {0};
    SCOPED(buf) unpurged = {0};
    if (fleet_self(context->fleet)->serves)
        TRY(places_observe_node(context, purge ? &unpurged : NULL, &seen));
    certificate_write_places(seen.items, seen.count, out);
    jwrite_open(out, "unpurged", '[');
    buf_add(out, buf_slice(&unpurged));
    buf_u8(out, ']');
    return buf_status(out);
}

static kvs_status insert_ack(db *d, void *row) {
    return ack_rows_insert(d, row);
}

/* A log that cannot be written does not hold up the fleet: the report then names no record. */
static kvs_status acknowledge(const erase_context *context, const opaque_id *id, slice observed) {
    const node_row *self = fleet_self(context->fleet);
    SCOPED(buf) details = {0};
    jwrite_hex(&details, "id", SLICE_OF(*id));
    jwrite_raw(&details, NULL, observed);
    TRY(buf_status(&details));
    SCOPED(buf) report = {0};
    buf_u8(&report, '{');
    jwrite_time(&report, "time", clock_wall_ms());
    uint64_t index;
    if (self->serves) {
        audit_record record = {"erasure-applied", .details = buf_slice(&details)};
        if (audit_append_synced(context->log, &record, &index) == KVS_OK)
            jwrite_u64(&report, "record", index);
        else
            diag(DIAG_WARNING, "cannot log this node's part in an erasure: %s", status_message());
    }
    jwrite_raw(&report, NULL, observed);
    buf_u8(&report, '}');
    TRY(buf_status(&report));
    slice name = slice_text(self->serves ? self->name : "");
    return db_write(context->db, insert_ack, &(ack_row){*id, self->run, name, buf_slice(&report)});
}

static bool is_repeated(const owner_row *rows, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (opaque_id_equal(&rows[i].id, &rows[index].id))
            return true;
    return false;
}

kvs_status witness_run(const erase_context *context, buf *batch, bool unsure) {
    size_t told = batch->len;
    if (unsure)
        TRY(ack_rows_owed(context->db, &fleet_self(context->fleet)->run, batch));
    /* The database may name an erasure that this node has not followed yet. */
    if (batch->len > told)
        TRY(fleet_follow(context->fleet));
    const owner_row *rows = (const owner_row *)(const void *)batch->ptr;
    size_t count = batch->len / sizeof *rows;
    bool purge = false;
    for (size_t i = 0; i < count; i++)
        purge |= rows[i].purge;
    SCOPED(buf) observed = {0};
    TRY(observe(context, purge, &observed));
    for (size_t i = 0; i < count; i++)
        if (!is_repeated(rows, i))
            TRY(acknowledge(context, &rows[i].id, buf_slice(&observed)));
    return KVS_OK;
}
