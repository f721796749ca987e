#include "fleet/shipper.h"

#include <stdlib.h>

#include "audit/bookend.h"
#include "audit/continuity.h"
#include "base/clock.h"
#include "base/diag.h"
#include "base/thread.h"
#include "fleet/shipped.h"
#include "fleet/witness.h"

enum { PERIOD_MS = 1000, FLUSH_MS = 30000, PARTING_MS = 5000 };

struct shipper {
    const settings *settings;
    db *db;
    audit_log *log;
    pthread_t thread;
    bool started;
    latch stop;

    pthread_mutex_t mutex; /* guards the rest */
    char origin[CHECKPOINT_ORIGIN_MAX];
    bool placed; /* the next three are where the database's copy ends */
    buf note;    /* its checkpoint */
    record_chain chain;
    uint64_t offset;  /* in its segment, of the next record */
    uint64_t shipped; /* the most that the database was seen to hold */
    uint64_t first_kept;
};

kvs_status shipper_publish(shipper *s, const jwk_set *keys) {
    for (size_t i = 0; s && i < keys->count; i++) {
        SCOPED(buf) text = {0};
        buf_u8(&text, '{');
        jwk_set_write(&(jwk_set){&keys->keys[i], 1}, JWK_PUBLIC, &text);
        buf_u8(&text, '}');
        TRY(buf_status(&text));
        TRY(log_rows_add_key(s->db, slice_text(s->origin), slice_text(keys->keys[i].kid),
                             buf_slice(&text)));
    }
    return KVS_OK;
}

typedef struct {
    shipper *shipper;
    log_snapshot log;
    bool start_over;
} trip;

static void trip_cleanup(trip *r) {
    log_snapshot_cleanup(&r->log);
}

static kvs_status check_prefix(const trip *r, const log_row *row) {
    checkpoint theirs;
    if (checkpoint_verify(row->checkpoint, audit_keys(r->shipper->log), &theirs) != KVS_OK ||
        theirs.size != row->records || !slice_is(row->origin, theirs.origin))
        return FAIL(KVS_TAMPERED, "its row in the table `logs` was changed; save that as evidence "
                                  "and delete it, and the log is shipped again");
    kvs_status status = continuity_check_folder(&r->log.folder, &theirs, &r->log.head);
    if (status != KVS_TAMPERED)
        return status;
    return FAIL(KVS_CONFLICT,
                "the database holds records of the log %s that %s lacks, so this folder is a copy "
                "or an older snapshot; give the node an empty fleet.folder",
                theirs.origin, r->log.folder.path);
}

/* Finds the place to go on from, unless the row is as this shipper left it. */
static kvs_status take_row(void *context, const log_row *row) {
    trip *r = context;
    shipper *s = r->shipper;
    if (s->placed && !row->retirement.len && row->records == s->chain.tree.size &&
        slice_equal(row->checkpoint, buf_slice(&s->note)))
        return KVS_OK;
    s->placed = false;
    if (row->checkpoint.len)
        TRY(check_prefix(r, row));
    if (row->records < s->shipped)
        audit_alert(s->log, "shipped-log-shortened",
                    "the database lost records of this node's log, which are shipped again");
    s->shipped = row->records;
    r->start_over = !row->checkpoint.len || row->retirement.len || row->records < r->log.first;
    uint64_t next = r->start_over ? r->log.first : row->records;
    s->first_kept = r->start_over ? next : row->first_kept;
    buf_clear(&s->note);
    buf_add(&s->note, r->start_over ? (slice){0} : row->checkpoint);
    TRY(buf_status(&s->note));
    SCOPED(log_reader) reader = {.folder = &r->log.folder};
    TRY(log_reader_seek(&reader, next));
    s->chain = reader.chain;
    s->offset = reader.offset;
    TRY(shipper_publish(s, audit_keys(s->log)));
    TRY(log_rows_trim(s->db, row->origin, s->first_kept, r->start_over));
    s->shipped = next;
    s->placed = true;
    return KVS_OK;
}

static kvs_status keep_line(void *out, slice line) {
    buf_add(out, line);
    return buf_status(out);
}

/* A part stays inside one segment, so that pruning takes whole parts. */
static kvs_status read_part(const shipper *s, log_reader *reader, uint64_t size, buf *out) {
    if (s->offset) {
        char path[PATH_MAX];
        TRY(folder_segment(reader->folder, s->chain.tree.size, path));
        TRY(lines_open(&reader->segment, path, LINES_EXACT));
        if (fseeko(reader->segment.file, (off_t)s->offset, SEEK_SET) != 0)
            return FAIL_ERRNO("cannot read %s", path);
    }
    do {
        slice line;
        TRY(log_reader_next(reader, &line, NULL));
        buf_add(out, line);
        buf_u8(out, '\n');
    } while (reader->chain.tree.size < size && reader->offset && out->len < SHIPPED_PART_BYTES);
    return buf_status(out);
}

/* Each part gets a checkpoint of its own, so whatever has arrived can be verified. */
static kvs_status ship_part(shipper *s, const log_snapshot *log) {
    SCOPED(log_reader) reader = {&log->folder, s->chain, .offset = s->offset};
    SCOPED(buf) opening = {0};
    SCOPED(buf) text = {0};
    SCOPED(buf) note = {0};
    TRY(bookend_send_opening(&(line_sink){keep_line, &opening}, &s->chain));
    TRY(read_part(s, &reader, log->head.size, &text));
    TRY(log_reader_prove(&reader, &log->head));
    checkpoint head = log->head;
    head.size = reader.chain.tree.size;
    head.root = merkle_root(&reader.chain.tree);
    TRY(checkpoint_sign(&head, audit_keys(s->log), &note));
    TRY(log_rows_extend(s->db, slice_text(s->origin), buf_slice(&s->note),
                        &(log_part){s->chain.tree.size, head.size, buf_slice(&opening),
                                    buf_slice(&text), buf_slice(&note)}));
    buf before = s->note;
    s->note = note;
    note = before;
    s->chain = reader.chain;
    s->offset = reader.offset;
    s->shipped = head.size;
    return KVS_OK;
}

static kvs_status begin_trip(shipper *s, trip *r) {
    TRY(folder_snapshot(s->settings->state, audit_keys(s->log), &r->log));
    if (!*s->origin)
        memcpy(s->origin, r->log.head.origin, sizeof s->origin);
    return log_rows_call(s->db, slice_text(s->origin), slice_text(s->settings->fleet.node),
                         take_row, r);
}

static kvs_status ship(shipper *s, uint64_t within_ms) {
    LOCKED(&s->mutex);
    uint64_t deadline = clock_ms() + within_ms;
    SCOPED(trip) r = {s};
    TRY(begin_trip(s, &r));
    while (s->chain.tree.size < r.log.head.size) {
        TRY(ship_part(s, &r.log));
        if (s->chain.tree.size < r.log.head.size && clock_ms() > deadline)
            return FAIL(KVS_BUSY, "it is still catching up; try again later");
    }
    /* Only now does the database hold the record that vouches for the pruning. */
    if (s->first_kept < r.log.first) {
        TRY(log_rows_trim(s->db, slice_text(s->origin), r.log.first, false));
        s->first_kept = r.log.first;
    }
    return KVS_OK;
}

kvs_status shipper_flush(shipper *s) {
    TRY_IN(s ? ship(s, FLUSH_MS) : KVS_OK, "cannot ship this node's log");
    return KVS_OK;
}

static void *keep_shipping(void *context) {
    shipper *s = context;
    SCOPED(buf) witnessed = {0};
    uint64_t lease_ms = s->settings->fleet.lease_ms, witness_at = 0;
    for (kvs_status before = KVS_OK;
         !latch_wait_for(&s->stop, before == KVS_BUSY ? 1 : PERIOD_MS);) {
        kvs_status status = ship(s, PERIOD_MS);
        if (status == KVS_OK && clock_ms() >= witness_at) {
            witness_at = clock_ms() + lease_ms;
            status = witness_departed(s->db, s->log, lease_ms, &witnessed);
        }
        if (status != KVS_OK && status != KVS_BUSY && status != before)
            audit_alert(s->log, "log-unshipped", "the log is kept here, and not shipped: %s",
                        status_message());
        before = status;
    }
    return NULL;
}

kvs_status shipper_start(shipper *s) {
    if (!s)
        return KVS_OK;
    TRY(thread_start(&s->thread, "shipper", keep_shipping, s));
    s->started = true;
    return KVS_OK;
}

kvs_status shipper_open(const settings *values, db *d, audit_log *log, shipper **out) {
    if (!settings_in_fleet(values))
        return KVS_OK;
    OWNED(shipper) s = malloc(sizeof *s);
    if (!s)
        return FAIL_NO_MEMORY();
    *s = (shipper){settings_retain(values), d, log, .stop = LATCH_INIT,
                   .mutex = PTHREAD_MUTEX_INITIALIZER};
    SCOPED(trip) r = {s};
    kvs_status status = begin_trip(s, &r);
    /* A changed row must not keep away the commands that examine it. */
    TRY(status == KVS_TAMPERED ? shipper_publish(s, audit_keys(log)) : status);
    *out = TAKE(s);
    return KVS_OK;
}

void shipper_free(shipper *s) {
    if (!s)
        return;
    latch_open(&s->stop);
    if (s->started)
        pthread_join(s->thread, NULL);
    outcome callers;
    outcome_save(&callers, KVS_IO);
    if (s->placed && (audit_sync(s->log) != KVS_OK || ship(s, PARTING_MS) != KVS_OK ||
                      log_rows_leave(s->db, slice_text(s->origin)) != KVS_OK))
        diag(DIAG_WARNING, "the end of the log is only in %s until the next start: %s",
             s->settings->state, status_message());
    status_set("%s", callers.message);
    buf_cleanup(&s->note);
    settings_release(s->settings);
    free(s);
}
