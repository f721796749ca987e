/* Keeping the keys in memory equal to the database, which other nodes of a fleet change too. */
#include "identity/credentials_state.h"

#include "db/change_rows.h"

kvs_status credentials_announce(db *d, const snapshot *changed) {
    opaque_id ids[CHANGE_BODY_MAX / sizeof(opaque_id)] = {0};
    size_t count = changed->count <= COUNT_OF(ids) ? changed->count : 0;
    for (size_t i = 0; i < count; i++)
        ids[i] = changed->rows[i]->id;
    return changed->count
               ? change_rows_append(d, CHANGE_CREDENTIALS, slice_make(ids, count * sizeof *ids))
               : KVS_OK;
}

kvs_status credentials_load(credentials *c) {
    uint64_t head;
    TRY(change_rows_head(c->db, &head));
    SCOPED(snapshot) next = {0};
    kvs_status status = snapshot_load(c->db, &next);
    if (status == KVS_OK) {
        credentials_publish(c, &next);
        c->applied = head;
    }
    for (size_t i = 0; i < next.count; i++)
        free(next.rows[i]);
    return status;
}

static kvs_status copy_row(void *out, const credential_row *row) {
    return snapshot_copy_row(row, out);
}

static kvs_status follow_key(credentials *c, const opaque_id *id) {
    OWNED(credential_row) stored = NULL;
    TRY(credential_rows_find(c->db, id, copy_row, &stored));
    const credential_row *held = snapshot_find(&c->current, id);
    if (!stored == !held)
        return KVS_OK;
    SCOPED(snapshot) next = {0};
    TRY(stored ? snapshot_with(&c->current, stored, &next)
               : snapshot_filter(&c->current, &(selection){.id = *id}, false, &next));
    credentials_publish(c, &next);
    stored = (credential_row *)held; /* the snapshot takes the one and gives up the other */
    return KVS_OK;
}

kvs_status credentials_follow_held(credentials *c) {
    if (!db_is_shared(c->db))
        return KVS_OK;
    SCOPED(change_batch) batch = {0};
    TRY(change_rows_after(c->db, c->applied, 0, &batch));
    if (batch.missed)
        return credentials_load(c);
    change_row row;
    for (slice rest = buf_slice(&batch.bytes); change_batch_next(&rest, &row);) {
        if (row.kind != CHANGE_CREDENTIALS)
            continue;
        if (!row.body.len)
            return credentials_load(c);
        for (opaque_id id; row.body.len >= sizeof id; row.body = slice_after(row.body, sizeof id)) {
            memcpy(&id, row.body.ptr, sizeof id);
            TRY(follow_key(c, &id));
        }
    }
    c->applied = batch.head;
    return KVS_OK;
}

kvs_status credentials_follow(credentials *c) {
    LOCKED(&c->changing);
    return credentials_follow_held(c);
}

kvs_status credentials_reload(credentials *c) {
    LOCKED(&c->changing);
    return credentials_load(c);
}
