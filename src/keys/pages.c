#include "keys/pages.h"

#include <stdlib.h>

#include "base/cursor.h"
#include "crypto/random.h"
#include "crypto/secret.h"
#include "crypto/xaes.h"

enum { TOP_ID = 0, FIRST_BRANCH_ID = 1, FIRST_LEAF_ID = 1024 };

/* The top page or a branch: its children's keys, all zeros where a child is absent. */
typedef struct {
    secret_key keys[PAGES_FANOUT];
    size_t count;
} key_page;

/* Lives in the slab. */
struct pages {
    page_store *store;
    root_provider *provider;
    secret_key root;
    unsigned cell;   /* the one that holds `root` */
    bool other_live; /* the other may still hold a root */
    bool is_new;     /* nothing was loaded, and no commit has succeeded */
    key_page top;
    key_page *branches[PAGES_FANOUT];
    secret_key candidate;
    uint8_t plain[PAGES_LEAF_MAX];
};

static bool has_child(const key_page *page, size_t child) {
    static const secret_key ABSENT;
    return page && !slice_equal(SLICE_OF(page->keys[child]), SLICE_OF(ABSENT));
}

static const secret_key *rekey(key_page *page, size_t child) {
    random_fill(SPAN_OF(page->keys[child]));
    page->count = child < page->count ? page->count : child + 1;
    return &page->keys[child];
}

static slice keys_of(const key_page *page) {
    return slice_make(page->keys, page->count * sizeof(secret_key));
}

static kvs_status ensure_branch(pages *p, size_t branch) {
    if (!p->branches[branch] && !(p->branches[branch] = secret_alloc(sizeof(key_page))))
        return FAIL_NO_MEMORY();
    return KVS_OK;
}

kvs_status pages_new(page_store *store, root_provider *root, pages **out) {
    pages *p = secret_alloc(sizeof *p);
    if (!p)
        return FAIL_NO_MEMORY();
    p->store = store;
    p->provider = root;
    *out = p;
    return KVS_OK;
}

void pages_reset(pages *p) {
    for (size_t i = 0; i < PAGES_FANOUT; i++)
        secret_free(TAKE(p->branches[i]), sizeof(key_page));
    explicit_bzero(&p->top, sizeof p->top);
    p->is_new = true;
    p->other_live = false;
}

void pages_free(pages *p) {
    if (!p)
        return;
    pages_reset(p);
    secret_free(p, sizeof *p);
}

/* What binds a page to its place. */
typedef struct {
    uint8_t bytes[16];
} page_label;

static page_label label_of(uint32_t version, uint32_t id) {
    page_label label;
    buf b = BUF_ON(label.bytes);
    buf_text(&b, "kvs-page");
    buf_u32(&b, version);
    buf_u32(&b, id);
    return label;
}

/* Opens into `room` and sets its length. */
static kvs_status open_page(uint32_t id, slice stored, const secret_key *key, span *room) {
    cursor c = {stored};
    uint32_t version = cursor_u32(&c);
    if (id == TOP_ID && version > PAGES_VERSION)
        return FAIL(KVS_NEWER, "the key tree was written by a newer kvseal and is left untouched; "
                               "upgrade kvseal");
    if (version > PAGES_VERSION || c.rest.len < XAES_OVERHEAD ||
        c.rest.len - XAES_OVERHEAD > room->len)
        return FAIL(KVS_TAMPERED, "key page %u is damaged", id);
    room->len = c.rest.len - XAES_OVERHEAD;
    page_label label = label_of(version, id);
    kvs_status status = xaes_open(key, SLICE_OF(label), c.rest, *room);
    if (status == KVS_TAMPERED)
        status_prefix("key page %u is damaged", id);
    return status;
}

static kvs_status read_page(pages *p, uint32_t id, const secret_key *key, span *room,
                            uint32_t *version) {
    SCOPED(buf) stored = {0};
    kvs_status status = p->store->read(p->store, id, &stored);
    TRY(status == KVS_NOT_FOUND ? KVS_TAMPERED : status);
    *version = cursor_u32(&(cursor){buf_slice(&stored)});
    return open_page(id, buf_slice(&stored), key, room);
}

static kvs_status open_top(pages *p, slice stored) {
    unsigned readable = 0;
    bool fits = false;
    for (unsigned cell = 0; cell < ROOT_CELLS; cell++) {
        kvs_status status = p->provider->read(p->provider, cell, &p->candidate);
        if (status == KVS_NOT_FOUND)
            continue;
        TRY(status);
        readable++;
        span room = SPAN_OF(p->top.keys);
        if (fits || (status = open_page(TOP_ID, stored, &p->candidate, &room)) == KVS_TAMPERED)
            continue;
        TRY(status);
        fits = true;
        p->root = p->candidate;
        p->cell = cell;
        p->top.count = room.len / sizeof(secret_key);
    }
    explicit_bzero(&p->candidate, sizeof p->candidate);
    if (!fits)
        return FAIL(KVS_TAMPERED, readable ? "the root does not open the key pages"
                                           : "the root is missing or damaged");
    /* Even a cell that reads as damaged may hold most of an old root. */
    p->other_live = true;
    return KVS_OK;
}

static kvs_status read_branch(pages *p, uint32_t branch) {
    TRY(ensure_branch(p, branch));
    span room = SPAN_OF(p->branches[branch]->keys);
    TRY(read_page(p, FIRST_BRANCH_ID + branch, &p->top.keys[branch], &room, &(uint32_t){0}));
    p->branches[branch]->count = room.len / sizeof(secret_key);
    return KVS_OK;
}

kvs_status pages_load(pages *p) {
    SCOPED(buf) stored = {0};
    kvs_status status = p->store->read(p->store, TOP_ID, &stored);
    if (status == KVS_NOT_FOUND) {
        pages_reset(p);
        return KVS_OK;
    }
    TRY(status);
    TRY(open_top(p, buf_slice(&stored)));
    for (uint32_t i = 0; i < p->top.count; i++)
        if (has_child(&p->top, i))
            TRY(read_branch(p, i));
    p->is_new = false;
    return KVS_OK;
}

static bool same_child(const key_page *a, const key_page *b, size_t child) {
    return slice_equal(SLICE_OF(a->keys[child]), SLICE_OF(b->keys[child]));
}

/* The keeper is asked only when the root has changed. */
static kvs_status follow_top(pages *p) {
    SCOPED(buf) stored = {0};
    kvs_status status = p->store->read(p->store, TOP_ID, &stored);
    TRY(status == KVS_NOT_FOUND ? KVS_TAMPERED : status);
    span room = SPAN_OF(p->top.keys);
    if ((status = open_page(TOP_ID, buf_slice(&stored), &p->root, &room)) == KVS_TAMPERED)
        return open_top(p, buf_slice(&stored));
    p->top.count = room.len / sizeof(secret_key);
    return status;
}

/* Keys say what changed, so the database cannot hide a change by leaving a page out. */
static kvs_status follow_branches(pages *p, const key_page *former_top, key_page *former,
                                  buf *leaves) {
    for (uint32_t i = 0; i < p->top.count; i++) {
        if (same_child(&p->top, former_top, i))
            continue;
        TRY(ensure_branch(p, i));
        *former = *p->branches[i];
        TRY(read_branch(p, i));
        for (uint32_t leaf = i * PAGES_FANOUT; leaf < (i + 1) * PAGES_FANOUT; leaf++)
            if (!same_child(p->branches[i], former, leaf % PAGES_FANOUT))
                buf_add(leaves, SLICE_OF(leaf));
    }
    return buf_status(leaves);
}

kvs_status pages_follow(pages *p, buf *leaves) {
    key_page *former = secret_alloc(2 * sizeof *former);
    if (!former)
        return FAIL_NO_MEMORY();
    former[0] = p->top;
    kvs_status status = follow_top(p);
    if (status != KVS_OK)
        p->top = former[0];
    else if ((status = follow_branches(p, &former[0], &former[1], leaves)) != KVS_OK)
        pages_reset(p);
    secret_free(former, 2 * sizeof *former);
    return status;
}

bool pages_is_new(const pages *p) {
    return p->is_new;
}

kvs_status pages_check_root(pages *p) {
    kvs_status status = p->provider->read(p->provider, p->cell, &p->candidate);
    bool same = status == KVS_OK && slice_equal(SLICE_OF(p->candidate), SLICE_OF(p->root));
    explicit_bzero(&p->candidate, sizeof p->candidate);
    TRY(status == KVS_NOT_FOUND ? KVS_OK : status);
    return same ? KVS_OK : FAIL(KVS_TAMPERED, "the root is gone from its keeper");
}

void pages_note_other_root(pages *p, bool exists) {
    p->other_live = exists && !p->is_new;
}

uint32_t pages_leaf_count(const pages *p) {
    for (size_t i = PAGES_FANOUT; i-- > 0;)
        if (p->branches[i])
            return (uint32_t)(i * PAGES_FANOUT + p->branches[i]->count);
    return 0;
}

kvs_status pages_read(pages *p, uint32_t leaf, leaf_contents *out) {
    const key_page *branch = p->branches[leaf / PAGES_FANOUT];
    *out = (leaf_contents){0};
    if (!has_child(branch, leaf % PAGES_FANOUT))
        return KVS_OK;
    span room = SPAN_OF(p->plain);
    TRY(read_page(p, FIRST_LEAF_ID + leaf, &branch->keys[leaf % PAGES_FANOUT], &room,
                  &out->version));
    out->bytes = slice_make(room.ptr, room.len);
    return KVS_OK;
}

void pages_forget(pages *p) {
    explicit_bzero(p->plain, sizeof p->plain);
}

static void page_batch_cleanup(page_batch *batch) {
    for (size_t i = 0; i < batch->count; i++)
        buf_cleanup(&batch->pages[i].sealed);
    free(batch->pages);
}

static kvs_status add_page(page_batch *batch, uint32_t id, const secret_key *key, slice plain) {
    sealed_page *page = &batch->pages[batch->count++];
    page->id = id;
    buf_u32(&page->sealed, PAGES_VERSION);
    span room = {buf_reserve(&page->sealed, plain.len + XAES_OVERHEAD), plain.len + XAES_OVERHEAD};
    TRY(buf_status(&page->sealed));
    page->sealed.len += room.len;
    page_label label = label_of(PAGES_VERSION, id);
    return xaes_seal(key, SLICE_OF(label), plain, room);
}

static kvs_status add_leaf(pages *p, page_batch *batch, const pages_change *change, uint32_t leaf) {
    TRY(ensure_branch(p, leaf / PAGES_FANOUT));
    SCOPED(buf) plain = BUF_ON(p->plain);
    kvs_status status = change->encode(change->context, leaf, &plain);
    if (status == KVS_OK) {
        const secret_key *key = rekey(p->branches[leaf / PAGES_FANOUT], leaf % PAGES_FANOUT);
        status = add_page(batch, FIRST_LEAF_ID + leaf, key, buf_slice(&plain));
    }
    pages_forget(p);
    return status;
}

/* Commits the leaves and their path under the present root, and only then destroys the other. */
static kvs_status write_change(pages *p, const pages_change *change) {
    SCOPED(page_batch) batch = {p->is_new, calloc(2 * change->count + 1, sizeof(sealed_page))};
    if (!batch.pages)
        return FAIL_NO_MEMORY();
    bool touched[PAGES_FANOUT] = {0};
    for (size_t i = 0; i < change->count; i++) {
        TRY(add_leaf(p, &batch, change, change->leaves[i]));
        touched[change->leaves[i] / PAGES_FANOUT] = true;
    }
    for (uint32_t i = 0; i < PAGES_FANOUT; i++)
        if (touched[i])
            TRY(add_page(&batch, FIRST_BRANCH_ID + i, rekey(&p->top, i), keys_of(p->branches[i])));
    TRY(add_page(&batch, TOP_ID, &p->root, keys_of(&p->top)));
    TRY(p->store->commit(p->store, &batch));
    p->is_new = false;
    if (p->other_live)
        TRY(p->provider->write(p->provider, !p->cell, NULL));
    p->other_live = false;
    return KVS_OK;
}

static kvs_status write_next_root(pages *p) {
    random_fill(SPAN_OF(p->candidate));
    kvs_status status = p->provider->write(p->provider, !p->cell, &p->candidate);
    if (status == KVS_OK) {
        p->root = p->candidate;
        p->cell = !p->cell;
        p->other_live = true;
    }
    explicit_bzero(&p->candidate, sizeof p->candidate);
    return status;
}

kvs_status pages_commit(pages *p, const pages_change *change) {
    if (p->other_live) {
        /* The stored top page may be under either cell, so neither is spare yet. And this root may
         * have sealed what is now to be shredded, so it cannot serve as the new one. */
        TRY(write_change(p, change));
        if (!change->shred)
            return KVS_OK;
        TRY(write_next_root(p));
        return write_change(p, &(pages_change){0});
    }
    if (change->shred || p->is_new)
        TRY(write_next_root(p));
    else if (!change->count)
        return KVS_OK;
    return write_change(p, change);
}
