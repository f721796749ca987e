/* The `timeouts` section. */
#include "config/sections.h"

static const setting rows[] = {
    {"client", &type_duration, offsetof(timeout_settings, client_ms),
     "For a client to send a request's head, or to make progress on a body or a reply.",
     .fallback = "30s", .min = 100, .max = DAYS(1)},
    {"idle", &type_duration, offsetof(timeout_settings, idle_ms),
     "Between two requests on one connection.", .fallback = "2m", .min = 100, .max = DAYS(1)},
    {"engine", &type_duration, offsetof(timeout_settings, engine_ms),
     "For an engine to send its next byte, and for a request to get a llama-server slot.",
     .fallback = "10m", .min = 100, .max = DAYS(1)},
    {"drain", &type_duration, offsetof(timeout_settings, drain_ms),
     "For running requests to end after SIGTERM, or before a purge.", .fallback = "25s",
     .max = DAYS(1)},
    {0},
};

const section section_timeouts = {sizeof(timeout_settings), rows};
