/* What only the disk tier faces: restarts, crashes, damage to files, and a full disk. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "store/segment.h"
#include "support/tiers.h"

/* The golden segment holds blocks 0 to 2 of org 1. */
enum { SIZE = 1 << 20, SMALL = 24, RECORD = SEGMENT_RECORD_HEADER + BLOCK_OVERHEAD + SMALL };

static void plant(const char *folder, const char *end, slice contents) {
    char path[PATH_MAX];
    unlink(bench_segment(path, folder, 1, "seg"));
    SCOPED(descriptor)
    fd = open(bench_segment(path, folder, 1, end), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_ok(file_write_at(fd, contents, 0));
}

static void assert_file(const char *path, slice expected) {
    SCOPED(buf) actual = {0};
    assert_ok(file_read(path, SIZE, &actual));
    assert_true(slice_equal(buf_slice(&actual), expected));
}

static void the_golden_segment_is_read_and_written_alike(void **state) {
    SCOPED(buf) golden = {0};
    test_read_golden("segment-v1.bin", &golden);
    plant(*state, "seg", buf_slice(&golden));
    bench b, copy;
    char folder[PATH_MAX], path[PATH_MAX];
    assert_ok(file_join(folder, *state, "copy"));
    assert_ok(bench_open(&b, disk_open, *state, SIZE));
    assert_ok(bench_open(&copy, disk_open, folder, SIZE));
    assert_int_equal(bench_count_good(&b, 0, 3), 3);
    for (unsigned n = 0; n < 3; n++) {
        tier_item item = {bench_name(n)};
        assert_ok(b.tier->methods->get(b.tier, (tier_batch){&item, 1}));
        block_owner owner = block_read_owner(&bench_label_key, &item.name, blob_slice(item.value));
        assert_memory_equal(&owner, (&(block_owner){{{1}}, {{9}}}), sizeof owner);
        assert_ok(copy.tier->methods->put(copy.tier, (tier_batch){&item, 1}));
        blob_release(item.value);
    }
    bench_close(&b);
    bench_close(&copy);
    assert_file(bench_segment(path, folder, 1, "seg"), buf_slice(&golden));
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0600);
}

static void a_cut_is_an_alarm_only_in_a_closed_segment(void **state) {
    SCOPED(buf) golden = {0};
    test_read_golden("segment-v1.bin", &golden);
    for (size_t cut = 0; cut < golden.len; cut += cut < 80 ? 1 : 7) {
        size_t whole = cut < SEGMENT_HEADER ? 0 : (cut - SEGMENT_HEADER) / RECORD;
        for (int closed = 0; closed < 2; closed++) {
            plant(*state, closed ? "seg" : "open", slice_first(buf_slice(&golden), cut));
            for (int start = 0; start < 2; start++) {
                bench b;
                assert_ok(bench_open(&b, disk_open, *state, SIZE));
                assert_int_equal(b.alerts, closed && start == 0);
                assert_int_equal(bench_count_good(&b, 0, 3), whole < 3 ? whole : 3);
                bench_close(&b);
            }
        }
    }
}

static void every_flipped_byte_is_noticed(void **state) {
    SCOPED(buf) golden = {0};
    test_read_golden("segment-v1.bin", &golden);
    for (size_t at = 0; at < golden.len; at++) {
        golden.ptr[at] ^= 4;
        plant(*state, "seg", buf_slice(&golden));
        golden.ptr[at] ^= 4;
        bench b;
        assert_ok(bench_open(&b, disk_open, *state, SIZE));
        for (unsigned n = 0; n < 3; n++)
            b.alerts += bench_get(&b, n) == BLOCK_DAMAGED;
        assert_int_equal(b.alerts, 1);
        bench_close(&b);
    }
}

static void swapped_files_are_dropped_with_alerts(void **state) {
    bench b;
    for (unsigned n = 0; n < 3; n++) {
        assert_ok(bench_open(&b, disk_open, *state, SIZE));
        bench_put(&b, 1, n, 1, SMALL);
        bench_close(&b);
    }
    char one[PATH_MAX], two[PATH_MAX];
    assert_ok(bench_open(&b, disk_open, *state, SIZE));
    assert_int_equal(renameat2(AT_FDCWD, bench_segment(one, *state, 1, "seg"), AT_FDCWD,
                               bench_segment(two, *state, 2, "seg"), RENAME_EXCHANGE),
                     0);
    assert_int_equal(bench_get(&b, 0), BLOCK_DAMAGED);
    bench_close(&b);
    assert_ok(bench_open(&b, disk_open, *state, SIZE));
    assert_int_equal(b.alerts, 2);
    assert_int_equal(bench_count_good(&b, 0, 3), 1);
    bench_close(&b);
}

static void a_newer_format_is_left_untouched(void **state) {
    SCOPED(buf) header = {0};
    buf_add(&header, SLICE_OF((uint8_t[16]){0}));
    buf_text(&header, "kvsealsg");
    buf_u32(&header, SEGMENT_VERSION + 1);
    buf_u64(&header, 2);
    digest check = hash_of(buf_slice(&header));
    buf_add(&header, slice_make(check.bytes, 8));
    buf_consume(&header, 16);
    char newer[PATH_MAX], torn[PATH_MAX];
    assert_ok(file_replace(bench_segment(newer, *state, 2, "seg"), buf_slice(&header)));
    plant(*state, "open", SLICE("kvs"));
    bench b;
    assert_fails(bench_open(&b, disk_open, *state, SIZE), KVS_NEWER, "newer kvseal");
    assert_file(newer, buf_slice(&header));
    assert_file(bench_segment(torn, *state, 1, "open"), SLICE("kvs"));
}

static void the_folder_has_one_user_and_keeps_foreign_files(void **state) {
    static const char *const foreign[] = {"notes.txt", "kvseal-1.seg", "kvseal.db",
                                          "kvseal-0000000000000001.seg.bak"};
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(foreign); i++) {
        assert_ok(file_join(path, *state, foreign[i]));
        assert_ok(file_replace(path, SLICE("mine")));
    }
    assert_int_equal(symlink("notes.txt", bench_segment(path, *state, 1, "open")), 0);
    bench b, second;
    assert_ok(bench_open(&b, disk_open, *state, SIZE));
    assert_fails(bench_open(&second, disk_open, *state, SIZE), KVS_CONFLICT, "in use");
    bench_put(&b, 1, 0, 100, 30000);
    bench_close(&b);
    assert_file(path, SLICE("mine"));
    for (size_t i = 0; i < COUNT_OF(foreign); i++) {
        assert_ok(file_join(path, *state, foreign[i]));
        assert_file(path, SLICE("mine"));
    }
}

static void shares_and_a_lowered_size_hold_after_a_restart(void **state) {
    bench b;
    assert_ok(bench_open(&b, disk_open, *state, SIZE));
    bench_put(&b, 1, 0, 10, 10000);
    bench_put(&b, 2, 100, 80, 10000);
    bench_close(&b);
    assert_ok(bench_open(&b, disk_open, *state, SIZE / 2));
    assert_true(bench_folder_bytes(*state) <= SIZE / 2);
    bench_put(&b, 2, 200, 150, 10000);
    assert_int_equal(bench_count_good(&b, 0, 10), 10);
    bench_close(&b);
}

static void an_older_copy_laid_over_the_folder_opens(void **state) {
    SCOPED(buf) golden = {0};
    test_read_golden("segment-v1.bin", &golden);
    char path[PATH_MAX];
    plant(*state, "open", slice_first(buf_slice(&golden), SEGMENT_HEADER + RECORD));
    assert_ok(file_replace(bench_segment(path, *state, 1, "seg"), buf_slice(&golden)));
    bench b;
    assert_ok(bench_open(&b, disk_open, *state, SIZE));
    assert_int_equal(bench_count_good(&b, 0, 3), 3);
    assert_int_equal(b.alerts, 0);
    assert_int_equal(bench_folder_bytes(*state), golden.len);
    bench_close(&b);
}

static void a_failed_write_loses_only_its_own_block(void **state) {
    bench b;
    assert_ok(bench_open(&b, disk_open, *state, SIZE));
    bench_put(&b, 1, 0, 2, 10000);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){25000, before.rlim_max});
    kvs_status status = bench_try_put(&b, 1, 2, 10000);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_fails(status, KVS_IO, "free some space");
    bench_put(&b, 1, 3, 1, 10000);
    bench_close(&b);
    assert_ok(bench_open(&b, disk_open, *state, SIZE));
    assert_int_equal(bench_count_good(&b, 0, 4), 3);
    assert_int_equal(b.alerts, 0);
    bench_close(&b);
}

static void a_small_file_system_keeps_room_for_the_log(void **state) {
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", *state, "tmpfs", 0, "size=4m") != 0) {
        print_message("skipped: mounting a tmpfs needs privileges\n");
        skip();
    }
    bench b;
    assert_ok(bench_open(&b, disk_open, *state, 1 << 30));
    bench_put(&b, 1, 0, 200, 50000);
    assert_int_equal(bench_count_good(&b, 150, 50), 50);
    char path[PATH_MAX];
    assert_ok(file_join(path, *state, "log"));
    SCOPED(descriptor) log = open(path, O_WRONLY | O_CREAT, 0600);
    /* The log grows until the tier has given up nearly everything. */
    off_t size = 0;
    do
        assert_int_equal(posix_fallocate(log, 0, size += 100000), 0);
    while (bench_try_put(&b, 1, (unsigned)size / 100, 50000) == KVS_OK);
    assert_non_null(strstr(status_message(), "nearly full"));
    assert_true(size > 3 << 20);
    assert_int_equal(ftruncate(log, 0), 0);
    bench_put(&b, 1, 500, 20, 50000);
    assert_int_equal(bench_count_good(&b, 500, 20), 20);
    bench_close(&b);
    assert_int_equal(umount2(*state, MNT_DETACH), 0);
}

/* Such blocks go past the page cache in whole pages, and share their last with the next record. */
static void large_blocks_start_at_a_page_and_leave_their_neighbours_whole(void **state) {
    enum { LARGE = (1 << 20) - BLOCK_OVERHEAD };
    static const size_t sizes[] = {LARGE, SMALL, LARGE - 1, 5 * LARGE + 1, LARGE + 4095};
    static const size_t starts[] = {4096, 1052716, 1052900, 2105344, 7348224};
    enum { COUNT = COUNT_OF(sizes) };
    bench b;
    assert_ok(bench_open(&b, disk_open, *state, 256 << 20));
    for (unsigned n = 0; n < COUNT; n++)
        bench_put(&b, 1, n, 1, sizes[n]);
    assert_int_equal(bench_count_good(&b, 0, COUNT), COUNT);
    char path[PATH_MAX];
    SCOPED(buf) file = {0};
    assert_ok(file_read(bench_segment(path, *state, 1, "open"), 16 << 20, &file));
    assert_int_equal(file.len, starts[COUNT - 1] + BLOCK_OVERHEAD + sizes[COUNT - 1]);
    for (unsigned n = 0; n < COUNT; n++) {
        digest name = bench_name(n);
        slice block = slice_after(buf_slice(&file), starts[n]);
        assert_int_equal(block_read_owner(&bench_label_key, &name, block).org.bytes[0], 1);
    }
    assert_int_equal(truncate(path, (off_t)file.len - 1), 0);
    assert_int_equal(bench_get(&b, COUNT - 1), BLOCK_DAMAGED);
    bench_close(&b);

    /* As after a crash; then once more, from the footer. */
    plant(*state, "open", slice_first(buf_slice(&file), file.len - 1));
    for (int start = 0; start < 2; start++) {
        assert_ok(bench_open(&b, disk_open, *state, 256 << 20));
        assert_int_equal(bench_count_good(&b, 0, COUNT), COUNT - 1);
        assert_int_equal(b.alerts, 0);
        assert_true(bench_folder_bytes(*state) <= bench_used(&b));
        ledger_page page;
        for (size_t position = 0, more = true; more;) {
            more = b.tier->methods->list(b.tier, &position, &page);
            for (size_t i = 0; i < page.count; i++)
                assert_int_equal(page.rows[i].generation.bytes[0], 9);
        }
        bench_close(&b);
    }
}

static void large_blobs_are_aligned_and_never_share_their_bytes(void **state) {
    (void)state;
    blob *held[40] = {0}; /* more than are kept as spares */
    for (uint8_t turn = 0; turn < 2; turn++) {
        for (size_t i = 0; i < COUNT_OF(held); i++) {
            held[i] = blob_new((i % 8 ? BLOB_LARGE : 70 << 20) + i % 3);
            assert_int_equal((uintptr_t)held[i]->bytes % BLOB_PAGE, 0);
            held[i]->bytes[0] = held[i]->bytes[held[i]->len - 1] = (uint8_t)i;
        }
        for (size_t i = 0; i < COUNT_OF(held); i++) {
            assert_true(held[i]->bytes[0] == i && held[i]->bytes[held[i]->len - 1] == i);
            blob_release(held[i]);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(the_golden_segment_is_read_and_written_alike),
        IN_FOLDER(a_cut_is_an_alarm_only_in_a_closed_segment),
        IN_FOLDER(every_flipped_byte_is_noticed),
        IN_FOLDER(swapped_files_are_dropped_with_alerts),
        IN_FOLDER(a_newer_format_is_left_untouched),
        IN_FOLDER(the_folder_has_one_user_and_keeps_foreign_files),
        IN_FOLDER(shares_and_a_lowered_size_hold_after_a_restart),
        IN_FOLDER(an_older_copy_laid_over_the_folder_opens),
        IN_FOLDER(a_failed_write_loses_only_its_own_block),
        IN_FOLDER(a_small_file_system_keeps_room_for_the_log),
        IN_FOLDER(large_blocks_start_at_a_page_and_leave_their_neighbours_whole),
        cmocka_unit_test(large_blobs_are_aligned_and_never_share_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
