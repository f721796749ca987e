/* The `watch` section, and the words of the rules that choose a response to an alert. */
#pragma once

#include "config/secret_setting.h"

/* Tightest first, as in rule_words. Stored by name. */
typedef enum { ACTION_SUSPEND, ACTION_NARROW, ACTION_THROTTLE, ACTION_ALERT } watch_action;

typedef struct {
    const char *url; /* NULL: none */
    secret_setting secret;
    const char *ca; /* may be NULL */
} webhook_settings;

typedef struct {
    uint64_t probes, tokens;
    webhook_settings webhook;
} watch_settings;
