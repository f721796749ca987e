/* What only SQLite has: its files and their version. */
#include <sys/stat.h>

#include "base/file.h"
#include "db/query.h"
#include "support/keys_rig.h"

#define WAL_FILE DB_FILE "-wal"

static int mode_of(const char *folder, const char *name) {
    char path[PATH_MAX];
    assert_ok(file_join(path, folder, name));
    struct stat info;
    return stat(path, &info) == 0 ? (int)(info.st_mode & 0777) : -1;
}

static uint64_t ask(db *d, const char *sql) {
    uint64_t answer = 0;
    assert_ok(query_run(d, &(query){sql, .visit = query_take_integer, .context = &answer}));
    return answer;
}

static void it_is_private_and_fully_synced(void **state) {
    mode_t old = umask(0);
    OWNED(db) d = NULL;
    assert_ok(db_open(*state, &d));
    umask(old);
    assert_int_equal(mode_of(*state, DB_FILE), 0600);
    assert_int_equal(mode_of(*state, WAL_FILE), 0600);
    assert_int_equal(ask(d, "PRAGMA synchronous"), 2);
}

static void assert_unchanged(const char *folder, const char *name, const buf *before) {
    SCOPED(buf) after = {0};
    keys_rig_read(folder, name, &after);
    assert_true(slice_equal(buf_slice(before), buf_slice(&after)));
}

static void a_newer_one_is_left_untouched(void **state) {
    db *d;
    assert_ok(db_open(*state, &d));
    ask(d, "PRAGMA user_version = 1000");
    SCOPED(buf) crashed = {0};
    SCOPED(buf) wal = {0};
    SCOPED(buf) closed = {0};
    keys_rig_read(*state, DB_FILE, &crashed);
    keys_rig_read(*state, WAL_FILE, &wal);
    db_free(d);
    keys_rig_read(*state, DB_FILE, &closed);
    assert_fails(db_open(*state, &d), KVS_NEWER, "version 1000");
    assert_unchanged(*state, DB_FILE, &closed);
    assert_int_equal(mode_of(*state, WAL_FILE), -1);

    /* As if the newer kvseal had crashed with its version only in the write-ahead log. */
    keys_rig_write(*state, DB_FILE, buf_slice(&crashed));
    keys_rig_write(*state, WAL_FILE, buf_slice(&wal));
    assert_fails(db_open(*state, &d), KVS_NEWER, "version 1000");
    assert_unchanged(*state, DB_FILE, &crashed);
    assert_unchanged(*state, WAL_FILE, &wal);
}

static void another_file_is_refused_and_kept(void **state) {
    SCOPED(buf) text = {0};
    buf_printf(&text, "%5000s", "not a database");
    keys_rig_write(*state, DB_FILE, buf_slice(&text));
    db *d;
    assert_fails(db_open(*state, &d), KVS_IO, "not a database");
    assert_unchanged(*state, DB_FILE, &text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(it_is_private_and_fully_synced),
        IN_FOLDER(a_newer_one_is_left_untouched),
        IN_FOLDER(another_file_is_refused_and_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
