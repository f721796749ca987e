/* The database of a fleet. Every call on it has a deadline; while the server is away they give
 * KVS_UNAVAILABLE or KVS_TIMEOUT, and afterwards they work again. */
#pragma once

#include "config/settings.h"
#include "db/db.h"

/* Connects, and brings the schema up to date. KVS_NEWER leaves a newer one untouched. */
KVS_MUST_USE kvs_status db_open_postgres(const fleet_settings *fleet, db **out);

/* Whichever database the settings name. */
KVS_MUST_USE kvs_status db_open_state(const settings *s, db **out);
