/* The tables by which a fleet shares the key tree: `key_tree`, its one head, and `key_changes`, its
 * recent history. The functions that change them run inside db_write. */
#pragma once

#include "base/buf.h"
#include "db/db.h"

enum { TREE_CHANGES_KEPT = 4096 };

/* All zeros before the first writer. */
typedef struct {
    uint64_t tree;     /* random, and new after a reset */
    uint64_t number;   /* counts commits */
    uint64_t stamp;    /* random, of that commit */
    uint64_t erasures; /* counts those that erased a scope */
    uint64_t writer;   /* its random token, or 0 if there is none */
    uint64_t beat;     /* counts what writers do */
    bool broken;       /* a node has seen it go back in time */
} tree_head;

typedef struct {
    uint32_t id;
    size_t at, length; /* in `sealed` */
} tree_page;

/* One moment of the database. */
typedef struct {
    tree_head head;
    uint64_t known_stamp; /* of the commit that was asked about; 0 if it is not on record */
    buf root_names;
    buf pages, sealed; /* tree_page, by id */
} tree_snapshot;

void tree_snapshot_cleanup(tree_snapshot *s);

#define TREE_NO_PAGES ((uint64_t)INT64_MAX)

/* With the pages that were last written by commit `first` or later. */
KVS_MUST_USE kvs_status tree_rows_read(db *d, uint64_t known, uint64_t first, tree_snapshot *out);

/* Appends the sealed page. KVS_NOT_FOUND if the snapshot lacks it. */
KVS_MUST_USE kvs_status tree_snapshot_page(const tree_snapshot *s, uint32_t id, buf *out);

/* Makes `token` the writer if there is none, if it is `former`, or if the beat is still `silent`.
 */
KVS_MUST_USE kvs_status tree_rows_lock(db *d, uint64_t token, uint64_t former, uint64_t silent,
                                       bool *taken);
KVS_MUST_USE kvs_status tree_rows_unlock(db *d, uint64_t token);

/* These two are fenced: KVS_BUSY unless the token is still the writer's. The first also needs the
 * commit before `next` to have that stamp, and a head that is not broken unless the tree is new. */
KVS_MUST_USE kvs_status tree_rows_advance(db *d, const tree_head *next, uint64_t former_stamp);
KVS_MUST_USE kvs_status tree_rows_put_root_names(db *d, uint64_t token, slice names);

/* After tree_rows_advance. */
KVS_MUST_USE kvs_status tree_rows_put_page(db *d, uint64_t number, uint32_t id, slice sealed);

KVS_MUST_USE kvs_status tree_rows_mark_broken(db *d, uint64_t tree);

/* For a single node's tree that moves in: the contents of its root-names.json. */
KVS_MUST_USE kvs_status tree_rows_import_root_names(db *d, slice names);
