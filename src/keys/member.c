/* A node as the fleet's writer. The lock only keeps writers from wasting each other's work, so it
 * may be taken from one that is silent. What keeps them safe is that each write names its token. */
#include "keys/member.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "crypto/random.h"
#include "db/page_rows.h"

enum { PATIENCE_MS = 3000, WAIT_MAX_MS = 15000, POLL_MIN_US = 500, POLL_MAX_US = 16000 };

static uint64_t random_mark(void) {
    return 1 + random_below(INT64_MAX - 1);
}

static kvs_status read_page(page_store *store, uint32_t id, buf *out) {
    return tree_snapshot_page(CONTAINER_OF(store, keyring, store)->member->snapshot, id, out);
}

typedef struct {
    member *member;
    const page_batch *batch;
    tree_head next;
} committing;

/* The fence comes first, so that a deposed writer sends the database no page. */
static kvs_status put_batch(db *d, void *context) {
    const committing *c = context;
    TRY(tree_rows_advance(d, &c->next, c->member->seen.stamp));
    if (c->batch->replaces_all)
        TRY(page_rows_clear(d));
    for (const sealed_page *it = c->batch->pages; it < c->batch->pages + c->batch->count; it++)
        TRY(tree_rows_put_page(d, c->next.number, it->id, buf_slice(&it->sealed)));
    return KVS_OK;
}

static kvs_status commit_pages(page_store *store, const page_batch *batch) {
    keyring *k = CONTAINER_OF(store, keyring, store);
    member *m = k->member;
    committing c = {m, batch,
                    (tree_head){.tree = batch->replaces_all ? random_mark() : m->seen.tree,
                                .number = m->seen.number + 1,
                                .stamp = random_mark(),
                                .erasures = m->seen.erasures + m->erasing,
                                .writer = m->token}};
    TRY(db_write(k->options.db, put_batch, &c));
    m->head = m->seen = c.next;
    m->erasing = false;
    return KVS_OK;
}

typedef struct {
    uint64_t token;
    slice names;
} naming;

static kvs_status put_names(db *d, void *context) {
    const naming *n = context;
    return tree_rows_put_root_names(d, n->token, n->names);
}

static kvs_status record_names(root_recorder *recorder, slice names) {
    member *m = CONTAINER_OF(recorder, member, recorder);
    m->names_known = false;
    return db_write(m->keyring->options.db, put_names, &(naming){m->token, names});
}

kvs_status member_new(keyring *k, member **out) {
    if (!k->options.root->adopt)
        return FAIL(KVS_INVALID, ROOT_NOT_SHARED);
    member *m = malloc(sizeof *m);
    if (!m)
        return FAIL_NO_MEMORY();
    keyring_fleet *hooks = k->options.fleet;
    *m = (member){.keyring = k,
                  .hooks = hooks,
                  .patience_ms = hooks->patience_ms ? hooks->patience_ms : PATIENCE_MS,
                  .recorder = {record_names},
                  .tenure = PTHREAD_MUTEX_INITIALIZER,
                  .lapsed = true};
    k->store = (page_store){read_page, commit_pages};
    k->pins.lease_clock_ms = hooks->clock_ms ? hooks->clock_ms : keyring_lease_clock_ms;
    *out = m;
    return KVS_OK;
}

void member_free(member *m) {
    if (m)
        buf_cleanup(&m->root_names);
    free(m);
}

uint64_t member_silent_beat(member *m, const tree_head *head) {
    uint64_t now_ms = m->keyring->pins.lease_clock_ms();
    LOCKED(&m->keyring->mutex);
    if (m->beat != head->beat) {
        m->beat = head->beat;
        m->beat_since_ms = now_ms;
    }
    return now_ms - m->beat_since_ms >= m->patience_ms ? head->beat : 0;
}

typedef struct {
    uint64_t token, former, silent;
    bool taken;
} claim;

static kvs_status put_claim(db *d, void *context) {
    claim *c = context;
    return tree_rows_lock(d, c->token, c->former, c->silent, &c->taken);
}

static kvs_status await_vacancy(member *m, uint64_t give_up_ms, uint64_t *silent) {
    for (uint64_t pause_us = POLL_MIN_US;; pause_us = MIN(2 * pause_us, POLL_MAX_US)) {
        if (clock_ms() >= give_up_ms)
            return FAIL(KVS_BUSY, "other nodes have kept it locked for %d seconds; try again",
                        WAIT_MAX_MS / 1000);
        usleep((useconds_t)(pause_us / 2 + random_below(pause_us)));
        SCOPED(tree_snapshot) now = {0};
        TRY(tree_rows_read(m->keyring->options.db, 0, TREE_NO_PAGES, &now));
        if (!now.head.writer || (*silent = member_silent_beat(m, &now.head)))
            return KVS_OK;
    }
}

/* A lock that this node failed to give back is its own to take. */
static kvs_status acquire(member *m) {
    claim c = {random_mark(), m->token};
    m->token = c.token;
    for (uint64_t give_up_ms = clock_ms() + WAIT_MAX_MS;;) {
        TRY(db_write(m->keyring->options.db, put_claim, &c));
        if (c.taken)
            return KVS_OK;
        TRY(await_vacancy(m, give_up_ms, &c.silent));
    }
}

/* Only a moment at which this node held the lock shows which root is spare for good. At a later
 * one, the spare root may be the one that another writer is about to use. */
static kvs_status begin_tenure(member *m) {
    TRY(follow_run(m, FOLLOW_CHANGES));
    if (m->seen.writer != m->token)
        return FAIL(KVS_BUSY, "another node has taken over as its writer; try again");
    pages_note_other_root(m->keyring->pages, m->two_roots);
    return KVS_OK;
}

/* `writer` stays free during the wait, so that the node can go on renewing its lease. */
void member_lock(member *m) {
    keyring *k = m->keyring;
    pthread_mutex_lock(&m->tenure);
    kvs_status status = acquire(m);
    pthread_mutex_lock(&k->writer);
    m->holds_lock = status == KVS_OK;
    if (status == KVS_OK)
        status = begin_tenure(m);
    if (status != KVS_OK)
        status_prefix("cannot write the key tree");
    outcome_save(&m->barred, status);
    if (status != KVS_OK && !k->lost)
        keyring_note_failure(k, status);
}

static kvs_status put_release(db *d, void *token) {
    return tree_rows_unlock(d, *(uint64_t *)token);
}

/* The caller may be on its way out with a failure, whose message must stay. */
void member_unlock(member *m) {
    outcome callers;
    outcome_save(&callers, KVS_IO);
    pthread_mutex_unlock(&m->keyring->writer);
    if (m->holds_lock && db_write(m->keyring->options.db, put_release, &m->token) != KVS_OK)
        status_set("%s", callers.message);
    pthread_mutex_unlock(&m->tenure);
}

void member_abandon(member *m, kvs_status why) {
    keyring *k = m->keyring;
    outcome_save(&m->barred, why);
    k->must_shred = m->erasing = false;
    memset(k->unreported, 0, sizeof k->unreported);
    LOCKED(&k->mutex);
    m->adrift = true;
}
