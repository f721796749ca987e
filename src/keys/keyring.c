/* A keyring's life: opening, locks, reset and status. */
#include "keys/keyring_state.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "crypto/secret.h"
#include "db/page_rows.h"
#include "keys/leaf.h"
#include "keys/member.h"
#include "keys/root_outage.h"

static kvs_status read_stored(page_store *store, uint32_t id, buf *out) {
    return page_rows_read(CONTAINER_OF(store, keyring, store)->options.db, id, out);
}

static kvs_status put_batch(db *d, void *context) {
    const page_batch *batch = context;
    if (batch->replaces_all)
        TRY(page_rows_clear(d));
    for (size_t i = 0; i < batch->count; i++)
        TRY(page_rows_put(d, batch->pages[i].id, buf_slice(&batch->pages[i].sealed)));
    return KVS_OK;
}

static kvs_status commit_stored(page_store *store, const page_batch *batch) {
    return db_write(CONTAINER_OF(store, keyring, store)->options.db, put_batch, (void *)batch);
}

writer_lock keyring_lock_writer(keyring *k) {
    LOCKED(&k->turnstile);
    if (k->member)
        member_lock(k->member);
    else
        pthread_mutex_lock(&k->writer);
    return (writer_lock){k, k->member != NULL};
}

/* In a fleet, whoever holds the turnstile may be waiting for another node. */
writer_lock keyring_lock_here(keyring *k) {
    if (!k->member)
        return keyring_lock_writer(k);
    pthread_mutex_lock(&k->writer);
    return (writer_lock){k};
}

void writer_lock_cleanup(writer_lock *lock) {
    if (lock->fleet_wide)
        member_unlock(lock->keyring->member);
    else
        pthread_mutex_unlock(&lock->keyring->writer);
}

void keyring_emit(keyring *k, const keyring_event *event) {
    if (k->options.on_event)
        k->options.on_event(k->options.context, event);
}

keyring_rule keyring_rule_of(const keyring *k, slice org, slice project) {
    const keyring_options *o = &k->options;
    return o->rules ? o->rules->find(o->rules, org, project)
                    : (keyring_rule){o->cache.reuse, o->cache.retention_ms, o->cache.max_age_ms};
}

kvs_status keyring_require_tree(keyring *k) {
    if (k->lost)
        return outcome_restore(&k->problem);
    return k->member ? outcome_restore(&k->member->barred) : KVS_OK;
}

kvs_status keyring_check_version(const char *state_folder) {
    root_file root;
    TRY(root_file_init(&root, state_folder));
    for (unsigned cell = 0; cell < ROOT_CELLS; cell++) {
        secret_key key;
        kvs_status status = root.provider.read(&root.provider, cell, &key);
        explicit_bzero(&key, sizeof key);
        TRY(status == KVS_NOT_FOUND ? KVS_OK : status);
    }
    return KVS_OK;
}

static slot *store_slot(const keyring *k) {
    return slots_find(&k->slots, NULL, SLOT_STORE, (slot_name){0});
}

kvs_status keyring_ensure_store_slot(keyring *k) {
    slot *it = store_slot(k);
    return it ? KVS_OK : slots_create(&k->slots, NULL, SLOT_STORE, (slot_name){0}, NULL, &it);
}

void keyring_store_key(keyring *k, secret_key *out) {
    LOCKED(&k->mutex);
    secret_key key;
    slot_key(store_slot(k), &key);
    hash_derive(SLICE_OF(key), (slice){0}, "kvseal store key", out);
    explicit_bzero(&key, sizeof key);
}

/* Leaves a tree in memory whatever happens, if only an empty one. */
static kvs_status adopt_pages(keyring *k, kvs_status status) {
    LOCKED(&k->mutex);
    slots_clear(&k->slots);
    if (status == KVS_OK)
        status = leaf_load_all(&k->slots, k->pages);
    k->lost = status != KVS_OK;
    k->unloaded = k->lost && status != KVS_TAMPERED;
    if (status == KVS_TAMPERED)
        status_set("the key tree cannot be opened, so requests run uncached: %s; put back the root "
                   "that belongs to this database and restart, or run `kvseal key reset`",
                   status_message());
    outcome_save(&k->problem, k->lost ? KVS_UNAVAILABLE : KVS_OK);
    if (k->lost)
        slots_clear(&k->slots);
    k->policy_unswept |= k->started;
    pthread_cond_signal(&k->wake);
    TRY(keyring_ensure_store_slot(k));
    return status;
}

kvs_status keyring_load(keyring *k) {
    bool misplaced;
    kvs_status status = root_outage_reach(k, &misplaced);
    if (status == KVS_OK && (status = pages_load(k->pages)) == KVS_UNAVAILABLE)
        status = root_outage_begin(k);
    status = adopt_pages(k, status);
    if (status == KVS_TAMPERED)
        keyring_emit(k, &(keyring_event){"keys-lost", .alert = k->problem.message});
    if (status != KVS_OK)
        return status == KVS_TAMPERED || status == KVS_UNAVAILABLE ? KVS_OK : status;
    k->must_shred = misplaced;
    return keyring_commit(k);
}

static kvs_status load_and_sweep(keyring *k) {
    TRY(k->member ? follow_now(k->member, FOLLOW_CHANGES) : keyring_load(k));
    TRY(sweep_run(k, SWEEP_POLICY));
    return sweep_run(k, SWEEP_EXPIRED);
}

/* A node starts even if the root or the lock is not to be had, and mends that later. */
static kvs_status join_fleet(keyring *k) {
    TRY(member_new(k, &k->member));
    TRY(keyring_ensure_store_slot(k));
    k->lost = k->unloaded = true;
    outcome_save(&k->problem, FAIL(KVS_UNAVAILABLE, "the key tree has not been loaded yet"));
    kvs_status status = root_outage_reach(k, &(bool){false});
    if (status == KVS_OK)
        status = load_and_sweep(k);
    k->policy_unswept = status != KVS_OK;
    return status == KVS_UNAVAILABLE || status == KVS_BUSY ? KVS_OK : status;
}

kvs_status keyring_open(const keyring_options *options, keyring **out) {
    TRY(keyring_check_version(options->state_folder));
    OWNED(keyring) k = calloc(1, sizeof *k);
    if (!k)
        return FAIL_NO_MEMORY();
    *k = (keyring){.options = *options,
                   .store = {read_stored, commit_stored},
                   .turnstile = PTHREAD_MUTEX_INITIALIZER,
                   .writer = PTHREAD_MUTEX_INITIALIZER,
                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                   .wake = PTHREAD_COND_INITIALIZER};
    if (!k->options.now_ms)
        k->options.now_ms = clock_wall_ms;
    pin_set_init(&k->pins);
    TRY(slots_init(&k->slots));
    TRY(root_file_init(&k->root, options->state_folder));
    if (!k->options.root)
        k->options.root = &k->root.provider;
    TRY(pages_new(&k->store, k->options.root, &k->pages));
    TRY(options->fleet ? join_fleet(k) : load_and_sweep(k));
    TRY(chores_start(k));
    *out = TAKE(k);
    return KVS_OK;
}

void keyring_free(keyring *k) {
    if (!k)
        return;
    chores_stop(k);
    pin_set_cleanup(&k->pins);
    slots_cleanup(&k->slots);
    pages_free(k->pages);
    member_free(k->member);
    free(k);
}

kvs_status keyring_reset(keyring *k) {
    TRY_IN(root_outage_check(k), "nothing was reset");
    WRITING(k);
    if (k->member)
        TRY_IN(outcome_restore(&k->member->barred), "nothing was reset");
    if (!k->lost || k->unloaded)
        return FAIL(KVS_CONFLICT, "the key tree is in order and needs no reset; to destroy keys, "
                                  "use `kvseal erase`");
    pages_reset(k->pages);
    {
        LOCKED(&k->mutex);
        k->lost = false;
        if (k->member)
            k->member->adrift = false;
        outcome_save(&k->problem, KVS_OK);
        pthread_cond_signal(&k->wake);
    }
    keyring_emit(k, &(keyring_event){"keys-reset"});
    return keyring_commit(k);
}

void keyring_describe(keyring *k, buf *out) {
    LOCKED(&k->mutex);
    if (k->outage.status != KVS_OK) {
        buf_text(out, "{\"state\":\"unreachable\",\"problem\":");
        text_json(out, slice_text(k->outage.message));
    } else if (k->problem.status == KVS_OK) {
        buf_text(out, "{\"state\":\"ok\"");
    } else {
        buf_printf(out, "{\"state\":\"%s\",\"problem\":", k->lost ? "lost" : "unwritable");
        text_json(out, slice_text(k->problem.message));
    }
    buf_printf(out,
               ",\"root\":\"%s\",\"scopes\":%" PRIu64 ",\"generations\":%" PRIu64
               ",\"memory_locked\":%s}",
               k->options.root->location, k->slots.scopes, k->slots.generations,
               secret_all_locked() ? "true" : "false");
}
