#include "store/segment.h"

#include <sys/param.h>

#include "base/cursor.h"
#include "base/file.h"
#include "store/direct.h"

#define MAGIC SLICE("kvsealsg")

enum { CHECK_SIZE = 8 };

/* Covers the place as well as the bytes, so that moving either kind of header breaks it. */
static uint64_t check_of(uint64_t number, uint64_t offset, slice bytes) {
    uint8_t storage[16];
    buf place = BUF_ON(storage);
    buf_u64(&place, number);
    buf_u64(&place, offset);
    hasher h;
    hash_start(&h);
    hash_add(&h, buf_slice(&place));
    hash_add(&h, bytes);
    digest sum = hash_finish(&h);
    return cursor_u64(&(cursor){SLICE_OF(sum.bytes)});
}

static void add_check(buf *out, size_t from, uint64_t number, uint64_t offset) {
    buf_u64(out, check_of(number, offset, slice_after(buf_slice(out), from)));
}

static bool ends_in_check(slice bytes, uint64_t number, uint64_t offset) {
    cursor c = {bytes};
    slice covered = cursor_take(&c, bytes.len - CHECK_SIZE);
    return cursor_u64(&c) == check_of(number, offset, covered);
}

static kvs_status read_exactly(int fd, span out, uint64_t offset) {
    kvs_status status = file_read_at(fd, out, offset);
    return status == KVS_INVALID ? KVS_TAMPERED : status;
}

void segment_add_header(buf *out, uint64_t number) {
    size_t start = out->len;
    buf_add(out, MAGIC);
    buf_u32(out, SEGMENT_VERSION);
    buf_u64(out, number);
    add_check(out, start, 0, 0);
}

static void add_identity(buf *out, const segment_record *record) {
    buf_add(out, SLICE_OF(record->name.bytes));
    buf_u32(out, record->length);
}

static void take_identity(cursor *c, segment_record *record) {
    cursor_copy(c, SPAN_OF(record->name.bytes));
    record->length = cursor_u32(c);
}

void segment_add_record_header(buf *out, uint64_t number, const segment_record *record) {
    size_t start = out->len;
    add_identity(out, record);
    add_check(out, start, number, record->offset);
}

void segment_add_index_entry(buf *index, const segment_record *record) {
    add_identity(index, record);
    buf_add(index, SLICE_OF(record->label));
}

void segment_add_trailer(buf *index, uint64_t number) {
    buf_u32(index, (uint32_t)(index->len / SEGMENT_INDEX_ENTRY));
    add_check(index, 0, number, 0);
}

uint64_t segment_value_at(const segment_record *record) {
    uint64_t at = record->offset + SEGMENT_RECORD_HEADER;
    return record->length >= SEGMENT_LARGE ? roundup(at, SEGMENT_PAGE) : at;
}

static uint64_t end_of(const segment_record *record) {
    return record->offset ? segment_value_at(record) + record->length : SEGMENT_HEADER;
}

bool segment_next(slice *index, segment_record *record) {
    if (index->len < SEGMENT_INDEX_ENTRY)
        return false;
    cursor c = {*index};
    record->offset = end_of(record);
    take_identity(&c, record);
    cursor_copy(&c, SPAN_OF(record->label));
    *index = c.rest;
    return true;
}

kvs_status segment_check_header(int fd, uint64_t number) {
    uint8_t header[SEGMENT_HEADER];
    TRY(read_exactly(fd, SPAN_OF(header), 0));
    cursor c = {SLICE_OF(header)};
    if (!slice_equal(cursor_take(&c, MAGIC.len), MAGIC) || !ends_in_check(SLICE_OF(header), 0, 0))
        return FAIL(KVS_TAMPERED, "its header is damaged");
    uint32_t version = cursor_u32(&c);
    if (version > SEGMENT_VERSION)
        return FAIL(KVS_NEWER,
                    "written by a newer kvseal (format %u) and left untouched; upgrade kvseal or "
                    "choose another folder",
                    version);
    if (version != SEGMENT_VERSION || cursor_u64(&c) != number)
        return FAIL(KVS_TAMPERED, "its header belongs to another file");
    return KVS_OK;
}

kvs_status segment_read_footer(int fd, uint64_t number, uint64_t size, buf *index) {
    uint8_t trailer[SEGMENT_TRAILER];
    buf_clear(index);
    if (size < SEGMENT_HEADER + SEGMENT_TRAILER)
        return FAIL(KVS_TAMPERED, "it is cut short");
    TRY(read_exactly(fd, SPAN_OF(trailer), size - SEGMENT_TRAILER));
    uint64_t count = cursor_u32(&(cursor){SLICE_OF(trailer)});
    uint64_t length = count * SEGMENT_INDEX_ENTRY + SEGMENT_TRAILER;
    if (count > SEGMENT_MAX_RECORDS || length > size - SEGMENT_HEADER)
        return FAIL(KVS_TAMPERED, "it is cut short, or its index is damaged");
    uint8_t *footer = buf_reserve(index, length);
    if (!footer)
        return FAIL_NO_MEMORY();
    TRY(read_exactly(fd, (span){footer, length}, size - length));
    bool fits = ends_in_check(slice_make(footer, length), number, 0);
    segment_record record = {0};
    for (slice rest = {footer, length - SEGMENT_TRAILER}; fits && segment_next(&rest, &record);)
        fits = record.length >= BLOCK_OVERHEAD;
    if (!fits || end_of(&record) != size - length)
        return FAIL(KVS_TAMPERED, "its index is damaged");
    index->len = length - SEGMENT_TRAILER;
    return KVS_OK;
}

/* A crash while the file was being closed leaves the start of its footer after the records. */
static bool starts_footer(const buf *index, slice bytes) {
    return slice_equal(slice_first(buf_slice(index), bytes.len), bytes);
}

kvs_status segment_scan(int fd, uint64_t number, uint64_t size, buf *index, uint64_t *end) {
    static const uint8_t never_written[SEGMENT_RECORD_HEADER];
    uint8_t start[SEGMENT_RECORD_HEADER + BLOCK_LABEL];
    buf_clear(index);
    *end = SEGMENT_HEADER;
    for (size_t count = 0; count < SEGMENT_MAX_RECORDS && *end + sizeof start <= size; count++) {
        TRY(read_exactly(fd, SPAN_OF(start), *end));
        slice header = {start, SEGMENT_RECORD_HEADER};
        segment_record record = {.offset = *end};
        take_identity(&(cursor){header}, &record);
        if (!ends_in_check(header, number, *end) || record.length < BLOCK_OVERHEAD) {
            if (slice_equal(header, SLICE_OF(never_written)) || starts_footer(index, header))
                break;
            return FAIL(KVS_TAMPERED, "the header of a record is damaged");
        }
        if (end_of(&record) > size)
            break;
        if (record.length >= SEGMENT_LARGE)
            TRY(read_exactly(fd, SPAN_OF(record.label), segment_value_at(&record)));
        else
            memcpy(record.label, start + SEGMENT_RECORD_HEADER, BLOCK_LABEL);
        segment_add_index_entry(index, &record);
        TRY(buf_status(index));
        *end = end_of(&record);
    }
    return KVS_OK;
}

kvs_status segment_read_value(int fd, uint64_t number, const segment_record *record, blob **out) {
    uint8_t storage[SEGMENT_RECORD_HEADER];
    buf expected = BUF_ON(storage);
    segment_add_record_header(&expected, number, record);
    OWNED(blob) whole = NULL;
    size_t before = segment_value_at(record) - record->offset;
    kvs_status status = direct_read(fd, before + record->length, record->offset, &whole);
    TRY(status == KVS_INVALID ? KVS_TAMPERED : status);
    if (!slice_equal(slice_first(blob_slice(whole), expected.len), buf_slice(&expected)))
        return FAIL(KVS_TAMPERED, "a record is not where the index says");
    whole->bytes += before;
    whole->len = record->length;
    *out = TAKE(whole);
    return KVS_OK;
}
