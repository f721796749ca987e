/* A pass lists the generations in the tiers' indexes, and only then asks the key tree. Each of them
 * existed before the question, so one that the tree lacks is dead for good, or is another
 * deployment's. In a fleet the tree is every node's, and is asked only after catching up. */
#include "store/sweeper.h"

#include "base/clock.h"
#include "base/diag.h"
#include "base/file.h"
#include "keys/living.h"
#include "store/claims.h"
#include "store/roll.h"
#include "store/stack.h"

enum {
    /* The pause after a pass: this long, plus a multiple of the time spent on walking. */
    PAUSE_MS = 2000,
    PAUSE_FACTOR = 100,
    BATCH_PAUSE_MS = 50, /* after each TIER_BATCH deletions */
    BATCH_MS = 5000,
};

struct sweeper {
    store *store;
    keyring *keyring;
    char path[PATH_MAX];
    bool keeps_claims, complained;
    buf claims; /* the file, as it should be */
    bool unsaved;
    uint64_t walking_ms; /* of the last pass */
    pthread_t thread;
    bool started;
    latch stop;
};

/* One walk through a tier's index, a part at a time. */
typedef struct {
    tier *tier;
    size_t position;
    bool ended;
    ledger_page page;
} walk;

static bool walk_next(walk *along) {
    if (along->ended || !along->tier || !along->tier->methods->list)
        return false;
    along->ended = !along->tier->methods->list(along->tier, &along->position, &along->page);
    return true;
}

/* A block whose label does not open is another deployment's, or was read without the tree. */
static kvs_status survey_tier(lane *l, bool in_fleet, roll *known) {
    for (walk along = {l->tier}; walk_next(&along);) {
        for (const ledger_row *row = along.page.rows; row < along.page.rows + along.page.count;
             row++) {
            if (!opaque_id_is_set(&row->generation))
                continue;
            roll_entry *entry;
            TRY(roll_enter(known, &row->generation, &entry));
            entry->stored = true;
            entry->ours |= in_fleet || !row->adopted;
        }
    }
    return KVS_OK;
}

/* *whole says that every tier's index was complete. */
static kvs_status survey(sweeper *w, roll *known, bool *whole) {
    slice claimed;
    TRY(claims_parse(buf_slice(&w->claims), &claimed));
    TRY(roll_claim(known, claimed));
    *whole = true;
    for (size_t at = 0; at < w->store->count; at++) {
        lane *l = &w->store->levels[at].lane;
        *whole &= lane_is_up(l) && !l->tier->partial;
        TRY(survey_tier(l, w->store->in_fleet, known));
    }
    return KVS_OK;
}

static void note_live(void *known, const opaque_id *id) {
    roll_entry *entry = roll_find(known, id);
    if (entry)
        entry->live = entry->ours = true;
}

static kvs_status save_claims(sweeper *w, const roll *known, bool whole) {
    if (!w->keeps_claims)
        return KVS_OK;
    SCOPED(buf) next = {0};
    claims_begin(&next);
    TRY(roll_list_ours(known, whole, &next));
    w->unsaved |= !slice_equal(buf_slice(&next), buf_slice(&w->claims));
    buf former = w->claims;
    w->claims = next;
    next = former;
    if (w->unsaved)
        TRY(file_replace(w->path, buf_slice(&w->claims)));
    w->unsaved = w->complained = false;
    return KVS_OK;
}

static void keep_claims(sweeper *w, const roll *known, bool whole) {
    if (save_claims(w, known, whole) == KVS_OK || w->complained)
        return;
    w->complained = true;
    diag(DIAG_WARNING, "after a restart, dead blocks may stay in remote tiers until max_age: %s",
         status_message());
}

/* False if the tier is to be left until the next pass. */
static bool delete_batch(sweeper *w, lane *l, tier_item *items, size_t count) {
    if (!count)
        return true;
    if (living_check(w->keyring) != KVS_OK)
        return false;
    uint64_t before = l->counters[LANE_SWEPT], until_ms = clock_ms() + BATCH_MS;
    lane_finish(lane_start(l, LANE_SWEEP, (tier_batch){items, count, until_ms}), until_ms, items);
    return l->counters[LANE_SWEPT] > before && !latch_wait_for(&w->stop, BATCH_PAUSE_MS);
}

static bool is_dead(const roll *known, const opaque_id *generation) {
    const roll_entry *entry = roll_find(known, generation);
    return entry && entry->ours && !entry->live;
}

/* Deleting moves entries in the index. What that hides from this walk, the next one finds. */
static void sweep_tier(sweeper *w, lane *l, const roll *known) {
    tier_item doomed[TIER_BATCH];
    size_t count = 0;
    for (walk along = {l->tier}; walk_next(&along);) {
        for (const ledger_row *row = along.page.rows; row < along.page.rows + along.page.count;
             row++) {
            if (is_dead(known, &row->generation))
                doomed[count++] = (tier_item){row->name};
            if (count < TIER_BATCH)
                continue;
            if (!delete_batch(w, l, doomed, count))
                return;
            count = 0;
        }
    }
    delete_batch(w, l, doomed, count);
}

static bool has_dead(const roll *known) {
    for (size_t i = 0; i < known->entries.capacity; i++) {
        const roll_entry *entry = known->entries.cells[i].entry;
        if (entry && entry->stored && entry->ours && !entry->live)
            return true;
    }
    return false;
}

/* The key is another once the tree was loaded late, or was reset by another node. */
static kvs_status follow_label_key(sweeper *w) {
    secret_key key;
    keyring_store_key(w->keyring, &key);
    kvs_status status = stack_relabel(w->store, &key);
    explicit_bzero(&key, sizeof key);
    return status;
}

kvs_status sweeper_pass(sweeper *w) {
    uint64_t began = clock_ms();
    SCOPED(roll) known = {0};
    bool whole;
    TRY(living_check(w->keyring));
    TRY(follow_label_key(w));
    TRY(survey(w, &known, &whole));
    TRY(living_each(w->keyring, note_live, &known));
    w->walking_ms = clock_ms() - began;
    keep_claims(w, &known, whole);
    if (has_dead(&known))
        for (size_t at = 0; at < w->store->count && !latch_wait_for(&w->stop, 0); at++)
            sweep_tier(w, &w->store->levels[at].lane, &known);
    return KVS_OK;
}

/* The key tree reports its own outages, and the next pass tries again. */
static void *run(void *context) {
    sweeper *w = context;
    while (!latch_wait_for(&w->stop, PAUSE_MS + PAUSE_FACTOR * w->walking_ms))
        if (sweeper_pass(w) == KVS_NO_MEMORY)
            diag(DIAG_WARNING, "dead blocks are not swept: %s", status_message());
    return NULL;
}

static kvs_status read_claims(sweeper *w) {
    slice ids;
    TRY(file_read(w->path, CLAIMS_MAX_BYTES, &w->claims));
    return claims_parse(buf_slice(&w->claims), &ids);
}

static kvs_status load_claims(sweeper *w) {
    kvs_status status = w->keeps_claims ? read_claims(w) : KVS_NOT_FOUND;
    if (status == KVS_OK)
        return KVS_OK;
    if (status != KVS_NOT_FOUND)
        diag(DIAG_WARNING, "%s: %s; dead blocks may stay in remote tiers until max_age", w->path,
             status_message());
    w->keeps_claims &= status == KVS_NOT_FOUND || status == KVS_INVALID;
    buf_clear(&w->claims);
    claims_begin(&w->claims);
    return buf_status(&w->claims);
}

kvs_status sweeper_new(store *s, keyring *k, const char *state_folder, sweeper **out) {
    OWNED(sweeper) w = calloc(1, sizeof *w);
    if (!w)
        return FAIL_NO_MEMORY();
    *w = (sweeper){s, k, .stop = LATCH_INIT};
    TRY(file_join(w->path, state_folder, CLAIMS_FILE));
    s->in_fleet = living_is_shared(k);
    for (size_t at = 0; at < s->count && !s->in_fleet; at++)
        w->keeps_claims |= tier_is_remote(s->levels[at].lane.type);
    TRY(load_claims(w));
    *out = TAKE(w);
    return KVS_OK;
}

kvs_status sweeper_start(sweeper *w) {
    TRY(thread_start(&w->thread, "store-sweep", run, w));
    w->started = true;
    return KVS_OK;
}

/* What was written since the last pass may be erased, or expire, before the next start. */
static void claim_the_latest(sweeper *w) {
    SCOPED(roll) known = {0};
    bool whole;
    if (w->keeps_claims && survey(w, &known, &whole) == KVS_OK)
        keep_claims(w, &known, false);
}

void sweeper_free(sweeper *w) {
    if (!w)
        return;
    latch_open(&w->stop);
    if (w->started)
        pthread_join(w->thread, NULL);
    claim_the_latest(w);
    buf_cleanup(&w->claims);
    free(w);
}
