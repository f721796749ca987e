#include "sharing/offers.h"

#include <stdio.h>
#include <stdlib.h>

#include "crypto/xaes.h"
#include "preamble/sealing.h"

#define PURPOSE SLICE("kvseal waiting prompt")

enum { ORG_PARTS = 4 };

void offers_init(offers *q) {
    *q = (offers){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < OFFERS_GROUPS; i++)
        list_init(&q->ready[i]);
}

static size_t group_of(const pin *p) {
    return pin_org(p)->bytes[0];
}

static list *take_turn(offers *q) {
    list *first = NULL;
    for (size_t i = 0; !first && i < OFFERS_GROUPS; i++) {
        q->turn = (q->turn + 1) % OFFERS_GROUPS;
        first = list_pop(&q->ready[q->turn]);
    }
    return first;
}

offer *offers_next(offers *q) {
    LOCKED(&q->mutex);
    list *first;
    while (!(first = take_turn(q)) && !q->closed)
        pthread_cond_wait(&q->arrived, &q->mutex);
    return first ? CONTAINER_OF(first, offer, link) : NULL;
}

void offers_close(offers *q) {
    LOCKED(&q->mutex);
    q->closed = true;
    pthread_cond_broadcast(&q->arrived);
}

size_t offers_count(offers *q) {
    LOCKED(&q->mutex);
    return q->count;
}

static bool take_room(offers *q, const pin *p, size_t bytes) {
    LOCKED(&q->mutex);
    size_t *of_org = &q->group_bytes[group_of(p)];
    if (q->bytes + bytes > OFFERS_MAX_BYTES || *of_org + bytes > OFFERS_MAX_BYTES / ORG_PARTS)
        return false;
    q->count++;
    q->bytes += bytes;
    *of_org += bytes;
    return true;
}

static void return_room(offers *q, const pin *p, size_t bytes) {
    LOCKED(&q->mutex);
    q->count--;
    q->bytes -= bytes;
    q->group_bytes[group_of(p)] -= bytes;
}

kvs_status offer_new(offers *q, pin *p, const char *org, const char *project, slice body,
                     offer **out) {
    if (body.len > OFFER_MAX_BODY)
        return FAIL(KVS_TOO_LARGE, "the request is too large to be checked");
    size_t size = body.len + XAES_OVERHEAD;
    if (!take_room(q, p, sizeof(offer) + size))
        return FAIL(KVS_BUSY, "too many prompts wait for their check");
    OWNED(offer) o = malloc(sizeof *o + size);
    if (!o) {
        return_room(q, p, sizeof(offer) + size);
        return FAIL_NO_MEMORY();
    }
    *o = (offer){q, .pin = pin_retain(p), .size = size};
    (void)snprintf(o->org, sizeof o->org, "%s", org);
    (void)snprintf(o->project, sizeof o->project, "%s", project);
    TRY(sealing_run(xaes_seal, p, PURPOSE, body, (span){o->sealed, size}));
    *out = TAKE(o);
    return KVS_OK;
}

void offer_submit(offer *o) {
    if (!o)
        return;
    LOCKED(&o->queue->mutex);
    list_push(&o->queue->ready[group_of(o->pin)], &o->link);
    pthread_cond_signal(&o->queue->arrived);
}

void offer_free(offer *o) {
    if (!o)
        return;
    return_room(o->queue, o->pin, sizeof *o + o->size);
    pin_release(o->pin);
    pin_release(o->promoted);
    explicit_bzero(o->sealed, o->size);
    free(o);
}

kvs_status offer_open(const offer *o, cleartext *body) {
    size_t size = o->size - XAES_OVERHEAD;
    TRY(cleartext_reserve(body, size));
    TRY(sealing_run(xaes_open, o->pin, PURPOSE, slice_make(o->sealed, o->size),
                    (span){body->ptr, size}));
    body->len = size;
    return KVS_OK;
}
