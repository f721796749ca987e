#include "identity/meter.h"

#include <stdlib.h>

#include "base/table.h"
#include "base/thread.h"
#include "crypto/hash.h"
#include "crypto/random.h"

typedef struct {
    digest name;
    usage_row row; /* points into `text` */
    uint8_t text[];
} tally;

typedef struct {
    pthread_mutex_t mutex; /* its loop shares it only with the swap, once a flush */
    table open;
    _Atomic size_t count;
    table batch; /* under `flushing`; kept as it is until it is known to be committed */
} meter_tray;

struct meter {
    db *db;
    audit_log *log;
    opaque_id seed; /* tenants choose the names */
    pthread_t thread;
    bool started;
    latch stop;

    pthread_mutex_t flushing;
    opaque_id batch_id; /* unset while there is no batch */
    opaque_id previous_id;

    size_t tray_count;
    meter_tray trays[];
};

static digest name_of(const meter *m, const usage_row *row) {
    const slice parts[] = {SLICE_OF(m->seed), SLICE_OF(row->day), row->org,
                           row->project,      row->key,           row->model};
    hasher h;
    hash_start(&h);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hash_add_field(&h, parts[i]);
    return hash_finish(&h);
}

static bool has_name(const void *entry, const void *name) {
    return memcmp(&((const tally *)entry)->name, name, sizeof(digest)) == 0;
}

static kvs_status add_tally(meter_tray *tray, const digest *name, const usage_row *row) {
    tally *t = malloc(sizeof *t + row->org.len + row->project.len + row->key.len + row->model.len);
    if (!t)
        return FAIL_NO_MEMORY();
    t->name = *name;
    t->row = *row;
    slice *parts[] = {&t->row.org, &t->row.project, &t->row.key, &t->row.model};
    uint8_t *at = t->text;
    for (size_t i = 0; i < COUNT_OF(parts); at += parts[i++]->len)
        parts[i]->ptr = memcpy(at, parts[i]->ptr, parts[i]->len);
    kvs_status status = table_insert(&tray->open, digest_u64(name), t);
    if (status != KVS_OK)
        free(t);
    tray->count = tray->open.count;
    return status;
}

void meter_add(meter *m, size_t tray, const usage_row *row) {
    digest name = name_of(m, row);
    meter_tray *to = &m->trays[tray];
    LOCKED(&to->mutex);
    tally *t = table_find(&to->open, digest_u64(&name), has_name, &name);
    for (size_t i = 0; t && i < USAGE_COUNTS; i++)
        t->row.counts[i] += row->counts[i];
    if (!t && add_tally(to, &name, row) != KVS_OK)
        audit_alert(m->log, "usage-lost", "a request was not metered: %s", status_message());
}

kvs_status meter_has_room(const meter *m, size_t tray) {
    if (m->trays[tray].count < METER_TRAY_ROWS)
        return KVS_OK;
    return FAIL(KVS_UNAVAILABLE, "usage cannot be recorded as fast as it comes; try again");
}

static void free_tallies(table *t) {
    for (size_t i = 0; i < t->capacity; i++)
        free(t->cells[i].entry);
    table_cleanup(t);
    *t = (table){0};
}

static kvs_status write_batch(db *d, void *context) {
    const meter *m = context;
    bool repeated;
    TRY(usage_rows_mark(d, &m->batch_id, &m->previous_id, &repeated));
    for (size_t i = 0; i < m->tray_count && !repeated; i++) {
        const table *batch = &m->trays[i].batch;
        for (size_t at = 0; at < batch->capacity; at++)
            if (batch->cells[at].entry)
                TRY(usage_rows_add(d, &((const tally *)batch->cells[at].entry)->row));
    }
    return KVS_OK;
}

static kvs_status commit_batch(meter *m) {
    if (!opaque_id_is_set(&m->batch_id))
        return KVS_OK;
    TRY_IN(db_write(m->db, write_batch, m), "cannot record usage");
    for (size_t i = 0; i < m->tray_count; i++)
        free_tallies(&m->trays[i].batch);
    m->previous_id = m->batch_id;
    m->batch_id = (opaque_id){0};
    return KVS_OK;
}

static bool swap_tray(meter_tray *tray) {
    LOCKED(&tray->mutex);
    if (!tray->open.count)
        return false;
    tray->batch = tray->open;
    tray->open = (table){0};
    tray->count = 0;
    return true;
}

kvs_status meter_flush(meter *m) {
    LOCKED(&m->flushing);
    TRY(commit_batch(m));
    bool any = false;
    for (size_t i = 0; i < m->tray_count; i++)
        any |= swap_tray(&m->trays[i]);
    if (any)
        random_fill(SPAN_OF(m->batch_id));
    return commit_batch(m);
}

static void *flush_regularly(void *context) {
    meter *m = context;
    for (bool was_working = true; !latch_wait_for(&m->stop, METER_FLUSH_MS);) {
        bool working = meter_flush(m) == KVS_OK;
        if (was_working && !working)
            audit_alert(m->log, "usage-unwritable", "%s", status_message());
        was_working = working;
    }
    return NULL;
}

kvs_status meter_open(db *d, audit_log *log, size_t trays, meter **out) {
    OWNED(meter) m = calloc(1, sizeof *m + trays * sizeof(meter_tray));
    if (!m)
        return FAIL_NO_MEMORY();
    *m = (meter){d, log, .stop = LATCH_INIT, .flushing = PTHREAD_MUTEX_INITIALIZER};
    random_fill(SPAN_OF(m->seed));
    for (; m->tray_count < trays; m->tray_count++)
        pthread_mutex_init(&m->trays[m->tray_count].mutex, NULL);
    TRY(thread_start(&m->thread, "meter", flush_regularly, m));
    m->started = true;
    *out = TAKE(m);
    return KVS_OK;
}

void meter_free(meter *m) {
    if (!m)
        return;
    latch_open(&m->stop);
    if (m->started)
        pthread_join(m->thread, NULL);
    if (meter_flush(m) != KVS_OK)
        audit_alert(m->log, "usage-lost", "the latest usage is lost: %s", status_message());
    for (size_t i = 0; i < m->tray_count; i++) {
        free_tallies(&m->trays[i].open);
        free_tallies(&m->trays[i].batch);
    }
    free(m);
}
