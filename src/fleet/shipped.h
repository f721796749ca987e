/* Reads the logs that nodes have shipped, checking every row. Every call blocks. `name` is a node's
 * name or a log's origin. A node that lost its folder has had several logs. */
#pragma once

#include "audit/page.h"
#include "db/log_rows.h"

/* A part ends with the record that takes it past this. */
enum { SHIPPED_PART_BYTES = 512 << 10 };

/* Adds the public keys of those logs, or of all if `name` is empty. */
KVS_MUST_USE kvs_status shipped_keys(db *d, slice name, jwk_set *out);

/* A row whose signatures hold. Zero-initialise it. */
typedef struct {
    db *db;
    const log_row *row;
    jwk_set keys;
    checkpoint head;
} shipped_log;

KVS_MUST_USE kvs_status shipped_open(db *d, const log_row *row, shipped_log *out);
void shipped_log_cleanup(shipped_log *log);

/* What a node signs, in place of a log's checkpoint, when it prunes all of that log. */
checkpoint shipped_retirement(const checkpoint *head);

/* These two run inside db_read. The first gives every record to `sink`; they are proven only once
 * it succeeds. The second fails unless the log begins with the records that `kept` signs. */
KVS_MUST_USE kvs_status shipped_check(const shipped_log *log, const line_sink *sink);
KVS_MUST_USE kvs_status shipped_continues(const shipped_log *log, const checkpoint *kept);

/* As page_read. KVS_CONFLICT if `name` has several logs. */
KVS_MUST_USE kvs_status shipped_page(db *d, slice name, const entry_filter *filter, page_cursor *at,
                                     const line_sink *sink);

/* The failure for a name that no log has. */
kvs_status shipped_unknown(slice name);
