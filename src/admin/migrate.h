/* Moves a single node's state into an empty fleet, of which its folder becomes a node. Blocks. */
#pragma once

#include "base/buf.h"
#include "config/settings.h"

/* Refuses a fleet's node whose folder still holds a database, and a single node whose database has
 * gone to a fleet. Writes nothing. */
KVS_MUST_USE kvs_status migrate_check_folder(const settings *s);

/* `s` names a fleet, and the caller holds the lock of its folder. After a failure or a crash it
 * can be called again. Appends the JSON members "state" and "rows" to `summary`. */
KVS_MUST_USE kvs_status migrate_run(const settings *s, buf *summary);
