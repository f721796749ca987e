/* Sealed blocks across the tiers. Any thread may call, but a lookup, get or put blocks until its
 * deadline at worst, so no loop may. A tier that is slow, full or damaged costs a miss and nothing
 * more. */
#pragma once

#include "audit/audit.h"
#include "config/settings.h"
#include "keys/pin.h"

typedef struct store store;

enum { STORE_MAX_BLOCK = 1 << 30, STORE_MAX_TIERS = 8 };

/* Opens the tiers, fastest first; none is valid. `log` must outlive the store. KVS_CONFLICT if
 * another process holds a disk tier's folder. A tier that fails for another reason is tried again
 * until it opens, and store_describe says why. Blocks while the disk tiers read their indexes.
 * `label_key` is copied; it seals the org and generation ids on each block, and should be the same
 * after a restart. */
KVS_MUST_USE kvs_status store_open(const tier_settings *tiers, size_t count,
                                   const secret_key *label_key, audit_log *log, store **out);

/* Gives pending writes 10 seconds, and closes the tiers. One that is stuck is left behind. No call
 * may follow or overlap it. */
void store_free(store *s);
DEFINE_OWNED(store, store_free)

/* Appends a JSON array with one object per tier: "type", "path" (disk), "url" and "prefix"
 * (remote), "state" ("ok", "degraded" or "down"), "size", "used", "blocks", "hits", "misses",
 * "writes", "promotions", "demotions", "dropped", "evictions", "damaged", "errors", "abandoned",
 * "swept", and where the state is not "ok", "error" with its cause and remedy. Does not wait for
 * I/O. */
void store_describe(store *s, buf *out);

typedef struct {
    digest name; /* from pin_name */
    span data;   /* put: the block. get: room for it, of exactly the size that lookup gave */
    size_t size; /* set by lookup: the size of the block, or 0 if it is absent */
    bool done;   /* set by get and put */
} store_item;

/* What happened to a request's blocks, for its closing record in the log. */
typedef struct {
    uint32_t from_memory, from_disk, from_valkey, from_s3, written, dropped, damaged;
} store_tally;

/* A batch with a public pin goes to pinned.h in place of the tiers.
 * Items are in chain order, head first, which makes eviction take a chain's tail before its head.
 */
typedef struct store_batch {
    pin *pin;
    store_item *items;
    size_t count;
    uint64_t deadline_ms; /* by clock_ms; what is not done by then is skipped */
    store_tally *tally;   /* added to; may be NULL */
    /* lookup: most names are guesses, or are about to be saved. Their absence counts as no miss,
     * and a bucket is not asked for what this node has not seen in it. */
    bool probing;
    /* lookup: they are guesses at state to restore. In a fleet a bucket is asked for a few. */
    bool guessing;
    /* lookup, get: how long the engine would take to compute all the items, or 0 if that is not
     * known. A remote tier that falls behind that pace is given up. */
    uint64_t recompute_ms;
    /* get: may be NULL, or else has room for the largest item. For a caller whose `data` others can
     * see: a block from outside this process is then opened here, and copied once it is authentic.
     * It is wiped afterwards. */
    uint8_t *quarantine;
    /* put: may be NULL. May be called once an item's data has been read for the last time. */
    void (*sealed)(struct store_batch *, size_t index);
} store_batch;

void store_lookup(store *s, store_batch *batch);

/* Opens each block into its `data`. One that fails authentication is zeroed, dropped and alerted.
 */
void store_get(store *s, store_batch *batch);

/* Seals the blocks and writes them to every tier; to a remote one behind, unless no other takes
 * them. Does nothing for a pin that is dead or does not store. A block that a tier holds already is
 * not written again. An item without data stands for a stored part of the chain, and only keeps its
 * place in the order of eviction. */
void store_put(store *s, store_batch *batch);
