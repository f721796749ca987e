/* What a pin holds, and how a keyring makes and kills pins. Private to src/keys. */
#pragma once

#include <stdatomic.h>

#include "base/thread.h"
#include "keys/pin.h"

/* A keyring's live pins, and how far its changes are durable. */
typedef struct {
    pthread_mutex_t mutex; /* taken after the keyring's, and before a pin's */
    pthread_cond_t progressed;
    list pins;
    _Atomic uint64_t durable;         /* every change up to this number is in the database */
    atomic_bool failing;              /* the last commit failed */
    uint64_t (*lease_clock_ms)(void); /* NULL on one node, whose lease never ends */
    _Atomic uint64_t lease_until_ms;
    atomic_bool credentials_stale; /* see keyring_fleet.refresh */
} pin_set;

/* Lives in the slab. */
struct pin {
    atomic_uint references;
    atomic_bool alive, caller_erased;
    bool stores, allocated, is_public;
    bool leased; /* it works only while the set's lease lasts */
    bool early;  /* it is uncached only because credentials were stale */
    opaque_id generation, org, user, pseudonym;
    opaque_id session;           /* its pseudonym, in a fleet */
    uint64_t tags[SCOPE_LEVELS]; /* keyed hashes of the caller's names */
    uint64_t changes[3];         /* those that made its user, generation and share */
    pin_set *set;
    list link;

    pthread_mutex_t mutex; /* for the rest */
    mac_key key;
    list watches;
};

/* A live pin with no key yet. */
KVS_MUST_USE kvs_status pin_new(pin **out);

/* Gives it a generation of its own, which is never stored. */
void pin_randomize(pin *p);

void pin_set_init(pin_set *set);
void pin_set_add(pin_set *set, pin *p);
bool pin_set_has_lease(const pin_set *set);

typedef enum { PIN_SPARED, PIN_GENERATION_DESTROYED, PIN_CALLER_ERASED } pin_fate;
typedef pin_fate pin_judge(const pin *p, const void *context);

/* Kills the pins that `judge` does not spare. */
void pin_set_kill(pin_set *set, pin_judge *judge, const void *context);

/* Whether it would find any whose caller is erased. */
bool pin_set_has_caller(pin_set *set, pin_judge *judge, const void *context);

/* Reports a commit of the changes up to that number. */
void pin_set_committed(pin_set *set, uint64_t change, bool succeeded);

/* Kills every pin, and lets them outlive the set. */
void pin_set_cleanup(pin_set *set);
