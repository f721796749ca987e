#include "store/pinned.h"

#include "base/cursor.h"
#include "base/table.h"
#include "base/thread.h"
#include "store/block.h"

typedef struct {
    digest name;
    blob *value;
} held_block;

/* One generation's blocks. */
typedef struct {
    block_owner owner;
    table blocks;
    pinned_limits limits;
    pinned_state state;
    unsigned open;    /* how many have it so */
    size_t last_size; /* of a block */
} bundle;

struct pinned {
    const secret_key *label_key;
    audit_log *log;
    pthread_mutex_t mutex;
    table bundles;
};

kvs_status pinned_new(const secret_key *label_key, audit_log *log, pinned **out) {
    if (!(*out = malloc(sizeof **out)))
        return FAIL_NO_MEMORY();
    **out = (pinned){label_key, log, PTHREAD_MUTEX_INITIALIZER};
    return KVS_OK;
}

static void block_free(held_block *block) {
    if (block)
        blob_release(block->value);
    free(block);
}
DEFINE_OWNED(held_block, block_free)

static void bundle_free(bundle *b) {
    if (!b)
        return;
    for (size_t i = 0; i < b->blocks.capacity; i++)
        block_free(b->blocks.cells[i].entry);
    table_cleanup(&b->blocks);
    free(b);
}
DEFINE_OWNED(bundle, bundle_free)

void pinned_free(pinned *all) {
    if (!all)
        return;
    for (size_t i = 0; i < all->bundles.capacity; i++)
        bundle_free(all->bundles.cells[i].entry);
    table_cleanup(&all->bundles);
    free(all);
}

/* Generation ids are random, so their first bytes serve as a hash. */
static uint64_t hash_pin(const pin *p) {
    return cursor_u64(&(cursor){SLICE_OF(*pin_generation(p))});
}

static bool has_generation(const void *entry, const void *p) {
    return opaque_id_equal(&((const bundle *)entry)->owner.generation, pin_generation(p));
}

static bool has_name(const void *entry, const void *name) {
    return digest_equal(&((const held_block *)entry)->name, name);
}

/* These three need the mutex held. */
static bundle *find_bundle(const pinned *all, const pin *p) {
    return table_find(&all->bundles, hash_pin(p), has_generation, p);
}

static held_block *find_block(const bundle *b, const digest *name) {
    return b ? table_find(&b->blocks, digest_u64(name), has_name, name) : NULL;
}

static bool has_room(const pinned *all, const bundle *b, uint64_t bytes) {
    uint64_t in_all = bytes, of_org = bytes;
    for (size_t i = 0; i < all->bundles.capacity; i++) {
        const bundle *other = all->bundles.cells[i].entry;
        if (!other || other->limits.promoted != b->limits.promoted)
            continue;
        in_all += other->state.bytes;
        if (opaque_id_equal(&other->owner.org, &b->owner.org))
            of_org += other->state.bytes;
    }
    return in_all <= b->limits.in_all && of_org <= b->limits.per_org;
}

kvs_status pinned_open(pinned *all, const pin *p, pinned_limits limits) {
    OWNED(bundle) b = malloc(sizeof *b);
    if (!b)
        return FAIL_NO_MEMORY();
    *b = (bundle){{*pin_org(p), *pin_generation(p)}, .limits = limits, .open = 1};
    LOCKED(&all->mutex);
    if (!pin_is_public(p) || find_bundle(all, p))
        return FAIL(KVS_CONFLICT, "only a new public generation can take pinned blocks");
    TRY(table_insert(&all->bundles, hash_pin(p), b));
    (void)TAKE(b);
    return KVS_OK;
}

kvs_status pinned_extend(pinned *all, const pin *p, pinned_limits limits) {
    kvs_status status = pinned_open(all, p, limits);
    LOCKED(&all->mutex);
    bundle *b = find_bundle(all, p);
    if (status != KVS_CONFLICT || !b)
        return status;
    b->limits = limits;
    if (!has_room(all, b, b->last_size))
        return FAIL(KVS_BUSY, "the memory for its blocks is full");
    b->open++;
    return KVS_OK;
}

void pinned_close(pinned *all, const pin *p) {
    LOCKED(&all->mutex);
    bundle *b = find_bundle(all, p);
    if (b && b->open)
        b->open--;
}

pinned_state pinned_state_of(pinned *all, const pin *p) {
    LOCKED(&all->mutex);
    const bundle *b = find_bundle(all, p);
    return b ? b->state : (pinned_state){0};
}

static bundle *take_bundle(pinned *all, const pin *p) {
    LOCKED(&all->mutex);
    bundle *b = find_bundle(all, p);
    if (b)
        table_remove(&all->bundles, hash_pin(p), b);
    return b;
}

void pinned_forget(pinned *all, const pin *p) {
    bundle_free(take_bundle(all, p));
}

void pinned_lookup(pinned *all, store_batch *batch) {
    LOCKED(&all->mutex);
    const bundle *b = pin_alive(batch->pin) ? find_bundle(all, batch->pin) : NULL;
    for (size_t i = 0; i < batch->count; i++) {
        const held_block *block = find_block(b, &batch->items[i].name);
        batch->items[i].size = block ? block->value->len - BLOCK_OVERHEAD : 0;
    }
}

static blob *borrow(pinned *all, const pin *p, const digest *name) {
    LOCKED(&all->mutex);
    const held_block *block = find_block(find_bundle(all, p), name);
    return block ? blob_retain(block->value) : NULL;
}

static void discard(pinned *all, const pin *p, const digest *name) {
    LOCKED(&all->mutex);
    bundle *b = find_bundle(all, p);
    held_block *block = find_block(b, name);
    if (!block)
        return;
    table_remove(&b->blocks, digest_u64(name), block);
    b->state.damaged = true;
    block_free(block);
}

static kvs_status get_one(pinned *all, const pin *p, const store_item *item) {
    OWNED(blob) value = borrow(all, p, &item->name);
    if (!value || value->len != item->data.len + BLOCK_OVERHEAD)
        return KVS_NOT_FOUND;
    secret_key key;
    TRY(pin_block_key(p, &item->name, &key));
    kvs_status status = block_open(&key, &item->name, blob_slice(value), item->data);
    explicit_bzero(&key, sizeof key);
    if (status == KVS_TAMPERED) {
        discard(all, p, &item->name);
        audit_alert(all->log, "block-tampered",
                    "a shared block is damaged in memory and will be recomputed; check the "
                    "hardware");
    }
    return status;
}

void pinned_get(pinned *all, store_batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        kvs_status status = get_one(all, batch->pin, &batch->items[i]);
        batch->items[i].done = status == KVS_OK;
        if (batch->tally) {
            batch->tally->from_memory += status == KVS_OK;
            batch->tally->damaged += status == KVS_TAMPERED;
        }
    }
}

/* Takes *block, unless one of that name is there: the first stays. */
static kvs_status admit(pinned *all, const pin *p, held_block **block) {
    LOCKED(&all->mutex);
    bundle *b = find_bundle(all, p);
    if (!b || !b->open)
        return KVS_DENIED;
    if (find_block(b, &(*block)->name))
        return KVS_OK;
    b->last_size = (*block)->value->len;
    if (!has_room(all, b, b->last_size)) {
        b->state.overflowed = true;
        return KVS_BUSY;
    }
    TRY(table_insert(&b->blocks, digest_u64(&(*block)->name), *block));
    b->state.blocks++;
    b->state.bytes += TAKE(*block)->value->len;
    return KVS_OK;
}

static kvs_status put_one(pinned *all, const pin *p, const store_item *item) {
    if (!item->data.len || item->data.len > STORE_MAX_BLOCK)
        return KVS_INVALID;
    OWNED(held_block) block = calloc(1, sizeof *block);
    if (!block)
        return FAIL_NO_MEMORY();
    block->name = item->name;
    secret_key key;
    TRY(pin_block_key(p, &item->name, &key));
    kvs_status status = block_seal(&key, all->label_key, &item->name,
                                   &(block_owner){*pin_org(p), *pin_generation(p)},
                                   slice_make(item->data.ptr, item->data.len), &block->value);
    explicit_bzero(&key, sizeof key);
    TRY(status);
    return admit(all, p, &block);
}

void pinned_put(pinned *all, store_batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        batch->items[i].done = put_one(all, batch->pin, &batch->items[i]) == KVS_OK;
        if (batch->tally)
            batch->tally->written += batch->items[i].done;
    }
}
