/* Copies this node's audit log and public signing keys to the fleet's database, a part at a time.
 * The log's files are its queue, so it holds nothing up and goes on where the database's copy ends.
 * Any thread may call; every call blocks. A NULL shipper, as a single node has, does nothing. */
#pragma once

#include "audit/audit.h"
#include "config/settings.h"
#include "db/db.h"

typedef struct shipper shipper;

/* Enters the log and its keys in the database. KVS_CONFLICT if that holds records of this log which
 * the folder lacks. *out stays NULL on a single node. `d` and `log` must outlive it. */
KVS_MUST_USE kvs_status shipper_open(const settings *s, db *d, audit_log *log, shipper **out);

/* Ships each second from now on, and witnesses the logs of nodes that have left. */
KVS_MUST_USE kvs_status shipper_start(shipper *s);

/* Ships all that the log's checkpoint signs. KVS_BUSY if that takes more than 30 s. */
KVS_MUST_USE kvs_status shipper_flush(shipper *s);

/* For keys that are about to sign. */
KVS_MUST_USE kvs_status shipper_publish(shipper *s, const struct jwk_set *keys);

/* Ships what is left, for a few seconds at most. */
void shipper_free(shipper *s);
DEFINE_OWNED(shipper, shipper_free)
