/* Legal holds. One blocks the erasure of whatever contains its scope or lies inside it. */
#pragma once

#include "db/hold_rows.h"
#include "erase/erase.h"

enum { HOLDS_MAX_PER_ORG = 10000 };
_Static_assert((int)HOLD_TEXT_MAX == (int)ORDER_TEXT_MAX, "order_check_text guards a hold_row");

/* What hold_rows_read appended. */
static inline size_t holds_count(const buf *rows) {
    return rows->len / sizeof(hold_row);
}

static inline const hold_row *holds_at(const buf *rows, size_t index) {
    return (const hold_row *)(const void *)rows->ptr + index;
}

/* Whether the hold bars the erasure of a surveyed target. */
bool holds_overlap(const hold_row *hold, const destroy_target *target);

/* KVS_CONFLICT if a hold bars one of the targets; unless it is a dry run, that is logged. The
 * caller holds the credentials, which keeps new holds out. */
KVS_MUST_USE kvs_status holds_check(const erase_context *context, const erase_order *order,
                                    const order_targets *targets);

/* Its two steps. The first leaves `out`, which starts zeroed, alone if no hold bars the order. */
KVS_MUST_USE kvs_status holds_find(db *d, const erase_order *order, const order_targets *targets,
                                   hold_row *out);
KVS_MUST_USE kvs_status holds_refuse(audit_log *log, const erase_order *order,
                                     const hold_row *hold);

/* Puts the order's scope under `hold`, of which the caller has filled in the reason and by_name.
 * Durable on return, and no erasure that it bars begins after that. KVS_NOT_FOUND is as for
 * erase_run. Neither this nor the next logs anything. */
KVS_MUST_USE kvs_status holds_set(const erase_context *context, const erase_order *order,
                                  hold_row *hold);
KVS_MUST_USE kvs_status holds_release(db *d, const opaque_id *id);
