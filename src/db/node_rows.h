/* The `nodes` table: a row for each run of a process in a fleet, with its lease. Each call is one
 * statement, and none waits for the fleet's writer. */
#pragma once

#include "base/scope.h"
#include "config/fleet_settings.h"
#include "db/db.h"

/* These numbers are stored. */
typedef enum { NODE_LIVE, NODE_LAPSED, NODE_STOPPED, NODE_STATES } node_state;

typedef struct {
    opaque_id run; /* random, and new at each start */
    /* Its folder's mark. A folder is locked, so of two runs that share it the earlier has ended. */
    opaque_id folder;
    char name[FLEET_NODE_MAX + 1];
    char version[32];
    bool serves; /* false for a command that opened the state itself */
    uint64_t lease_ms;
    uint64_t applied;        /* the last change */
    uint64_t settings_stamp; /* equal where the cache settings are */

    /* Only read. */
    node_state state;
    uint64_t renewals;
    uint64_t lag;           /* changes that it has not applied */
    uint64_t lease_left_ms; /* by the database's clock */
} node_row;

/* Makes the run live for lease_ms from now, adding its row where that is missing. */
KVS_MUST_USE kvs_status node_rows_renew(db *d, const node_row *row, uint64_t timeout_ms);

/* Appends a node_row for each run, by name. */
KVS_MUST_USE kvs_status node_rows_read(db *d, uint64_t timeout_ms, buf *rows);

static inline size_t node_rows_count(const buf *rows) {
    return rows->len / sizeof(node_row);
}

static inline node_row *node_rows_at(const buf *rows, size_t index) {
    return (node_row *)(void *)rows->ptr + index;
}

/* Marks the run as lapsed, unless it has renewed its lease since `row` was read. */
KVS_MUST_USE kvs_status node_rows_lapse(db *d, const node_row *row, bool *lapsed);

KVS_MUST_USE kvs_status node_rows_stop(db *d, const opaque_id *run, uint64_t timeout_ms);

/* Whether `heir` speaks for `gone`. A name alone does not show that a lapsed run has ended. */
bool node_row_succeeds(const node_row *heir, const node_row *gone);

/* Of the runs that are not live, forgets commands, those that a live run succeeds, those gone for
 * `age_ms`, and all but the latest `most`. */
KVS_MUST_USE kvs_status node_rows_forget(db *d, uint64_t age_ms, uint64_t most);
