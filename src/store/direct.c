#include "store/direct.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"

static bool bypass_cache(int fd, bool bypass) {
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && fcntl(fd, F_SETFL, bypass ? flags | O_DIRECT : flags & ~O_DIRECT) == 0;
}

/* Moves whole pages, and returns how many bytes. What it leaves, for whatever cause, goes through
 * the cache, and a fault that is real shows there. */
static size_t move_pages(int fd, span pages, uint64_t offset, bool writes) {
    if (!bypass_cache(fd, true))
        return 0;
    ssize_t moved = writes ? pwrite(fd, pages.ptr, pages.len, (off_t)offset)
                           : pread(fd, pages.ptr, pages.len, (off_t)offset);
    (void)bypass_cache(fd, false);
    return moved > 0 ? (size_t)moved : 0;
}

kvs_status direct_read(int fd, size_t length, uint64_t offset, blob **out) {
    bool large = length >= BLOB_LARGE;
    size_t before = large ? offset % BLOB_PAGE : 0, needed = before + length;
    OWNED(blob) b = blob_new(large ? roundup(needed, BLOB_PAGE) : length);
    if (!b)
        return FAIL_NO_MEMORY();
    offset -= before;
    size_t got = large ? move_pages(fd, (span){b->bytes, b->len}, offset, false) : 0;
    if (got < needed)
        TRY(file_read_at(fd, (span){b->bytes + got, needed - got}, offset + got));
    b->bytes += before;
    b->len = length;
    *out = TAKE(b);
    return KVS_OK;
}

/* The last page, which is shared with the next record, goes through the cache. So the file grows in
 * order, and a crash leaves a plain torn tail. */
kvs_status direct_write(int fd, slice bytes, uint64_t offset) {
    size_t done = 0;
    if (bytes.len >= BLOB_LARGE) {
        /* Or that page would be placed later, and far from the rest. */
        (void)fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)bytes.len);
        span pages = {(uint8_t *)bytes.ptr, bytes.len / BLOB_PAGE * BLOB_PAGE};
        done = move_pages(fd, pages, offset, true);
    }
    return file_write_at(fd, slice_after(bytes, done), offset + done);
}
