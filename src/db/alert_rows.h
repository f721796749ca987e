/* The table of alerts, which also holds the responses to them. All calls block. */
#pragma once

#include "base/scope.h"
#include "config/watch_settings.h"
#include "db/db.h"

enum {
    ALERT_NAME_MAX = 127,
    ALERT_EVIDENCE_MAX = 383,
    ALERTS_PER_ORG = 1000, /* kept, and as many in force; the node's own count as one org's */
    ALERTS_KEPT_DAYS = 90,
    ALERTS_FOLD_MS = 3600000,
};

typedef struct {
    opaque_id id;
    uint64_t first_ms, last_ms, count;
    char kind[ALERT_NAME_MAX + 1], node[ALERT_NAME_MAX + 1];
    char org[SCOPE_NAME_MAX + 1], project[SCOPE_NAME_MAX + 1]; /* empty if it is on no tenant */
    opaque_id pseudonym;                                       /* unset if it is on no one user */
    opaque_id key;
    char message[STATUS_MESSAGE_MAX];
    char evidence[ALERT_EVIDENCE_MAX + 1]; /* JSON members, without braces */
    watch_action action;
    uint64_t until_ms; /* when the response ends, or was lifted; 0 without one */
} alert_row;

/* Inside db_write. Adds the row, or folds it into one on the same subject from the last
 * ALERTS_FOLD_MS, whose id, count and first evidence it then takes. `is_news` says whether it was
 * added, or starts a response. */
KVS_MUST_USE kvs_status alert_rows_fold(db *d, alert_row *row, bool *is_news);

/* The same, among rows in memory. False if none of them is on that subject. */
bool alert_rows_fold_into(const buf *rows, alert_row *row, bool *is_news);

/* Inside db_write. Ends the response. */
KVS_MUST_USE kvs_status alert_rows_lift(db *d, const opaque_id *id, uint64_t now_ms);

/* Inside db_write. Deletes those older than ALERTS_KEPT_DAYS. */
KVS_MUST_USE kvs_status alert_rows_prune(db *d, uint64_t now_ms);

/* What is empty or zero matches all, but for `limit`. */
typedef struct {
    slice id, org, project, kind;
    uint64_t since_ms, in_force_at_ms;
    uint64_t limit;
    bool
        in_turns; /* every org's latest, then every org's second, so that none crowds out another */
} alert_filter;

/* Appends an alert_row for each, the latest first. */
KVS_MUST_USE kvs_status alert_rows_read(db *d, const alert_filter *filter, buf *rows);

static inline size_t alert_rows_in(const buf *rows) {
    return rows->len / sizeof(alert_row);
}

static inline alert_row *alert_rows_at(const buf *rows, size_t index) {
    return (alert_row *)(void *)rows->ptr + index;
}

/* A project's alerts that were raised or repeated since then. Folded repeats count once. */
KVS_MUST_USE kvs_status alert_rows_count(db *d, slice org, slice project, uint64_t since_ms,
                                         uint64_t *out);
