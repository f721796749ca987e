/* The `fleet` section, and `state`, which decides whether there is a fleet. */
#include <unistd.h>

#include "config/postgres_url.h"
#include "config/sections.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const char *const TRANSPORTS[] = {"verified", "any", NULL};

static const setting rows[] = {
    {"node", &type_text, offsetof(fleet_settings, node),
     "This node's name, which no other running node may have.", .fallback_help = "the host name"},
    {"folder", &type_path, offsetof(fleet_settings, folder),
     "This node's own folder, for its audit log, signing key and admin socket.",
     .fallback = "state"},
    {"password", &type_secret, offsetof(fleet_settings, password), "For PostgreSQL."},
    {"transport", &type_choice, offsetof(fleet_settings, transport),
     "With `verified`, PostgreSQL on another machine is reached only with `sslmode=verify-full`. "
     "With `any`, the URL decides.",
     .fallback = "verified", .choices = TRANSPORTS},
    {"lease", &type_duration, offsetof(fleet_settings, lease_ms),
     "How long a node may use keys without hearing from the database.", .fallback = "10s",
     .min = 500, .max = SECONDS(300)},
    {"uncached_for", &type_duration, offsetof(fleet_settings, uncached_for_ms),
     "How long a node without a lease still serves the credentials that it knows, uncached.",
     .fallback = "15m", .max = DAYS(7)},
    {"stop_delay", &type_duration, offsetof(fleet_settings, stop_delay_ms),
     "How long a node goes on taking requests after SIGTERM while `/health` fails, for the load "
     "balancer to drop it.",
     .fallback = "5s", .max = SECONDS(300)},
    {0},
};

const section section_fleet = {sizeof(fleet_settings), rows};

static kvs_status read_state(const place *at, const setting *s, void *field) {
    const char *text = at->value->kind == YAML_TEXT ? at->value->text : "";
    if (slice_starts(slice_text(text), "postgres://") ||
        slice_starts(slice_text(text), "postgresql://"))
        return type_text.read(at, s, field);
    if (strstr(text, "://") || strstr(text, "host=") || strstr(text, "dbname="))
        return FAIL_AT(at, "takes a folder, or a URL that starts with postgres://");
    return type_path.read(at, s, field);
}

const setting_type type_state = {"path, or PostgreSQL URL", read_state};

static kvs_status name_node(const place *at, fleet_settings *fleet) {
    char host[FLEET_NODE_MAX + 1] = "";
    if (!fleet->node && gethostname(host, sizeof host - 1) != 0)
        return FAIL_AT(at, "is missing, and this machine has no host name; add it");
    if (!fleet->node && !(fleet->node = arena_text(at->source->memory, slice_text(host))))
        return FAIL_NO_MEMORY();
    size_t length = strlen(fleet->node);
    if (!length || length > FLEET_NODE_MAX || strspn(fleet->node, NAME_LETTERS) < length)
        return FAIL_AT(at, "\"%.64s\" cannot name a node; use up to %d letters, digits, . _ and -",
                       fleet->node, FLEET_NODE_MAX);
    return KVS_OK;
}

kvs_status section_fleet_finish(const place *top, settings *s) {
    place state = schema_member(top, "state"), fleet = schema_member(top, "fleet");
    if (s->state[0] == '/') {
        s->fleet.folder = s->state;
        if (fleet.value && fleet.value->count)
            return FAIL_AT(&fleet, "needs PostgreSQL; write state: postgres://USER@HOST/DATABASE");
        return KVS_OK;
    }
    s->fleet.url = s->state;
    s->state = s->fleet.folder;
    place node = schema_member(&fleet, "node");
    TRY(name_node(&node, &s->fleet));
    return postgres_url_read(&state, &s->fleet);
}

bool fleet_settings_equal(const fleet_settings *a, const fleet_settings *b) {
    const char *const pairs[][2] = {{a->url, b->url},
                                    {a->node, b->node},
                                    {a->password.env, b->password.env},
                                    {a->password.file, b->password.file}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!slice_equal(slice_text(pairs[i][0]), slice_text(pairs[i][1])))
            return false;
    return a->transport == b->transport && a->lease_ms == b->lease_ms &&
           a->uncached_for_ms == b->uncached_for_ms && a->stop_delay_ms == b->stop_delay_ms;
}
