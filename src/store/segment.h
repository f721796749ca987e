/* The format of the disk tier's files (docs/store.md): a header, records, and once the file is
 * closed an index of them. The checks in it tell damage from a torn tail and from a newer format;
 * they authenticate nothing, which is the block's job. */
#pragma once

#include "base/buf.h"
#include "store/block.h"

enum {
    SEGMENT_VERSION = 1,
    SEGMENT_HEADER = 28,
    SEGMENT_RECORD_HEADER = 44,
    SEGMENT_INDEX_ENTRY = 36 + BLOCK_LABEL,
    SEGMENT_TRAILER = 12,
    SEGMENT_MAX_RECORDS = 1 << 16,
    /* A value this long starts at a multiple of SEGMENT_PAGE, so O_DIRECT can take it as it is. */
    SEGMENT_LARGE = 1 << 20,
    SEGMENT_PAGE = 4096,
};

typedef struct {
    digest name;
    uint32_t length; /* of the value */
    uint64_t offset; /* of the record's header */
    uint8_t label[BLOCK_LABEL];
} segment_record;

/* Where the record's value starts. */
uint64_t segment_value_at(const segment_record *record);

/* The most that a value of that length adds to a closed file. */
static inline uint64_t segment_cost(uint64_t length) {
    return SEGMENT_RECORD_HEADER + (length >= SEGMENT_LARGE ? SEGMENT_PAGE : 0) + length +
           SEGMENT_INDEX_ENTRY;
}

void segment_add_header(buf *out, uint64_t number);
void segment_add_record_header(buf *out, uint64_t number, const segment_record *record);
void segment_add_index_entry(buf *index, const segment_record *record);
/* Turns index entries into the footer. */
void segment_add_trailer(buf *index, uint64_t number);

/* Takes the next entry off `index`. Start with a zeroed record, and pass the same one again. */
bool segment_next(slice *index, segment_record *record);

/* Checks only the header. KVS_NEWER for a newer format, KVS_TAMPERED if it is not this file's. */
KVS_MUST_USE kvs_status segment_check_header(int fd, uint64_t number);

/* Sets `index` to the entries in a closed file's footer. KVS_TAMPERED if that does not fit. */
KVS_MUST_USE kvs_status segment_read_footer(int fd, uint64_t number, uint64_t size, buf *index);

/* Rebuilds `index` from the records, and sets *end to where the last whole one ends. Both hold
 * after KVS_TAMPERED too, which means that what follows is more than a crash can explain. */
KVS_MUST_USE kvs_status segment_scan(int fd, uint64_t number, uint64_t size, buf *index,
                                     uint64_t *end);

/* KVS_TAMPERED if the file does not hold that record, whole, at its offset. */
KVS_MUST_USE kvs_status segment_read_value(int fd, uint64_t number, const segment_record *record,
                                           blob **out);
