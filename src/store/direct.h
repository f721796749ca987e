/* Reads and writes that, from BLOB_LARGE bytes on, go past the page cache. Filling
 * that cache costs more than the cipher, doubles the memory tier, and pushes out the model's file.
 * On a file system without O_DIRECT they are plain reads and writes. They change the descriptor's
 * flags for a while, so no other thread may use it meanwhile. */
#pragma once

#include "store/blob.h"

/* KVS_INVALID if the file ends early. */
KVS_MUST_USE kvs_status direct_read(int fd, size_t length, uint64_t offset, blob **out);

/* Goes past the cache only if `bytes` and `offset` are both aligned to BLOB_PAGE. */
KVS_MUST_USE kvs_status direct_write(int fd, slice bytes, uint64_t offset);
