/* The sections of kvseal.yaml. Each is defined in a file section_*.c. */
#pragma once

#include "config/settings.h"
#include "config/types.h"

#define SECONDS(count) ((uint64_t)(count)*1000)
#define DAYS(count) (SECONDS(count) * 86400)

extern const section section_root, section_model, section_cache, section_tier, section_timeouts;
extern const section section_admin, section_identity, section_issuer;
extern const section section_sharing;
extern const section section_tls, section_root_key;
extern const section section_policy, section_watch;
extern const section section_fleet;
extern const setting_type type_state; /* const char *: an absolute path, or a URL */
extern const section section_audit_plan;
extern const setting_type type_ranges; /* cidr_list */

/* Checks across the entries of a list, once the whole file is read. `at` is the list. */
KVS_MUST_USE kvs_status section_cache_finish_all(const place *at, const settings *s);
KVS_MUST_USE kvs_status section_model_finish_all(const place *at, const settings *s);
KVS_MUST_USE kvs_status section_tier_finish_all(const place *at, settings *s);

/* Moves a URL from `state` to `fleet`, and leaves the node's folder in its place. */
KVS_MUST_USE kvs_status section_fleet_finish(const place *top, settings *s);
