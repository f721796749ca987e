#include "fleet/herald.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "base/clock.h"
#include "base/diag.h"
#include "base/thread.h"
#include "db/tidings_rows.h"
#include "identity/meter.h"
#include "identity/tidings.h"

/* A node repeats what is running, and one that falls silent is taken to run nothing. */
enum { REPEAT_MS = 1000, SILENT_MS = 3000 };

/* Budgets follow the tidings. The usage table makes up for any that were missed: now and then, and
 * after a doubt until every node must have recorded its usage. */
enum { CALM_MS = 60000, EAGER_MS = METER_FLUSH_MS + 250, DOUBT_MS = 2 * EAGER_MS };

typedef struct {
    opaque_id run;
    uint64_t number, heard_ms;
    buf latest; /* whose running requests are being counted */
} peer;

struct herald {
    fleet *fleet;
    db *db;
    policies *policies;
    accounts *accounts;
    policy_snapshot *policy;
    pthread_t thread;
    latch stop;

    bool listening, interrupted;
    uint64_t number, sent_ms, listened_ms, pruned_ms;
    uint64_t caught_up_ms, doubted_ms;
    peer peers[FLEET_MAX_NODES];
};

static void drop_running(herald *h, peer *p) {
    if (p->latest.len && tidings_take(h->accounts, h->policy, buf_slice(&p->latest), TIDINGS_ENDED,
                                      limits_now()) != KVS_OK)
        diag(DIAG_WARNING, "%s", status_message());
    buf_cleanup(&p->latest);
}

/* A new run takes the place of the one that has been silent longest. */
static peer *peer_of(herald *h, const opaque_id *run) {
    peer *oldest = h->peers;
    for (peer *p = h->peers; p < h->peers + FLEET_MAX_NODES; p++) {
        if (opaque_id_equal(&p->run, run))
            return p;
        oldest = p->heard_ms < oldest->heard_ms ? p : oldest;
    }
    drop_running(h, oldest);
    *oldest = (peer){*run};
    return oldest;
}

/* What was told before this node listened may be in the usage that it has loaded. */
static kvs_status hear(void *context, const tidings_row *row) {
    herald *h = context;
    peer *p = peer_of(h, &row->run);
    if (row->number <= p->number)
        return KVS_OK;
    p->heard_ms = clock_ms();
    if (row->number != p->number + 1)
        h->doubted_ms = p->heard_ms;
    p->number = row->number;
    SCOPED(buf) copy = {0};
    buf_add(&copy, row->body);
    unsigned parts = TIDINGS_RATES | TIDINGS_RUNNING | (h->listening ? TIDINGS_SPENT : 0);
    if (buf_status(&copy) != KVS_OK ||
        tidings_take(h->accounts, h->policy, row->body, parts, limits_now()) != KVS_OK) {
        diag(DIAG_WARNING, "%s", status_message());
        return KVS_OK;
    }
    drop_running(h, p);
    p->latest = copy;
    copy = (buf){0};
    return KVS_OK;
}

/* After an interruption the others may already have found the backlog in the usage, and must not
 * count it twice. So it is left out, and a gap in the numbers sends them there. */
static kvs_status tell(herald *h) {
    SCOPED(buf) body = {0};
    bool changed;
    TRY(tidings_write(h->accounts, limits_now(), !h->interrupted, &body, &changed));
    if (!changed && (body.len == TIDINGS_HEAD || clock_ms() - h->sent_ms < REPEAT_MS))
        return KVS_OK;
    h->number += h->interrupted ? 2 : 1;
    h->sent_ms = clock_ms();
    return tidings_rows_add(h->db,
                            &(tidings_row){fleet_self(h->fleet)->run, h->number, buf_slice(&body)});
}

static kvs_status listen_to_others(herald *h) {
    TRY(tidings_rows_read(h->db, &fleet_self(h->fleet)->run, hear, h));
    if (clock_ms() - h->listened_ms >= TIDINGS_FRESH_MS)
        h->doubted_ms = clock_ms();
    h->listened_ms = clock_ms();
    h->listening = true;
    return KVS_OK;
}

static kvs_status tidy(herald *h, uint64_t now_ms) {
    if (h->sent_ms > h->pruned_ms && now_ms - h->pruned_ms >= TIDINGS_KEPT_MS) {
        TRY(tidings_rows_prune(h->db));
        h->pruned_ms = now_ms;
    }
    bool in_doubt = h->caught_up_ms < h->doubted_ms + DOUBT_MS;
    if (in_doubt ? now_ms - h->caught_up_ms < EAGER_MS
                 : now_ms - h->caught_up_ms < CALM_MS || !accounts_shared(h->accounts))
        return KVS_OK;
    TRY(accounts_catch_up(h->accounts, h->db, h->policy, clock_wall_ms() / CALENDAR_DAY_MS));
    h->caught_up_ms = now_ms;
    return KVS_OK;
}

/* A failure needs no word of its own: the lease tells of a database that is out of reach. */
static void take_turn(herald *h) {
    accounts_set_nodes(h->accounts, fleet_live_count(h->fleet));
    OWNED(policy_snapshot) before = h->policy ? policy_retain(h->policy) : NULL;
    if (policies_follow(h->policies, &h->policy) != before)
        h->doubted_ms = clock_ms(); /* nobody told of what had no limit */
    h->interrupted = tell(h) != KVS_OK || listen_to_others(h) != KVS_OK;
    if (!h->interrupted && tidy(h, clock_ms()) != KVS_OK)
        h->doubted_ms = h->caught_up_ms = clock_ms();
    if (h->interrupted)
        tidings_unheard(h->accounts, limits_now());
    else
        tidings_told(h->accounts);
    for (peer *p = h->peers; p < h->peers + FLEET_MAX_NODES; p++)
        if (p->latest.len && clock_ms() - p->heard_ms >= SILENT_MS)
            drop_running(h, p);
}

static void *run(void *context) {
    herald *h = context;
    do
        take_turn(h);
    while (!latch_wait_for(&h->stop, HERALD_MS));
    if (tell(h) != KVS_OK)
        diag(DIAG_WARNING, "other nodes were not told of the last requests: %s", status_message());
    return NULL;
}

kvs_status herald_start(fleet *f, db *d, policies *p, accounts *all, herald **out) {
    if (!f)
        return KVS_OK;
    herald *h = calloc(1, sizeof *h);
    if (!h)
        return FAIL_NO_MEMORY();
    *h = (herald){f, d, p, all, .stop = LATCH_INIT, .caught_up_ms = clock_ms()};
    accounts_set_nodes(all, fleet_live_count(f));
    kvs_status status = thread_start(&h->thread, "herald", run, h);
    if (status == KVS_OK)
        *out = h;
    else
        free(h);
    return status;
}

void herald_free(herald *h) {
    if (!h)
        return;
    latch_open(&h->stop);
    pthread_join(h->thread, NULL);
    for (size_t i = 0; i < FLEET_MAX_NODES; i++)
        buf_cleanup(&h->peers[i].latest);
    policy_release(h->policy);
    free(h);
}
