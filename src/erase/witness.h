/* One node's answer to the erasures of its fleet. */
#pragma once

#include "erase/erase.h"

/* Clears the engines once for all the owner_rows in `batch`, and then logs and acknowledges each
 * with what it observed. If `unsure`, it adds those that the database says it still owes. Blocks.
 */
KVS_MUST_USE kvs_status witness_run(const erase_context *context, buf *batch, bool unsure);
