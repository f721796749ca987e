/* How a node reaches its fleet: `state` as a URL, and the `fleet` section. */
#pragma once

#include <stdint.h>

#include "config/secret_setting.h"
#include "config/text_list.h"

enum { FLEET_NODE_MAX = 128 };

typedef enum { TRANSPORT_VERIFIED, TRANSPORT_ANY } fleet_transport;

typedef struct {
    const char *url;         /* NULL on a single node; never holds a password */
    text_list names, values; /* the URL as libpq's options, with paths made absolute */
    const char *node;        /* NULL on a single node */
    const char *folder;      /* the same as settings.state */
    secret_setting password;
    fleet_transport transport;
    uint64_t lease_ms, uncached_for_ms, stop_delay_ms;
} fleet_settings;

bool fleet_settings_equal(const fleet_settings *a, const fleet_settings *b);
