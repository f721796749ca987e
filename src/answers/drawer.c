#include "answers/drawer.h"

#include "crypto/random.h"

enum { LIVE_PERIODS = 2 };
#define ANSWER_PLACE UINT32_MAX

static store_batch batch_of(const drawer *d, store_item *items, size_t count) {
    return (store_batch){
        .pin = d->pin, .items = items, .count = count, .deadline_ms = d->deadline_ms};
}

static bool name_item(const drawer *d, const digest *key, uint64_t periods_ago, uint32_t place,
                      store_item *out) {
    char room[64];
    buf where = BUF_ON(room);
    buf_text(&where, "kvseal response 1");
    buf_u64(&where, d->ttl_ms);
    buf_u64(&where, d->now_ms / d->ttl_ms - periods_ago);
    buf_u32(&where, place);
    *out = (store_item){0};
    return pin_name(d->pin, key, buf_slice(&where), &out->name) == KVS_OK;
}

/* Reads those of the items that a lookup found, side by side into `room`. */
static size_t get_found(const drawer *d, store_item *items, size_t count, buf *room) {
    size_t found = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        if (items[i].size && items[i].size <= STORED_MAX) {
            total += items[i].size;
            items[found++] = items[i];
        }
    }
    uint8_t *next = found ? buf_reserve(room, total) : NULL;
    if (!next)
        return 0;
    for (size_t i = 0; i < found; next += items[i++].size)
        items[i].data = (span){next, items[i].size};
    store_batch batch = batch_of(d, items, found);
    store_get(d->store, &batch);
    return found;
}

static bool read_live(const drawer *d, const store_item *item, slice *payload) {
    return item->done && stored_read(slice_make(item->data.ptr, item->data.len),
                                     d->now_ms - d->ttl_ms + 1, payload);
}

static bool put(const drawer *d, store_item *item, buf *entry) {
    item->data = (span){entry->ptr, entry->len};
    store_batch batch = batch_of(d, item, 1);
    if (!entry->failed)
        store_put(d->store, &batch);
    return item->done;
}

bool drawer_get_answer(const drawer *d, const digest *key, buf *out) {
    store_item items[LIVE_PERIODS];
    for (size_t ago = 0; ago < LIVE_PERIODS; ago++)
        if (!name_item(d, key, ago, ANSWER_PLACE, &items[ago]))
            return false;
    store_batch batch = batch_of(d, items, LIVE_PERIODS);
    store_lookup(d->store, &batch);
    SCOPED(buf) room = {0};
    size_t found = get_found(d, items, LIVE_PERIODS, &room);
    for (size_t i = 0; i < found; i++) {
        slice answer;
        if (read_live(d, &items[i], &answer)) {
            buf_clear(out);
            buf_add(out, answer);
            return !out->failed;
        }
    }
    return false;
}

bool drawer_put_answer(const drawer *d, const digest *key, slice answer) {
    SCOPED(buf) entry = {0};
    stored_write_head(&entry, d->now_ms);
    buf_add(&entry, answer);
    store_item item;
    return name_item(d, key, 0, ANSWER_PLACE, &item) && put(d, &item, &entry);
}

/* Gives how many places of the page are taken. */
static size_t look_at_page(const drawer *d, const digest *key, uint64_t periods_ago, uint32_t page,
                           store_item items[DRAWER_PAGE]) {
    bool named = true;
    for (uint32_t i = 0; i < DRAWER_PAGE; i++)
        named = name_item(d, key, periods_ago, page * DRAWER_PAGE + i, &items[i]) && named;
    store_batch batch = batch_of(d, items, DRAWER_PAGE);
    batch.probing = true;
    if (named)
        store_lookup(d->store, &batch);
    size_t taken = 0;
    for (size_t i = 0; i < DRAWER_PAGE; i++)
        taken += items[i].size > 0;
    return taken;
}

void drawer_each_card(const drawer *d, const digest *key, card_visit *visit, void *context) {
    SCOPED(buf) room = {0};
    store_item items[DRAWER_PAGE];
    for (uint64_t ago = 0; ago < LIVE_PERIODS; ago++) {
        for (uint32_t page = 0; page < DRAWER_PAGES && look_at_page(d, key, ago, page, items);
             page++) {
            size_t found = get_found(d, items, DRAWER_PAGE, &room);
            for (size_t i = 0; i < found; i++) {
                slice payload;
                card c;
                if (read_live(d, &items[i], &payload) && card_read(payload, &c))
                    visit(context, &c);
            }
        }
    }
}

/* The place is drawn, so that two writers seldom meet. Where they do, one card is lost. */
void drawer_put_card(const drawer *d, const digest *key, const card *c) {
    store_item items[DRAWER_PAGE];
    for (uint32_t page = 0; page < DRAWER_PAGES; page++) {
        if (look_at_page(d, key, 0, page, items) == DRAWER_PAGE)
            continue;
        uint64_t place = random_below(DRAWER_PAGE);
        while (items[place % DRAWER_PAGE].size)
            place++;
        SCOPED(buf) entry = {0};
        stored_write_head(&entry, d->now_ms);
        card_write(&entry, c);
        put(d, &items[place % DRAWER_PAGE], &entry);
        return;
    }
}
