/* The disk tier's folder of segments and its index of them: appending, reading and dropping. What
 * to evict is decided in disk.c, and shelf_load.c reads the folder at start.
 *
 * `mutex` guards the index and is never held during I/O. The functions marked "writer" change
 * files, and only one thread may be in them at a time. */
#pragma once

#include <pthread.h>

#include "store/ledger.h"
#include "store/segment.h"
#include "store/tier.h"

enum { SHELF_NAME_MAX = 48 };

typedef struct {
    list link;    /* the writer's */
    list entries; /* its blocks that are still indexed */
    uint64_t number;
    uint64_t size;        /* with the footer, written or not */
    uint64_t young_until; /* disk.c's, by its count of the bytes put */
} shelf_segment;

typedef struct {
    ledger_entry entry;
    list link;
    shelf_segment *segment;
    uint64_t offset;
    uint32_t length;
    bool hot; /* reused since eviction last came by */
} shelf_entry;

typedef struct {
    tier_host *host;
    int folder; /* holds the lock */
    pthread_mutex_t mutex;
    ledger index;
    _Atomic uint64_t used;
    /* The writer's. */
    list segments; /* next to be evicted first */
    uint64_t next_number;
    shelf_segment *active; /* being appended to; not among `segments`. May be NULL */
    int active_fd;
    uint64_t active_end;
    buf active_index;
} shelf;

/* What a segment takes on disk, beside segment_cost for each value. */
enum { SHELF_SEGMENT_COST = SEGMENT_HEADER + SEGMENT_TRAILER };

/* Locks the folder and indexes it, mending what a crash left. shelf_close is due either way. */
KVS_MUST_USE kvs_status shelf_load(shelf *s, const char *path, tier_host *host);
void shelf_close(shelf *s);

/* Leaves item->value NULL if the block is absent, and sets item->damaged. */
KVS_MUST_USE kvs_status shelf_read(shelf *s, tier_item *item);
void shelf_forget(shelf *s, const digest *name);

/* Writer. Replaces any block of that name. */
KVS_MUST_USE kvs_status shelf_append(shelf *s, const tier_item *item);
/* Writer. Ends the active segment, if there is one. After a failure its blocks still serve. */
KVS_MUST_USE kvs_status shelf_finish(shelf *s);
/* Writer. Forgets the block and takes its bytes out of the file, or deletes the file with its last
 * block. The record stays in place, so the segment remains sound. */
KVS_MUST_USE kvs_status shelf_discard(shelf *s, const digest *name);
/* Writer. Deletes a finished segment, and returns how many blocks went with it. */
size_t shelf_drop(shelf *s, shelf_segment *segment);

/* For shelf_load. */
void shelf_name(char out[SHELF_NAME_MAX], uint64_t number, bool closed);
/* Makes `fd`, which it takes, the active segment, with nothing in it yet. */
KVS_MUST_USE kvs_status shelf_begin(shelf *s, uint64_t number, int fd);
/* Indexes the next record of the active segment. */
KVS_MUST_USE kvs_status shelf_enter(shelf *s, const segment_record *record,
                                    const block_owner *owner);
/* Ends the active segment without touching its file. */
void shelf_settle(shelf *s);
