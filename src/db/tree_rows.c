#include "db/tree_rows.h"

#include <stdlib.h>

#include "db/query.h"

void tree_snapshot_cleanup(tree_snapshot *s) {
    buf_cleanup(&s->root_names);
    buf_cleanup(&s->pages);
    buf_cleanup(&s->sealed);
}

static kvs_status take_row(void *context, const query_value *c) {
    tree_snapshot *s = context;
    if (c[0].integer) {
        tree_page page = {(uint32_t)c[2].integer, s->sealed.len, c[1].bytes.len};
        buf_add(&s->pages, SLICE_OF(page));
        buf_add(&s->sealed, c[1].bytes);
        TRY(buf_status(&s->pages));
        return buf_status(&s->sealed);
    }
    s->head = (tree_head){c[2].integer, c[3].integer, c[4].integer,     c[5].integer,
                          c[6].integer, c[7].integer, c[8].integer != 0};
    s->known_stamp = c[9].integer;
    buf_add(&s->root_names, c[1].bytes);
    return buf_status(&s->root_names);
}

static int by_id(const void *a, const void *b) {
    const tree_page *x = a, *y = b;
    return (x->id > y->id) - (x->id < y->id);
}

/* One statement sees one moment. */
kvs_status tree_rows_read(db *d, uint64_t known, uint64_t first, tree_snapshot *out) {
    query_value values[] = {QUERY_INTEGER(known), QUERY_INTEGER(first)};
    TRY(query_run(
        d, &(query){"SELECT 0, root_names, tree, number, stamp, erasures, writer, beat, broken,"
                    " COALESCE((SELECT c.stamp FROM key_changes c WHERE c.number = $1), 0)"
                    " FROM key_tree UNION ALL"
                    " SELECT 1, sealed, id, 0, 0, 0, 0, 0, 0, 0 FROM key_pages WHERE number >= $2",
                    values, COUNT_OF(values), take_row, out}));
    if (out->pages.len)
        qsort(out->pages.ptr, out->pages.len / sizeof(tree_page), sizeof(tree_page), by_id);
    return KVS_OK;
}

kvs_status tree_snapshot_page(const tree_snapshot *s, uint32_t id, buf *out) {
    size_t count = s->pages.len / sizeof(tree_page);
    const tree_page *page =
        count ? bsearch(&(tree_page){id}, s->pages.ptr, count, sizeof *page, by_id) : NULL;
    if (!page)
        return FAIL(KVS_NOT_FOUND, "key page %u is missing", id);
    if (page->length)
        buf_add(out, slice_make(s->sealed.ptr + page->at, page->length));
    return buf_status(out);
}

static kvs_status note_row(void *found, const query_value *columns) {
    (void)columns;
    *(bool *)found = true;
    return KVS_OK;
}

static kvs_status ensure_head(db *d) {
    return query_run(d, &(query){"INSERT INTO key_tree (id) VALUES (1) ON CONFLICT DO NOTHING"});
}

kvs_status tree_rows_lock(db *d, uint64_t token, uint64_t former, uint64_t silent, bool *taken) {
    query_value values[] = {QUERY_INTEGER(token), QUERY_INTEGER(former), QUERY_INTEGER(silent)};
    *taken = false;
    return query_run(
        d, &(query){"INSERT INTO key_tree (id, writer, beat) VALUES (1, $1, 1)"
                    " ON CONFLICT (id) DO UPDATE SET writer = $1, beat = key_tree.beat + 1"
                    " WHERE key_tree.writer = 0 OR key_tree.writer = $2 OR key_tree.beat = $3"
                    " RETURNING id",
                    values, COUNT_OF(values), note_row, taken});
}

kvs_status tree_rows_unlock(db *d, uint64_t token) {
    return query_run(
        d, &(query){"UPDATE key_tree SET writer = 0 WHERE writer = $1", &QUERY_INTEGER(token), 1});
}

static kvs_status run_fenced(db *d, const char *sql, const query_value *values, size_t count) {
    bool done = false;
    TRY(query_run(d, &(query){sql, values, count, note_row, &done}));
    return done ? KVS_OK : FAIL(KVS_BUSY, "another node has taken over as its writer; try again");
}

kvs_status tree_rows_advance(db *d, const tree_head *next, uint64_t former_stamp) {
    query_value values[] = {QUERY_INTEGER(next->number), QUERY_INTEGER(next->stamp),
                            QUERY_INTEGER(next->tree),   QUERY_INTEGER(next->erasures),
                            QUERY_INTEGER(next->writer), QUERY_INTEGER(former_stamp)};
    TRY(run_fenced(d,
                   "UPDATE key_tree SET number = $1, stamp = $2, tree = $3, erasures = $4,"
                   " beat = beat + 1, broken = 0"
                   " WHERE writer = $5 AND stamp = $6 AND (broken = 0 OR tree <> $3) RETURNING id",
                   values, COUNT_OF(values)));
    TRY(query_run(d,
                  &(query){"INSERT INTO key_changes (number, stamp) VALUES ($1, $2)", values, 2}));
    if (next->number <= TREE_CHANGES_KEPT)
        return KVS_OK;
    return query_run(d, &(query){"DELETE FROM key_changes WHERE number <= $1",
                                 &QUERY_INTEGER(next->number - TREE_CHANGES_KEPT), 1});
}

kvs_status tree_rows_put_root_names(db *d, uint64_t token, slice names) {
    query_value values[] = {QUERY_BYTES(names), QUERY_INTEGER(token)};
    return run_fenced(
        d, "UPDATE key_tree SET root_names = $1, beat = beat + 1 WHERE writer = $2 RETURNING id",
        values, COUNT_OF(values));
}

kvs_status tree_rows_put_page(db *d, uint64_t number, uint32_t id, slice sealed) {
    query_value values[] = {QUERY_INTEGER(id), QUERY_BYTES(sealed), QUERY_INTEGER(number)};
    return query_run(d, &(query){"INSERT INTO key_pages (id, sealed, number) VALUES ($1, $2, $3)"
                                 " ON CONFLICT (id) DO UPDATE"
                                 " SET sealed = excluded.sealed, number = excluded.number",
                                 values, COUNT_OF(values)});
}

kvs_status tree_rows_mark_broken(db *d, uint64_t tree) {
    TRY(ensure_head(d));
    return query_run(
        d, &(query){"UPDATE key_tree SET broken = 1 WHERE tree = $1", &QUERY_INTEGER(tree), 1});
}

kvs_status tree_rows_import_root_names(db *d, slice names) {
    TRY(ensure_head(d));
    return query_run(d, &(query){"UPDATE key_tree SET root_names = $1", &QUERY_BYTES(names), 1});
}
