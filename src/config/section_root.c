/* The top level of kvseal.yaml. */
#include <sched.h>
#include <sys/param.h>

#include "config/sections.h"

enum { MOST_DEFAULT_THREADS = 8 };

static const setting rows[] = {
    {"listen", &type_address, offsetof(settings, listen), "Where clients connect.",
     .fallback = "127.0.0.1:8080"},
    {"tls", &type_section, offsetof(settings, tls), "HTTPS for clients.", .section = &section_tls},
    {"admin", &type_section, offsetof(settings, admin), "The [admin API](admin-api.md)'s listener.",
     .section = &section_admin},
    {"identity", &type_section, offsetof(settings, identity),
     "[Callers](identity.md) that a proxy or a token names.", .section = &section_identity},
    {"state", &type_state, offsetof(settings, state),
     "The folder for keys, credentials and the audit log. It is created on first use, private to "
     "its owner. A `postgres://` URL makes this node one of a [fleet](fleet.md).",
     .fallback = "state"},
    {"fleet", &type_section, offsetof(settings, fleet), "This node in a [fleet](fleet.md).",
     .section = &section_fleet},
    {"root", &type_section, offsetof(settings, root), "Where the [root key](roots.md) is kept.",
     .fallback = "{type: file}", .section = &section_root_key},
    {"previous_root", &type_section, offsetof(settings, previous_root),
     "The former `root`, for the one start that [moves it](roots.md#moving-the-root).",
     .fallback = "{type: file}", .section = &section_root_key},
    {"models", &type_sections, offsetof(settings, models), "The models to serve.",
     .section = &section_model, .count_offset = offsetof(settings, model_count), .max = 256},
    {"cache", &type_section, offsetof(settings, cache), "Who may reuse state, and for how long.",
     .section = &section_cache},
    {"policy", &type_section, offsetof(settings, policy),
     "What each org gets unless `kvseal policy set` says otherwise.", .section = &section_policy},
    {"audit_plan", &type_section, offsetof(settings, audit_plan),
     "How many [deep audits](audit-plan.md) run.", .section = &section_audit_plan},
    {"watch", &type_section, offsetof(settings, watch), "[Detection and alerts](watch.md).",
     .section = &section_watch},
    {"sharing", &type_section, offsetof(settings, sharing),
     "What [selective sharing](sharing.md) may promote.", .section = &section_sharing},
    {"trusted_proxies", &type_ranges, offsetof(settings, trusted_proxies),
     "The proxies whose `X-Forwarded-For` is believed.", .fallback = "[]"},
    {"tiers", &type_sections, offsetof(settings, tiers),
     "Where sealed blocks are kept, fastest first. With `[]`, only the engine's own slots cache.",
     .fallback = "[{type: memory, size: 1GiB}, {type: disk, size: 20GiB}]",
     .section = &section_tier, .count_offset = offsetof(settings, tier_count), .max = 8},
    {"threads", &type_number, offsetof(settings, threads), "Event loops that serve clients.",
     .fallback_help = "one per core, at most 8", .min = 1, .max = 256},
    {"max_connections", &type_number, offsetof(settings, max_connections),
     "Client connections that may be open at once.", .fallback = "16384", .min = 1, .max = 1000000},
    {"timeouts", &type_section, offsetof(settings, timeouts), "How long kvseal waits.",
     .section = &section_timeouts},
    {0},
};

static uint64_t default_threads(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : MOST_DEFAULT_THREADS;
    return (uint64_t)MIN(cores, MOST_DEFAULT_THREADS);
}

static kvs_status finish(const place *at, void *filled) {
    settings *s = filled;
    if (!s->threads)
        s->threads = default_threads();
    TRY(section_fleet_finish(at, s));
    place models = schema_member(at, "models");
    TRY(section_model_finish_all(&models, s));
    place cache = schema_member(at, "cache");
    TRY(section_cache_finish_all(&cache, s));
    place tiers = schema_member(at, "tiers");
    return section_tier_finish_all(&tiers, s);
}

const section section_root = {sizeof(settings), rows, .finish = finish};
