/* The steps, each of which can be repeated:
 *   1. As a single node, move the root to where the fleet keeps it.
 *   2. Write the marker, after which the folder never serves alone again.
 *   3. Copy every table in one transaction, with the marker's id.
 *   4. As a node of the fleet, change the root, so that no copy of the old database opens.
 *   5. Ship the log, and delete the old database. Only then does the folder serve again. */
#include "admin/migrate.h"

#include <errno.h>
#include <unistd.h>

#include "admin/node.h"
#include "base/encode.h"
#include "base/file.h"
#include "crypto/random.h"
#include "db/postgres.h"
#include "db/transfer.h"
#include "db/tree_rows.h"
#include "fleet/shipper.h"
#include "keys/fresh_root.h"
#include "keys/root_file.h"
#include "keys/root_names.h"
#include "json/tree.h"
#include "json/write.h"

#define MARKER_FILE "migrated.json"

enum { MARKER_VERSION = 1, SMALL_FILE_MAX = 64 << 10 };

static kvs_status holds(const settings *s, const char *name, bool *out) {
    char path[PATH_MAX];
    TRY(file_join(path, s->state, name));
    return file_exists(path, out);
}

kvs_status migrate_check_folder(const settings *s) {
    bool found;
    TRY(holds(s, settings_in_fleet(s) ? DB_FILE : MARKER_FILE, &found));
    if (!found)
        return KVS_OK;
    if (settings_in_fleet(s))
        return FAIL(KVS_CONFLICT,
                    "%s holds a single node's state; run `kvseal migrate` to move it into the "
                    "fleet, or set fleet.folder to an empty folder",
                    s->state);
    return FAIL(KVS_CONFLICT,
                "the state in %s was moved to a fleet; set `state` to its URL, and if `kvseal "
                "migrate` did not finish, run it again",
                s->state);
}

typedef struct {
    const settings *settings;
    opaque_id id;
    bool marked, copied, has_database;
    db *from, *to;
    buf root_names, counts;
} migration;

static void migration_cleanup(migration *m) {
    db_free(m->from);
    db_free(m->to);
    buf_cleanup(&m->root_names);
    buf_cleanup(&m->counts);
}

static kvs_status read_small(const migration *m, const char *name, buf *out) {
    char path[PATH_MAX];
    TRY(file_join(path, m->settings->state, name));
    return file_read(path, SMALL_FILE_MAX, out);
}

static kvs_status read_marker(migration *m) {
    SCOPED(buf) text = {0};
    TRY(read_small(m, MARKER_FILE, &text));
    json_auto_t *marker = NULL;
    TRY(jtree_parse(buf_slice(&text), &marker));
    TRY(jtree_check_version(marker, MARKER_VERSION));
    SCOPED(buf) id = {0};
    if (!decode_hex(&id, jtree_text(marker, "id")) || id.len != sizeof m->id)
        return FAIL(KVS_INVALID, "it has no id");
    memcpy(&m->id, id.ptr, id.len);
    return KVS_OK;
}

static kvs_status write_marker(const migration *m) {
    SCOPED(buf) text = {0};
    buf_u8(&text, '{');
    jwrite_u64(&text, "version", MARKER_VERSION);
    jwrite_hex(&text, "id", SLICE_OF(m->id));
    buf_text(&text, "}\n");
    TRY(buf_status(&text));
    char path[PATH_MAX];
    TRY(file_join(path, m->settings->state, MARKER_FILE));
    return file_replace(path, buf_slice(&text));
}

static kvs_status survey(migration *m) {
    TRY(holds(m->settings, DB_FILE, &m->has_database));
    TRY(holds(m->settings, MARKER_FILE, &m->marked));
    random_fill(SPAN_OF(m->id));
    if (m->marked)
        TRY_IN(read_marker(m), MARKER_FILE);
    if (!m->has_database && !m->marked)
        return FAIL(KVS_NOT_FOUND,
                    "%s has no " DB_FILE "; set fleet.folder to the single node's "
                    "state folder",
                    m->settings->state);
    TRY(db_open_state(m->settings, &m->to));
    TRY(transfer_check(m->to, &m->id, &m->copied));
    if (!m->has_database && !m->copied)
        return FAIL(KVS_CONFLICT, "the state in %s was moved to another database",
                    m->settings->state);
    return KVS_OK;
}

static kvs_status move_root(const migration *m) {
    SCOPED(held_settings) alone = NULL;
    TRY(settings_load_alone(m->settings->path, &alone));
    OWNED(node) n = NULL;
    TRY(node_open(alone, &n));
    return fresh_root(n->keyring);
}

static kvs_status copy_state(db *to, void *context) {
    migration *m = context;
    TRY(transfer_all(m->from, to, &m->id, &m->counts));
    return tree_rows_import_root_names(to, buf_slice(&m->root_names));
}

static kvs_status copy_database(migration *m) {
    TRY(read_small(m, ROOT_NAMES_FILE, &m->root_names));
    TRY(db_open(m->settings->state, &m->from));
    TRY(db_write(m->to, copy_state, m));
    db_free(TAKE(m->from));
    return KVS_OK;
}

static kvs_status join(const migration *m) {
    OWNED(node) n = NULL;
    TRY(node_open_unchecked(m->settings, &n));
    TRY(fresh_root(n->keyring));
    SCOPED(buf) details = {0};
    jwrite_hex(&details, "id", SLICE_OF(m->id));
    jwrite_text(&details, "node", m->settings->fleet.node);
    TRY(buf_status(&details));
    TRY(audit_append_synced(n->log, &(audit_record){"migrate", .details = buf_slice(&details)},
                            NULL));
    kvs_status status;
    while ((status = shipper_flush(n->shipper)) == KVS_BUSY)
        continue;
    return status;
}

static kvs_status remove_leftovers(const migration *m) {
    static const char *const NAMES[] = {ROOT_FILE, ROOT_NAMES_FILE, DB_FILE "-wal", DB_FILE "-shm",
                                        DB_FILE};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        char path[PATH_MAX];
        TRY(file_join(path, m->settings->state, NAMES[i]));
        if (unlink(path) != 0 && errno != ENOENT)
            return FAIL_ERRNO("cannot delete %s", path);
        TRY(file_sync_parent(path));
    }
    return KVS_OK;
}

static kvs_status finish(migration *m) {
    if (!m->copied)
        TRY(copy_database(m));
    TRY(join(m));
    return remove_leftovers(m);
}

kvs_status migrate_run(const settings *s, buf *summary) {
    SCOPED(migration) m = {s};
    TRY_IN(survey(&m), "nothing was moved");
    if (!m.marked) {
        TRY_IN(move_root(&m), "nothing was moved");
        TRY(write_marker(&m));
    }
    if (m.has_database)
        TRY_IN(finish(&m), "the move is not finished; run `kvseal migrate` again");
    jwrite_text(summary, "state", m.has_database ? "migrated" : "unchanged");
    jwrite_open(summary, "rows", '{');
    buf_add(summary, buf_slice(&m.counts));
    buf_u8(summary, '}');
    return buf_status(summary);
}
