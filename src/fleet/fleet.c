/* A node's life in its fleet, and the thread that keeps its lease. */
#include "fleet/fleet_state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "audit/journal.h"
#include "audit/writer.h"
#include "base/cursor.h"
#include "base/diag.h"
#include "crypto/random.h"
#include "keys/root_outage.h"

/* One change tends to bring the next, so polling is quicker for a while after each. */
enum { POLL_MS = 50, EAGER_POLL_MS = 5, EAGER_FOR_MS = 200, RETRY_MS = 200 };
enum { RENEWALS_PER_LEASE = 4, REVIEW_MS = 1000, TIMEOUT_MIN_MS = 1000 };

/* A node counts on this much of its lease, so its clock may run a tenth slower than its peers'. */
enum { LEASE_PERCENT = 90 };

#define SLOW_OR_PAUSED "it was paused, or the database was slow to answer"

/* What the thread remembers from one round to the next. */
typedef struct {
    uint64_t reported, stamp; /* the last change and the settings that its row shows */
    uint64_t renew_at_ms, review_at_ms, eager_until_ms;
    bool failing;   /* so it must catch up before it may renew */
    bool returning; /* its lease ran out */
    bool refusing;
} keeper;

static kvs_status refresh_credentials(keyring_fleet *hooks) {
    credentials *c = CONTAINER_OF(hooks, fleet, hooks)->parts.credentials;
    return c ? credentials_follow(c) : KVS_OK;
}

kvs_status fleet_open(const settings *s, db *d, fleet **out) {
    uint64_t head;
    TRY(change_rows_head(d, &head));
    fleet *f = *out = malloc(sizeof *f);
    if (!f)
        return FAIL_NO_MEMORY();
    *f = (fleet){d,
                 {.version = KVSEAL_VERSION, .lease_ms = s->fleet.lease_ms},
                 .hooks = {.refresh = refresh_credentials},
                 .stop = LATCH_INIT,
                 .applied = head,
                 .head = head,
                 .following = PTHREAD_MUTEX_INITIALIZER,
                 .policy_applied = head,
                 .owed = OWES_REST,
                 .mutex = PTHREAD_MUTEX_INITIALIZER};
    random_fill(SPAN_OF(f->self.run));
    snprintf(f->self.name, sizeof f->self.name, "%s", s->fleet.node);
    fleet_configure(f, s);
    return KVS_OK;
}

keyring_fleet *fleet_keyring_hooks(fleet *f) {
    return f ? &f->hooks : NULL;
}

const node_row *fleet_self(const fleet *f) {
    return &f->self;
}

void fleet_configure(fleet *f, const settings *s) {
    if (!f)
        return;
    char text[96];
    snprintf(text, sizeof text, "%s %" PRIu64 " %" PRIu64, scope_level_name(s->cache.reuse),
             s->cache.retention_ms, s->cache.max_age_ms);
    digest hash = hash_of(slice_text(text));
    f->settings_stamp = cursor_u64(&(cursor){SLICE_OF(hash)}) >> 1;
    f->uncached_for_ms = s->fleet.uncached_for_ms;
}

uint64_t fleet_timeout_ms(const fleet *f) {
    return MAX(f->self.lease_ms / 2, TIMEOUT_MIN_MS);
}

kvs_status fleet_admits(const fleet *f) {
    if (!f || keyring_lease_clock_ms() < f->cached_until_ms + f->uncached_for_ms)
        return KVS_OK;
    return FAIL(KVS_UNAVAILABLE, "this node has been out of touch with its fleet for too long");
}

kvs_status fleet_check_lease(fleet *f) {
    if (fleet_is_leased(f))
        return KVS_OK;
    LOCKED(&f->mutex);
    return FAIL(KVS_UNAVAILABLE, "node %s has no lease, and regains it by itself: %s", f->self.name,
                f->problem.status != KVS_OK ? f->problem.message : SLOW_OR_PAUSED);
}

static void note_root(fleet *f) {
    uint64_t cached_ms = f->cached_until_ms, leased_ms = f->leased_until_ms;
    f->cached_until_ms = root_outage_lasts(f->parts.keyring)
                             ? MIN(cached_ms, keyring_lease_clock_ms())
                             : MAX(cached_ms, leased_ms);
}

static kvs_status extend_lease(fleet *f, keeper *k, uint64_t from_ms) {
    const fleet_parts *p = &f->parts;
    /* It ran out during this round, and the loss must be dealt with first. */
    if (!k->returning && f->leased_until_ms && !fleet_is_leased(f))
        return FAIL(KVS_TIMEOUT, SLOW_OR_PAUSED);
    if (k->returning && !p->settled(p->context))
        return FAIL(KVS_BUSY, "it is clearing its engines first");
    uint64_t until_ms = from_ms + f->self.lease_ms * LEASE_PERCENT / 100;
    bool regained = false;
    TRY(keyring_follow(p->keyring, until_ms, &regained));
    f->leased_until_ms = until_ms;
    note_root(f);
    if (!regained)
        return KVS_OK;
    LOCKED(&f->following); /* the pins of preambles went with the last lease */
    kvs_status status = p->apply(p->context, &(change_row){f->applied, CHANGE_PREAMBLES});
    f->owed |= status == KVS_OK ? 0 : OWES_REST;
    return status;
}

static kvs_status renew(fleet *f, keeper *k) {
    uint64_t from_ms = keyring_lease_clock_ms();
    node_row row = f->self;
    row.applied = f->applied;
    row.settings_stamp = f->settings_stamp;
    TRY(node_rows_renew(f->db, &row, fleet_timeout_ms(f)));
    k->reported = row.applied;
    k->stamp = row.settings_stamp;
    k->renew_at_ms = from_ms + row.lease_ms / RENEWALS_PER_LEASE;
    TRY(fleet_follow(f));
    return extend_lease(f, k, from_ms);
}

static kvs_status run_round(fleet *f, keeper *k) {
    TRY(fleet_follow(f));
    uint64_t now_ms = keyring_lease_clock_ms();
    if (f->applied != k->reported)
        k->eager_until_ms = now_ms + EAGER_FOR_MS;
    bool has_news = f->applied != k->reported || f->settings_stamp != k->stamp;
    if (k->failing || has_news || now_ms >= k->renew_at_ms)
        TRY(renew(f, k));
    if (now_ms < k->review_at_ms)
        return KVS_OK;
    k->review_at_ms = now_ms + MIN(REVIEW_MS, f->self.lease_ms / RENEWALS_PER_LEASE);
    return members_review(f);
}

static void note_result(fleet *f, keeper *k, kvs_status status) {
    k->failing = status != KVS_OK;
    LOCKED(&f->mutex);
    outcome_save(&f->problem, status);
}

static void note_standing(fleet *f, keeper *k) {
    audit_log *log = f->parts.log;
    bool leased = fleet_check_lease(f) == KVS_OK;
    if (!leased && !k->returning) {
        audit_alert(log, "lease-lost", "requests run uncached: %s", status_message());
        f->losses++;
        follow_afresh(f);
    } else if (leased && k->returning) {
        diag(DIAG_INFO, "the lease is regained, and requests are cached again");
        audit_count(log, &(audit_record){"lease-regained"});
    }
    k->returning = !leased;
    note_root(f);
    bool refusing = fleet_admits(f) != KVS_OK;
    if (refusing && !k->refusing)
        audit_alert(log, "fleet-refusing",
                    "requests are refused: this node has been without its lease or the root for "
                    "longer than fleet.uncached_for; `kvseal status` gives the cause");
    k->refusing = refusing;
}

static uint64_t rest_ms(const fleet *f, const keeper *k) {
    if (k->failing)
        return RETRY_MS;
    if (f->applied != k->reported)
        return 0;
    return keyring_lease_clock_ms() < k->eager_until_ms ? EAGER_POLL_MS : POLL_MS;
}

static void *keep_lease(void *context) {
    fleet *f = context;
    keeper k = {f->applied};
    while (!latch_wait_for(&f->stop, rest_ms(f, &k))) {
        note_standing(f, &k);
        note_result(f, &k, run_round(f, &k));
    }
    return NULL;
}

kvs_status fleet_join(fleet *f, const fleet_parts *parts) {
    f->parts = *parts;
    f->self.serves = parts->serves;
    digest origin = hash_of(slice_text(writer_journal(audit_writer(parts->log))->origin));
    memcpy(&f->self.folder, &origin, sizeof f->self.folder);
    if (parts->serves)
        TRY(members_admit_self(f));
    f->cached_until_ms = keyring_lease_clock_ms();
    keeper first = {0};
    note_result(f, &first, run_round(f, &first));
    TRY(thread_start(&f->thread, "fleet", keep_lease, f));
    f->started = true;
    return KVS_OK;
}

void fleet_leave(fleet *f) {
    if (!f || !f->started)
        return;
    latch_open(&f->stop);
    pthread_join(f->thread, NULL);
    f->started = false;
    if (node_rows_stop(f->db, &f->self.run, fleet_timeout_ms(f)) != KVS_OK)
        diag(DIAG_WARNING, "cannot give up the lease, so it runs out: %s", status_message());
}

void fleet_free(fleet *f) {
    if (f)
        buf_cleanup(&f->sightings);
    free(f);
}
