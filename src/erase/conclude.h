/* The end of an erasure whose intent is on record. Private to src/erase. */
#pragma once

#include "db/erasure_rows.h"
#include "erase/erase.h"

/* Revokes the keys that the erased users still have. The caller holds the credentials. */
KVS_MUST_USE kvs_status conclude_revoke(credentials *c, const erasure_row *row);

/* Once the keys are destroyed: observes the places, logs, certifies, and replaces the intent by the
 * certificate. `unpurged` is as for places_observe. */
KVS_MUST_USE kvs_status conclude_certify(const erase_context *context, const erasure_row *row,
                                         buf *unpurged, buf *certificate);
