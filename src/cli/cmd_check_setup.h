/* What every form of `kvseal check` that sends requests begins with: the target and the limits from
 * the command line, the stated cost, and the progress bar. */
#pragma once

#include "check/client.h"
#include "cli/command.h"

/* Zero-initialise it, and do not move it. */
typedef struct {
    check_client client;
    const char *model;
    buf url; /* without /v1; ends in a NUL */
    buf keys[TARGET_KEYS];
    bool routes[TARGET_ROUTES]; /* those that --routes names, or all */
    bool bar_shown;
} check_setup;

/* Reads URL, --model, --key, --other-key, --routes, --rate, --max-requests, --max-tokens and
 * --ca. Sends nothing. */
KVS_MUST_USE kvs_status check_setup_read(check_setup *s, invocation *in);

/* Leaves *value alone if the option is absent. */
KVS_MUST_USE kvs_status check_setup_count(invocation *in, const char *option, uint64_t least,
                                          uint64_t most, uint64_t *value);

/* States the cost on standard error, and starts the progress bar if that is a terminal. */
void check_setup_begin(check_setup *s, client_cost expected);
/* Removes the bar; call it before printing. */
void check_setup_end(check_setup *s);

void check_setup_cleanup(check_setup *s);
