/* A PostgreSQL URL in the settings. libpq parses it; this file judges it. */
#pragma once

#include "config/fleet_settings.h"
#include "config/schema.h"

/* Fills `names` and `values` from `url`. No message repeats the URL, which may hold a password. */
KVS_MUST_USE kvs_status postgres_url_read(const place *at, fleet_settings *fleet);
