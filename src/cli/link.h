/* A command's way to the state: through --url, the running server, or else by opening the state
 * itself and running the same handlers. A server that is starting or stopping is waited for. */
#pragma once

#include "admin/route.h"
#include "cli/command.h"

typedef struct admin_link admin_link;

/* Loads the settings, or with --url finds the key. The state is reached by the first call, and held
 * until link_free. */
KVS_MUST_USE kvs_status link_open(const invocation *in, admin_link **out);
void link_free(admin_link *l);
DEFINE_OWNED(admin_link, link_free)

/* This and link_server_running are not for a link by --url. */
const settings *link_settings(const admin_link *l);

/* Whether a server has the state open or is about to. Creates nothing. */
KVS_MUST_USE kvs_status link_server_running(admin_link *l, bool *running);

/* For a reply that cannot be had twice. From here on, Ctrl-C and SIGTERM only end the wait for a
 * call's turn; a call that has begun is seen through. */
void link_defer_interrupts(void);
/* Whether one of those has come. */
bool link_interrupted(void);

/* `input` may be NULL. The caller owns *reply. A route that needs a server gives KVS_UNAVAILABLE
 * when none runs. */
KVS_MUST_USE kvs_status link_call(admin_link *l, const admin_route *route, const json_t *input,
                                  json_t **reply);

/* Makes {"scope": TEXT} of an argument with no name below `deepest`, or else reports wrong usage.
 * An absent argument, which is NULL, gives {}. */
KVS_MUST_USE kvs_status link_scope_input(invocation *in, const char *text, scope_level deepest,
                                         json_t **input);

/* Opens, calls and closes. */
KVS_MUST_USE kvs_status link_call_once(const invocation *in, const admin_route *route,
                                       const json_t *input, json_t **reply);
