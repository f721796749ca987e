/* The input is a disk tier's file, read both ways; each value found is tried as a block. */
#include <sys/mman.h>

#include "base/file.h"
#include "fuzz.h"
#include "store/segment.h"

static void read_values(int fd, slice index, uint64_t size) {
    static const secret_key key = {{1}}, label_key = {{2}};
    for (segment_record record = {0}; segment_next(&index, &record);) {
        FUZZ_CHECK(record.length >= BLOCK_OVERHEAD);
        FUZZ_CHECK(segment_value_at(&record) + record.length <= size);
        (void)block_read_owner(&label_key, &record.name, SLICE_OF(record.label));
        OWNED(blob) value = NULL;
        OWNED(blob) plain = blob_new(record.length - BLOCK_OVERHEAD);
        if (!plain || segment_read_value(fd, 1, &record, &value) != KVS_OK)
            continue;
        if (block_open(&key, &record.name, blob_slice(value), (span){plain->bytes, plain->len}) !=
            KVS_OK)
            for (size_t i = 0; i < plain->len; i++)
                FUZZ_CHECK(plain->bytes[i] == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SCOPED(descriptor) fd = memfd_create("segment", 0);
    FUZZ_CHECK(file_write_at(fd, slice_make(data, size), 0) == KVS_OK);
    FUZZ_CHECK(segment_check_header(fd, 1) != KVS_IO);
    SCOPED(buf) index = {0};
    if (segment_read_footer(fd, 1, size, &index) == KVS_OK)
        read_values(fd, buf_slice(&index), size);
    uint64_t end;
    FUZZ_CHECK(segment_scan(fd, 1, size, &index, &end) != KVS_IO);
    FUZZ_CHECK(end == SEGMENT_HEADER || end <= size);
    read_values(fd, buf_slice(&index), size);
    return 0;
}
