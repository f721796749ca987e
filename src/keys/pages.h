/* Numbered leaves, sealed so that their earlier contents can be made unreadable for good. Each
 * write of a page takes a fresh key, held by its parent: leaf, branch, top, root. Replacing the
 * root thus cuts off every older copy. It does no I/O of its own. One thread at a time. */
#pragma once

#include "base/buf.h"
#include "keys/root.h"

enum { PAGES_FANOUT = 512, PAGES_MAX_LEAVES = PAGES_FANOUT * PAGES_FANOUT };
enum { PAGES_LEAF_MAX = 32 << 10 };

/* What is written. Each page keeps its own version until it is next changed. */
enum { PAGES_VERSION = 2 };

typedef struct {
    uint32_t id;
    buf sealed;
} sealed_page;

typedef struct {
    bool replaces_all; /* every other page is to go */
    sealed_page *pages;
    size_t count;
} page_batch;

/* Embed it in the state that its methods need. */
typedef struct page_store {
    /* Appends the page; KVS_NOT_FOUND if it is absent. */
    kvs_status (*read)(struct page_store *, uint32_t id, buf *out);
    /* All or nothing. Success makes it, and all before it, durable; a failure may mean either. */
    kvs_status (*commit)(struct page_store *, const page_batch *batch);
} page_store;

typedef struct pages pages;

KVS_MUST_USE kvs_status pages_new(page_store *store, root_provider *root, pages **out);
void pages_free(pages *p);
DEFINE_OWNED(pages, pages_free)

/* Finds the root that opens the top page, and reads the branches. Writes nothing. KVS_TAMPERED if
 * no cell fits or a page is damaged; only pages_reset may follow that. */
KVS_MUST_USE kvs_status pages_load(pages *p);

/* After another writer's commits: reads the branches whose keys have changed, and appends the
 * numbers (uint32_t) of the leaves whose keys have. It fails as pages_load does. Then either
 * nothing has changed, or pages_is_new. */
KVS_MUST_USE kvs_status pages_follow(pages *p, buf *leaves);

/* Whether nothing is loaded, so that a commit would replace every page. */
bool pages_is_new(const pages *p);

/* KVS_TAMPERED if the root in memory is no longer in its cell. */
KVS_MUST_USE kvs_status pages_check_root(pages *p);

/* Where it is known whether the other cell holds anything. */
void pages_note_other_root(pages *p, bool exists);

/* One more than the highest leaf ever written. */
uint32_t pages_leaf_count(const pages *p);

typedef struct {
    slice bytes; /* empty for a leaf never written */
    uint32_t version;
} leaf_contents;

/* The contents are valid until the next call. */
KVS_MUST_USE kvs_status pages_read(pages *p, uint32_t leaf, leaf_contents *out);

/* Wipes what pages_read gave. */
void pages_forget(pages *p);

typedef struct {
    const uint32_t *leaves;
    size_t count;
    /* Appends that leaf's contents, at most PAGES_LEAF_MAX bytes. */
    kvs_status (*encode)(void *context, uint32_t leaf, buf *out);
    void *context;
    bool shred; /* what any leaf held before must become unreadable */
} pages_change;

/* Durable on return. It also completes a change of root that a crash or failure interrupted, and
 * writes nothing if there is nothing to do. After a failure, the next change must include this one.
 */
KVS_MUST_USE kvs_status pages_commit(pages *p, const pages_change *change);

/* Forgets every page. The next commit replaces them all, and the root. */
void pages_reset(pages *p);
