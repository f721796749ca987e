/* Sizes and durations as people write them. */
#pragma once

#include "base/buf.h"

/* Bytes from 4096, 512MiB, 1.5 GB or 20Gi, in either letter case. 20G could mean either base, and
 * is refused. */
KVS_MUST_USE bool quantity_read_size(slice text, uint64_t *bytes);

/* Milliseconds from 500ms, 90s, 1h30m, 1.5h or 7 days. A bare number is refused. */
KVS_MUST_USE bool quantity_read_duration(slice text, uint64_t *ms);

enum { QUANTITY_WHOLE = 10000 };

/* Hundredths of a percent, up to QUANTITY_WHOLE, from 90% or 99.5 %. A bare number is refused. */
KVS_MUST_USE bool quantity_read_percent(slice text, uint64_t *share);
void quantity_write_percent(buf *out, uint64_t share);

/* Appends the amount in its largest unit, to one decimal where that is not whole: 1.5GiB, 24s. */
void quantity_write_size(buf *out, uint64_t bytes);
void quantity_write_duration(buf *out, uint64_t ms);
