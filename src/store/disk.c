/* The disk tier: how much of a shelf of segments to keep, and which blocks. Space comes back a
 * segment at a time, oldest first; blocks that are hot, young or within their org's share are
 * carried forward. */
#include <sys/statvfs.h>

#include "base/diag.h"
#include "base/thread.h"
#include "store/shelf.h"

enum {
    MAX_SEGMENT = 64 << 20,
    SEGMENTS_PER_TIER = 16,
    /* A block is young until this part of the tier has been put after it. It has had no time to
     * be reused, and would otherwise be the first to go from a tier in which all else is hot. */
    YOUTH_DIVISOR = 4,
    /* Left free for the log and the database: a tenth of the file system, or at most this. */
    MAX_HEADROOM = 1 << 30,
};

typedef struct {
    tier base;
    uint64_t size, ceiling;
    pthread_mutex_t writer;
    uint64_t bytes_put; /* since the start; the writer's */
    shelf shelf;
} disk_tier;

/* One search for room. Each time that every segment has been spared, it asks for more. */
typedef struct {
    const opaque_id *writer;
    uint64_t capacity, bytes_put;
    enum { SPARE_HOT, SPARE_SHARES, SPARE_OTHER_ORGS, GIVE_UP } pass;
} search;

static kvs_status disk_find(tier *t, tier_batch batch) {
    shelf *s = &((disk_tier *)t)->shelf;
    LOCKED(&s->mutex);
    for (size_t i = 0; i < batch.count; i++) {
        shelf_entry *e = (shelf_entry *)ledger_find(&s->index, &batch.items[i].name);
        batch.items[i].size = e ? e->length : 0;
        if (e && batch.items[i].reused) {
            e->hot = true;
            ledger_touch(&s->index, &e->entry);
        }
    }
    return KVS_OK;
}

static kvs_status disk_get(tier *t, tier_batch batch) {
    shelf *s = &((disk_tier *)t)->shelf;
    for (size_t i = 0; i < batch.count; i++) {
        kvs_status status = shelf_read(s, &batch.items[i]);
        /* Or a bad sector would keep the block from ever being written again. */
        if (status == KVS_IO)
            shelf_forget(s, &batch.items[i].name);
        TRY_IN(status, "check the disk and its permissions");
    }
    return KVS_OK;
}

/* The configured size, or less where the file system is short of room. */
static uint64_t capacity_now(disk_tier *d) {
    struct statvfs fs;
    if (fstatvfs(d->shelf.folder, &fs) != 0 || fs.f_blocks == 0)
        return d->size;
    uint64_t tenth = (uint64_t)fs.f_blocks * fs.f_frsize / 10;
    uint64_t headroom = tenth < MAX_HEADROOM ? tenth : MAX_HEADROOM;
    uint64_t reachable = (uint64_t)fs.f_bavail * fs.f_frsize + d->shelf.used;
    uint64_t room = reachable > headroom ? reachable - headroom : 0;
    return room < d->size ? room : d->size;
}

static kvs_status append(shelf *s, const tier_item *item, uint64_t capacity) {
    uint64_t part = capacity / SEGMENTS_PER_TIER, limit = part < MAX_SEGMENT ? part : MAX_SEGMENT;
    if (s->active && (s->active->size + segment_cost(item->value->len) > limit ||
                      s->active_index.len / SEGMENT_INDEX_ENTRY == SEGMENT_MAX_RECORDS))
        TRY(shelf_finish(s));
    return shelf_append(s, item);
}

/* Fills `kept` with a tier_item for each block that is to stay, and returns what they cost. */
static uint64_t choose(shelf *s, shelf_segment *segment, const search *how, buf *kept) {
    LOCKED(&s->mutex);
    uint64_t share = ledger_share(&s->index, how->capacity, how->writer), cost = 0;
    /* Blocks that an org lost to its ceiling still fill files. Their room is taken back first. */
    bool roomy = s->index.used <= how->capacity / 4 * 3;
    bool young = how->bytes_put < segment->young_until;
    LIST_EACH(link, &segment->entries) {
        shelf_entry *e = CONTAINER_OF(link, shelf_entry, link);
        ledger_account *account = e->entry.account;
        bool yields = how->pass == SPARE_OTHER_ORGS && opaque_id_equal(&account->org, how->writer);
        bool reserved = ledger_reserved(&e->entry, account->used - account->leaving, share);
        if ((reserved && !yields) || ((e->hot || young || roomy) && how->pass == SPARE_HOT)) {
            tier_item item = {e->entry.name, account->org};
            buf_add(kept, SLICE_OF(item));
            cost += e->entry.cost;
        } else {
            account->leaving += e->entry.cost;
        }
        e->hot = false;
    }
    LIST_EACH(link, &segment->entries)
        CONTAINER_OF(link, shelf_entry, link)->entry.account->leaving = 0;
    return cost;
}

/* The blocks wait in memory between the two files, so the tier never passes its size. */
static kvs_status compact(shelf *s, shelf_segment *segment, tier_batch kept, uint64_t capacity) {
    size_t carried = 0;
    for (size_t i = 0; i < kept.count; i++) {
        carried += shelf_read(s, &kept.items[i]) == KVS_OK && kept.items[i].value;
        if (kept.items[i].damaged)
            s->host->damaged(s->host, "a record is cut short or out of place");
    }
    for (size_t gone = shelf_drop(s, segment); gone > carried; gone--)
        s->host->evicted(s->host, &(tier_item){0});
    kvs_status status = KVS_OK;
    for (size_t i = 0; i < kept.count; i++) {
        if (status == KVS_OK && kept.items[i].value)
            status = append(s, &kept.items[i], capacity);
        blob_release(kept.items[i].value);
    }
    return status;
}

static kvs_status evict_oldest(shelf *s, const search *how) {
    shelf_segment *segment = CONTAINER_OF(s->segments.next, shelf_segment, link);
    SCOPED(buf) kept = {0};
    uint64_t cost = choose(s, segment, how, &kept);
    TRY(buf_status(&kept));
    /* Copying most of a segment would gain too little: it goes to the back as it is. */
    uint64_t records = segment->size - SHELF_SEGMENT_COST;
    if (cost && cost >= records - records / 8) {
        list_remove(&segment->link);
        list_push(&s->segments, &segment->link);
        return KVS_OK;
    }
    return compact(s, segment, (tier_batch){(void *)kept.ptr, kept.len / sizeof(tier_item)},
                   how->capacity);
}

/* KVS_BUSY if the rest of the tier is reserved for others. */
static kvs_status make_room(disk_tier *d, uint64_t capacity, const opaque_id *writer,
                            uint64_t cost) {
    shelf *s = &d->shelf;
    for (search how = {writer, capacity, d->bytes_put}; s->used + cost > capacity; how.pass++) {
        if (how.pass == GIVE_UP)
            return FAIL(KVS_BUSY, "the tier is reserved for other orgs");
        if (how.pass != SPARE_HOT || list_empty(&s->segments))
            TRY(shelf_finish(s));
        for (const list *last = s->segments.prev, *oldest = &s->segments;
             oldest != last && s->used + cost > capacity;) {
            oldest = s->segments.next;
            TRY(evict_oldest(s, &how));
        }
    }
    return KVS_OK;
}

static bool next_excess(disk_tier *d, const opaque_id *org, uint64_t cost, tier_item *out) {
    LOCKED(&d->shelf.mutex);
    const ledger_entry *oldest = ledger_excess(&d->shelf.index, d->ceiling, org, cost);
    if (oldest)
        *out = (tier_item){oldest->name};
    return oldest != NULL;
}

static void keep_under_ceiling(disk_tier *d, const opaque_id *org, uint64_t cost) {
    for (tier_item oldest; next_excess(d, org, cost, &oldest);) {
        shelf_forget(&d->shelf, &oldest.name);
        d->shelf.host->evicted(d->shelf.host, &oldest);
    }
}

static kvs_status put_one(disk_tier *d, tier_item *item) {
    TRY(disk_find(&d->base, (tier_batch){item, 1}));
    uint64_t cost = segment_cost(item->value->len) + SHELF_SEGMENT_COST;
    if (item->size == item->value->len || cost > (d->ceiling ? d->ceiling : d->size) ||
        item->value->len < BLOCK_OVERHEAD)
        return KVS_OK;
    uint64_t capacity = capacity_now(d);
    if (cost > capacity)
        return FAIL(KVS_IO, "the file system is nearly full, and the rest is left for the log");
    keep_under_ceiling(d, &item->org, cost);
    kvs_status room = make_room(d, capacity, &item->org, cost);
    if (room == KVS_BUSY)
        return KVS_OK;
    TRY(room);
    TRY(append(&d->shelf, item, capacity));
    d->bytes_put += cost;
    d->shelf.active->young_until = d->bytes_put + capacity / YOUTH_DIVISOR;
    item->written = true;
    return KVS_OK;
}

static kvs_status disk_put(tier *t, tier_batch batch) {
    disk_tier *d = (disk_tier *)t;
    LOCKED(&d->writer);
    for (size_t i = 0; i < batch.count; i++) {
        kvs_status status = put_one(d, &batch.items[i]);
        if (status != KVS_OK)
            return FAIL(status, "%s; free some space, or move the tier to another disk",
                        status_message());
    }
    return KVS_OK;
}

static kvs_status disk_remove(tier *t, tier_batch batch) {
    for (size_t i = 0; i < batch.count; i++)
        shelf_forget(&((disk_tier *)t)->shelf, &batch.items[i].name);
    return KVS_OK;
}

static bool disk_list(tier *t, size_t *position, ledger_page *out) {
    shelf *s = &((disk_tier *)t)->shelf;
    LOCKED(&s->mutex);
    return ledger_list(&s->index, position, out);
}

static kvs_status disk_discard(tier *t, tier_batch batch) {
    disk_tier *d = (disk_tier *)t;
    LOCKED(&d->writer);
    for (size_t i = 0; i < batch.count; i++)
        TRY_IN(shelf_discard(&d->shelf, &batch.items[i].name),
               "check the disk and its permissions");
    return KVS_OK;
}

static void disk_usage(tier *t, uint64_t *bytes, uint64_t *blocks) {
    shelf *s = &((disk_tier *)t)->shelf;
    LOCKED(&s->mutex);
    *bytes = s->used;
    *blocks = s->index.entries.count;
}

static void disk_free(disk_tier *d) {
    shelf_close(&d->shelf);
    free(d);
}
DEFINE_OWNED(disk_tier, disk_free)

static void disk_close(tier *t) {
    disk_tier *d = (disk_tier *)t;
    if (shelf_finish(&d->shelf) != KVS_OK)
        diag(DIAG_WARNING, "the disk tier will be scanned at the next start: %s", status_message());
    disk_free(d);
}

kvs_status disk_open(const tier_settings *config, tier_host *host, tier **out) {
    static const tier_methods methods = {
        disk_find,           disk_get,          disk_put,
        disk_remove,         disk_usage,        disk_close,
        .values_wait = true, .list = disk_list, .discard = disk_discard};
    OWNED(disk_tier) d = malloc(sizeof *d);
    if (!d)
        return FAIL_NO_MEMORY();
    *d = (disk_tier){{&methods}, config->size, config->org_ceiling, PTHREAD_MUTEX_INITIALIZER};
    TRY(shelf_load(&d->shelf, config->path, host));
    /* The size may have been lowered. What cannot go now goes with the next write. */
    if (make_room(d, d->size, &(opaque_id){0}, 0) != KVS_OK)
        diag(DIAG_WARNING, "the disk tier is over its size: %s", status_message());
    *out = &TAKE(d)->base;
    return KVS_OK;
}
