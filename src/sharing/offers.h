/* The prompts that wait for their check. Each is sealed under its sender's generation, so it is
 * never in clear while it waits, and an erasure makes it unreadable at once. Any thread may call;
 * only offers_next blocks. */
#pragma once

#include "base/thread.h"
#include "keys/pin.h"
#include "sharing/cleartext.h"

enum {
    OFFER_MAX_BODY = 1 << 20,
    OFFERS_MAX_BYTES = 32 << 20, /* a quarter of it for one org */
    OFFERS_GROUPS = 256,         /* orgs are counted by a byte of their random ids */
};

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t arrived;
    list ready[OFFERS_GROUPS];
    size_t turn;                                     /* the group that was served last */
    size_t count, bytes, group_bytes[OFFERS_GROUPS]; /* of all that are not freed */
    bool closed;
} offers;

typedef struct offer {
    offers *queue;
    list link;
    pin *pin;
    pin *promoted; /* the org's generation when it was sent, or NULL; offer_free releases it */
    char org[SCOPE_NAME_MAX + 1], project[SCOPE_NAME_MAX + 1];
    bool is_chat;
    size_t size;
    uint8_t sealed[];
} offer;

void offers_init(offers *q);
/* Waits for a submitted offer, for the caller to free. Orgs take turns. NULL once the queue is
 * closed and empty. */
offer *offers_next(offers *q);
void offers_close(offers *q);
size_t offers_count(offers *q);

/* KVS_TOO_LARGE or KVS_BUSY past the limits. The queue must outlive it. */
KVS_MUST_USE kvs_status offer_new(offers *q, pin *p, const char *org, const char *project,
                                  slice body, offer **out);
/* Takes it. Both accept NULL. */
void offer_submit(offer *o);
void offer_free(offer *o);
DEFINE_OWNED(offer, offer_free)

/* KVS_ERASED once its sender's pin is dead. */
KVS_MUST_USE kvs_status offer_open(const offer *o, cleartext *body);
