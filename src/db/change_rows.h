/* The `changes` table: what the nodes of a fleet must apply, numbered without gaps in the order of
 * the commits. Only the latest are kept. */
#pragma once

#include "base/buf.h"
#include "db/db.h"

enum { CHANGES_KEPT = 10000, CHANGE_BODY_MAX = 1024 };

/* These numbers are stored. A node passes over a kind that it does not know. */
typedef enum {
    CHANGE_UNKNOWN,     /* never stored: changes were missed, so anything may have changed */
    CHANGE_CREDENTIALS, /* the ids of keys that were made or revoked; none if they are many */
    CHANGE_POLICY,
    CHANGE_PREAMBLES,
    CHANGE_ERASURE,  /* see erase/notice.h; its keys are destroyed by then */
    CHANGE_ROTATION, /* of signing keys; the run that has rotated its own */
} change_kind;

typedef struct {
    uint64_t number;
    change_kind kind;
    slice body;
} change_row;

/* Inside db_write. Does nothing on a single node. */
KVS_MUST_USE kvs_status change_rows_append(db *d, change_kind kind, slice body);

/* The same in a transaction of its own. */
KVS_MUST_USE kvs_status change_rows_publish(db *d, change_kind kind, slice body);

/* 0 before the first change, and on a single node. */
KVS_MUST_USE kvs_status change_rows_head(db *d, uint64_t *out);

/* Zero-initialise it. */
typedef struct {
    buf bytes;     /* for change_batch_next */
    uint64_t head; /* the latest change */
    bool missed;   /* some were trimmed, or the database has gone back in time */
} change_batch;

void change_batch_cleanup(change_batch *b);

/* Reads all that follow `after`. `timeout_ms` is as in a query. */
KVS_MUST_USE kvs_status change_rows_after(db *d, uint64_t after, uint64_t timeout_ms,
                                          change_batch *out);

/* *rest starts as the batch's bytes. False at their end. */
bool change_batch_next(slice *rest, change_row *out);
