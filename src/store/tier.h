/* What a place for sealed blocks implements. Methods are plain, thread-safe calls on a batch;
 * lane.h adds the threads and deadlines for those that may wait. */
#pragma once

#include "config/settings.h"
#include "crypto/hash.h"
#include "store/blob.h"
#include "store/ledger.h"

enum { TIER_BATCH = 64 };

typedef struct {
    digest name;
    opaque_id org; /* put: whose share it counts towards */
    blob *value;   /* put: to be retained or copied. get: set, for the caller to release */
    size_t size;  /* find, put: set to the length of the value that was there, or 0. get: the length
                     expected */
    bool reused;  /* find: it has just served a request, maybe from another tier */
    bool written; /* put: set if the value was stored now */
    bool damaged; /* get: set if the tier itself saw damage */
    size_t slot;  /* the caller's */
} tier_item;

typedef struct {
    tier_item *items;
    size_t count; /* at most TIER_BATCH */
    uint64_t deadline_ms;
    bool probing; /* find: a tier for which each name costs a request may answer as peek does */
} tier_batch;

typedef struct tier tier;

/* A failure concerns the tier as a whole; the items say what was done before it. */
typedef kvs_status tier_method(tier *t, tier_batch batch);

typedef struct {
    /* Also counts as a use of each item, in order. */
    tier_method *find;
    tier_method *get;
    /* Keeps a value of the same name and length, replaces any other, and evicts to make room. */
    tier_method *put;
    tier_method *remove;
    /* Never waits. */
    void (*usage)(tier *t, uint64_t *bytes, uint64_t *blocks);
    void (*close)(tier *t);
    bool values_wait; /* get and put may block */
    bool index_waits; /* find and remove may block */
    /* For sweeping. The first is ledger_list of the index, and never waits. The second is a remove
     * after which the bytes are gone too; it waits as a put does. */
    bool (*list)(tier *t, size_t *position, ledger_page *out);
    tier_method *discard;
    /* The rest is for a tier whose index waits. */
    /* As find, from what the tier knows without asking. Never waits. */
    tier_method *peek;
    /* Whether the tier works again after failures. From one thread, as is `tend`. */
    kvs_status (*recover)(tier *t);
    /* One short step of upkeep. It is called again at once while it sets *more. */
    kvs_status (*tend)(tier *t, bool *more);
} tier_methods;

/* How a tier reaches its owner, who embeds this. Called with no lock held that `find` needs. */
typedef struct tier_host {
    const secret_key *_Atomic label_key;
    /* Damage that belongs to no item of a batch. */
    void (*damaged)(struct tier_host *, const char *what);
    /* `value` is the block, borrowed, where the tier has it at hand, or else NULL. */
    void (*evicted)(struct tier_host *, const tier_item *item);
    atomic_bool stopping; /* calls that wait should end now */
} tier_host;

struct tier {
    const tier_methods *methods;
    atomic_bool partial; /* its index may lack blocks that it holds */
};

/* `host` outlives the tier; `config` need not. */
typedef kvs_status tier_opener(const tier_settings *config, tier_host *host, tier **out);

KVS_MUST_USE tier_opener memory_open;
/* KVS_CONFLICT if the folder is in use, KVS_NEWER if it holds a newer format. */
KVS_MUST_USE tier_opener disk_open;
/* They fail unless the server answers. */
KVS_MUST_USE tier_opener valkey_open;
KVS_MUST_USE tier_opener s3_open;
