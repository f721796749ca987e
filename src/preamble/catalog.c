#include "preamble/catalog.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/text.h"
#include "base/thread.h"
#include "crypto/random.h"
#include "db/change_rows.h"
#include "keys/public.h"

struct catalog {
    db *db;
    keyring *keyring;
    pthread_mutex_t changing; /* taken before `mutex` and any lock of the keyring */
    pthread_mutex_t mutex;    /* for `held` */
    catalog_listing held;
    _Atomic uint64_t additions;
};

void catalog_listing_cleanup(catalog_listing *listing) {
    while (listing->count)
        preamble_release(listing->items[--listing->count]);
}

void catalog_free(catalog *c) {
    if (c)
        catalog_listing_cleanup(&c->held);
    free(c);
}

static kvs_status copy_row(void *context, const preamble_row *row) {
    catalog_listing *rows = context;
    if (rows->count == CATALOG_MAX)
        return FAIL(KVS_TOO_LARGE, DB_FILE " holds more than %d preambles", CATALOG_MAX);
    TRY(preamble_new(row, NULL, &rows->items[rows->count]));
    rows->count++;
    return KVS_OK;
}

/* Replaces *it, which has no pin, by the one that is held or by one with a pin, if there is one. */
static kvs_status find_key(catalog *c, const catalog_listing *held, preamble **it) {
    preamble *found = NULL;
    for (size_t i = 0; i < held->count && !found; i++)
        if (held->items[i]->pin && pin_alive(held->items[i]->pin) &&
            opaque_id_equal(&held->items[i]->row.id, &(*it)->row.id))
            found = preamble_retain(held->items[i]);
    OWNED(pin) p = NULL;
    if (!found) {
        kvs_status status = public_pin(c->keyring, &(*it)->row.owner, &(*it)->row.id, &p);
        if (status != KVS_OK)
            return status == KVS_NOT_FOUND ? KVS_OK : status;
        TRY(preamble_new(&(*it)->row, p, &found));
    }
    preamble_release(*it);
    *it = found;
    return KVS_OK;
}

/* With `changing` held. `held` is the catalog as it was. */
static kvs_status load(catalog *c, const catalog_listing *held) {
    SCOPED(catalog_listing) rows = {0};
    TRY(preamble_rows_each(c->db, copy_row, &rows));
    for (size_t i = 0; i < rows.count; i++)
        TRY(find_key(c, held, &rows.items[i]));
    LOCKED(&c->mutex);
    catalog_listing_cleanup(&c->held);
    c->held = rows;
    rows.count = 0;
    return KVS_OK;
}

kvs_status catalog_open(db *d, keyring *k, catalog **out) {
    OWNED(catalog) c = malloc(sizeof *c);
    if (!c)
        return FAIL_NO_MEMORY();
    *c = (catalog){d, k, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    TRY(load(c, &c->held));
    *out = TAKE(c);
    return KVS_OK;
}

/* With the mutex held. Drops those that are gone, and `removed`, which may be NULL. */
static void prune(catalog *c, const preamble *removed) {
    size_t kept = 0;
    for (size_t i = 0; i < c->held.count; i++) {
        preamble *it = c->held.items[i];
        if ((removed && opaque_id_equal(&it->row.id, &removed->row.id)) || preamble_is_gone(it))
            preamble_release(it);
        else
            c->held.items[kept++] = it;
    }
    c->held.count = kept;
}

static void list_held(catalog *c, catalog_listing *out) {
    catalog_listing_cleanup(out);
    LOCKED(&c->mutex);
    prune(c, NULL);
    for (; out->count < c->held.count; out->count++)
        out->items[out->count] = preamble_retain(c->held.items[out->count]);
}

/* One without a pin cannot tell that its root has come back, or that an erasure took its row. */
void catalog_list(catalog *c, catalog_listing *out) {
    LOCKED(&c->changing);
    list_held(c, out);
    bool keyless = false;
    for (size_t i = 0; i < out->count; i++)
        keyless |= !out->items[i]->pin;
    if (keyless && load(c, out) == KVS_OK)
        list_held(c, out);
}

kvs_status catalog_reload(catalog *c) {
    LOCKED(&c->changing);
    SCOPED(catalog_listing) held = {0};
    list_held(c, &held);
    TRY(load(c, &held));
    c->additions++;
    return KVS_OK;
}

uint64_t catalog_additions(const catalog *c) {
    return c->additions;
}

/* Some applications send a file's last line end and some do not; the text before it suits both. */
static slice without_trailing_space(slice text) {
    slice trimmed = slice_trim(text);
    return slice_first(text, trimmed.len ? (size_t)(trimmed.ptr - text.ptr) + trimmed.len : 0);
}

kvs_status catalog_check(const catalog_entry *entry) {
    if (scope_depth(&entry->owner) > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "a preamble is shared with everyone, one org or one project");
    if (entry->text.len > PREAMBLE_MAX_TEXT)
        return FAIL(KVS_TOO_LARGE, "a preamble has at most %d KiB of text",
                    PREAMBLE_MAX_TEXT >> 10);
    if (entry->name.len > PREAMBLE_MAX_NAME)
        return FAIL(KVS_INVALID, "a preamble's name has at most %d bytes", PREAMBLE_MAX_NAME);
    if (!text_utf8_valid(entry->text) || !text_utf8_valid(entry->name))
        return FAIL(KVS_INVALID, "a preamble's text and name must be UTF-8");
    if (!slice_trim(entry->text).len)
        return FAIL(KVS_INVALID, "the preamble has no text");
    return KVS_OK;
}

static bool shares_names(const scope_path *a, const scope_path *b, size_t levels) {
    for (size_t level = 0; level < levels; level++)
        if (!slice_equal(a->names[level], b->names[level]))
            return false;
    return true;
}

static bool is_same(const preamble *it, const catalog_entry *entry, slice text) {
    SCOPED(preamble_text) held = {0};
    return shares_names(&it->row.owner, &entry->owner, SCOPE_LEVELS) &&
           slice_equal(it->row.model, entry->model) && preamble_open(it, &held) == KVS_OK &&
           slice_equal(preamble_text_slice(&held), text);
}

static kvs_status check_room(const catalog_listing *all, const scope_path *owner) {
    size_t of_owner = 0, of_org = 0;
    for (size_t i = 0; i < all->count; i++) {
        of_owner += shares_names(&all->items[i]->row.owner, owner, SCOPE_LEVELS);
        of_org += shares_names(&all->items[i]->row.owner, owner, SCOPE_ORG + 1);
    }
    if (of_owner < CATALOG_MAX_PER_OWNER && of_org < CATALOG_MAX_PER_ORG &&
        all->count < CATALOG_MAX)
        return KVS_OK;
    return FAIL(KVS_TOO_LARGE,
                "there can be %d preambles for one scope, %d within one org and %d in all; remove "
                "one first",
                CATALOG_MAX_PER_OWNER, CATALOG_MAX_PER_ORG, CATALOG_MAX);
}

static kvs_status insert_row(db *d, void *row) {
    TRY(preamble_rows_insert(d, row));
    return change_rows_append(d, CHANGE_PREAMBLES, (slice){0});
}

static kvs_status delete_row(db *d, void *row) {
    TRY(preamble_rows_delete(d, &((preamble_row *)row)->id));
    return change_rows_append(d, CHANGE_PREAMBLES, (slice){0});
}

static kvs_status destroy(catalog *c, preamble_row row) {
    TRY(public_destroy(c->keyring, &row.owner, &row.id));
    return db_write(c->db, delete_row, &row);
}

static kvs_status record(catalog *c, preamble_row row, slice text, preamble **out) {
    TRY(public_create(c->keyring, &row.owner, &row.id));
    OWNED(pin) p = NULL;
    TRY(public_pin(c->keyring, &row.owner, &row.id, &p));
    SCOPED(buf) sealed = {0};
    TRY(preamble_seal(p, text, &sealed));
    row.sealed = buf_slice(&sealed);
    TRY(db_write(c->db, insert_row, &row));
    if (!pin_alive(p))
        return FAIL(KVS_ERASED, "the scope was erased meanwhile");
    return preamble_new(&row, p, out);
}

static void hold(catalog *c, preamble *added) {
    LOCKED(&c->mutex);
    c->held.items[c->held.count++] = preamble_retain(added);
    c->additions++;
}

kvs_status catalog_add(catalog *c, const catalog_entry *entry, preamble **out, bool *added) {
    TRY(catalog_check(entry));
    slice text = without_trailing_space(entry->text);
    LOCKED(&c->changing);
    SCOPED(catalog_listing) all = {0};
    list_held(c, &all);
    *added = false;
    for (size_t i = 0; i < all.count; i++) {
        if (is_same(all.items[i], entry, text)) {
            *out = preamble_retain(all.items[i]);
            return KVS_OK;
        }
    }
    TRY(check_room(&all, &entry->owner));
    preamble_row row = {.owner = entry->owner, entry->name, entry->model, clock_wall_ms()};
    random_fill(SPAN_OF(row.id));
    outcome result;
    outcome_save(&result, record(c, row, text, out));
    *added = result.status == KVS_OK;
    if (*added)
        hold(c, *out);
    else if (destroy(c, row) != KVS_OK)
        diag(DIAG_WARNING, "cannot undo a preamble that was not added: %s", status_message());
    return outcome_restore(&result);
}

static void forget(catalog *c, const preamble *removed) {
    LOCKED(&c->mutex);
    prune(c, removed);
}

kvs_status catalog_remove(catalog *c, const preamble *of) {
    LOCKED(&c->changing);
    TRY(destroy(c, of->row));
    forget(c, of);
    return KVS_OK;
}
