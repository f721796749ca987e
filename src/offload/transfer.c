#include "offload/transfer.h"

#include "base/clock.h"

/* What each name is bound to, beside its key and its generation. */
static digest space_of(const message *request, const loan_terms *terms) {
    uint8_t room[sizeof request->rank];
    buf rank = BUF_ON(room);
    buf_u32(&rank, request->rank);
    hasher h;
    hash_start(&h);
    hash_add_field(&h, SLICE("offload"));
    hash_add_field(&h, SLICE_OF(terms->model));
    hash_add_field(&h, request->layout);
    hash_add_field(&h, buf_slice(&rank));
    return hash_finish(&h);
}

/* Names the first `most` blocks that are not done yet, and gives each its room in `memory`. */
static store_batch gather(transfer *t, const loan_terms *terms, pin *p, uint8_t *memory,
                          size_t most) {
    const message *request = t->request;
    store_batch batch = {p, t->items, .deadline_ms = t->deadline_ms, .tally = &t->tally,
                         .recompute_ms = t->recompute_ms};
    digest space = space_of(request, terms);
    size_t offset = 0;
    for (size_t i = 0; i < request->count && batch.count < most; i++) {
        const message_item *wanted = &request->items[i];
        store_item item = {0};
        if (memory && wanted->size)
            item.data = (span){memory + offset, wanted->size};
        offset += wanted->size;
        if (t->sizes[i])
            continue;
        if (pin_name(p, &space, wanted->key, &item.name) != KVS_OK)
            break;
        t->indices[batch.count] = i;
        t->items[batch.count++] = item;
    }
    return batch;
}

/* A generation holds chains, so one question settles whether the rest is worth asking for. */
static bool has_next(transfer *t, const loan_terms *terms, pin *p, bool unlikely) {
    if (clock_ms() >= t->deadline_ms)
        return false;
    store_batch batch = gather(t, terms, p, NULL, 1);
    batch.probing = unlikely;
    store_lookup(t->store, &batch);
    return batch.count && batch.items[0].size;
}

static void look_in(transfer *t, const loan_terms *terms, pin *p) {
    store_batch batch = gather(t, terms, p, NULL, SIZE_MAX);
    store_lookup(t->store, &batch);
    for (size_t i = 0; i < batch.count; i++)
        t->sizes[t->indices[i]] = (uint32_t)batch.items[i].size;
}

static void get_from(transfer *t, const loan_terms *terms, pin *p) {
    store_batch batch = gather(t, terms, p, t->shuttle->shared, SIZE_MAX);
    batch.quarantine = t->shuttle->private;
    store_get(t->store, &batch);
    bool alive = pin_alive(terms->pin);
    for (size_t i = 0; i < batch.count; i++) {
        span data = t->items[i].data;
        if (t->items[i].done && alive)
            t->sizes[t->indices[i]] = (uint32_t)data.len;
        else if (t->items[i].done) /* an erasure came in between */
            explicit_bzero(data.ptr, data.len);
    }
}

static void read_each(transfer *t, const loan_terms *terms,
                      void (*read)(transfer *, const loan_terms *, pin *)) {
    for (size_t i = 0; i < terms->public_count; i++)
        if (has_next(t, terms, terms->public_pins[i], true))
            read(t, terms, terms->public_pins[i]);
    read(t, terms, terms->pin);
}

void transfer_lookup(transfer *t, const loan_terms *terms) {
    read_each(t, terms, look_in);
}

void transfer_get(transfer *t, const loan_terms *terms) {
    read_each(t, terms, get_from);
}

bool transfer_try_lookup(transfer *t, const loan_terms *terms, bool unlikely) {
    if (!has_next(t, terms, terms->pin, unlikely))
        return false;
    look_in(t, terms, terms->pin);
    return true;
}

typedef struct {
    store_batch batch;
    transfer *transfer;
} collection;

/* A block that was just read is in the processor's cache, where wiping costs a third. */
static void wipe_if_last(store_batch *batch, size_t index) {
    transfer *t = CONTAINER_OF(batch, collection, batch)->transfer;
    span sealed = batch->items[index].data;
    if (sealed.ptr + sealed.len == t->shuttle->shared + t->unwiped) {
        explicit_bzero(sealed.ptr, sealed.len);
        t->unwiped -= sealed.len;
    }
}

/* Sealed straight from shared memory. The tag covers the ciphertext, which is ours, so a client
 * that changes the bytes meanwhile only garbles its own block. */
void transfer_put(transfer *t, const loan_terms *terms) {
    collection c = {gather(t, terms, terms->pin, t->shuttle->shared, SIZE_MAX), t};
    c.batch.sealed = wipe_if_last;
    store_put(t->store, &c.batch);
    for (size_t i = 0; i < c.batch.count; i++)
        if (t->items[i].done)
            t->sizes[t->indices[i]] = (uint32_t)t->items[i].data.len;
}
