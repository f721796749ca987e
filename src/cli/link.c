#include "cli/link.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/node_fleet.h"
#include "admin/state.h"
#include "base/clock.h"
#include "cli/dial.h"
#include "cli/output.h"

enum { WAIT_MS = 120000, NOTICE_AFTER_MS = 2000 };

struct admin_link {
    dial far;
    const settings *settings; /* NULL with --url */
    state_folder state;
    node *node; /* once this process has opened the state itself */
};

kvs_status link_open(const invocation *in, admin_link **out) {
    OWNED(admin_link) l = calloc(1, sizeof *l);
    if (!l)
        return FAIL_NO_MEMORY();
    l->state = STATE_AT(NULL);
    TRY(in->remote.url ? dial_open(in, &l->far) : settings_load(in->settings_path, &l->settings));
    if (l->settings)
        l->state.path = l->settings->state;
    *out = TAKE(l);
    return KVS_OK;
}

void link_free(admin_link *l) {
    if (!l)
        return;
    dial_cleanup(&l->far);
    node_free(l->node);
    state_folder_cleanup(&l->state);
    settings_release(l->settings);
    free(l);
}

const settings *link_settings(const admin_link *l) {
    return l->settings;
}

kvs_status link_server_running(admin_link *l, bool *running) {
    return state_has_server(&l->state, running);
}

static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};

void link_defer_interrupts(void) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(interrupts); i++)
        sigaddset(&set, interrupts[i]);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

bool link_interrupted(void) {
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(interrupts); i++)
        if (sigismember(&pending, interrupts[i]))
            return true;
    return false;
}

/* Both ways of calling set *again only when nothing was done, so that no act can happen twice. */
static kvs_status call_server(admin_link *l, const admin_route *route, slice body, buf *reply,
                              bool *again) {
    char socket_path[STATE_SOCKET_PATH_MAX];
    TRY(state_socket_path(&l->state, socket_path));
    return dial_call_socket(socket_path, route, body, reply, again);
}

static kvs_status call_here(admin_link *l, const admin_route *route, slice body, buf *reply,
                            bool *again) {
    if (route->needs_server)
        return FAIL(KVS_UNAVAILABLE, "no server is running on %s; start one with `kvseal serve`",
                    l->state.path);
    if (!l->node) {
        TRY(state_prepare(&l->state));
        kvs_status status = state_lock(&l->state);
        *again = status == KVS_BUSY;
        TRY(status);
        TRY(node_open(l->settings, &l->node));
        TRY(node_join_fleet(l->node));
    }
    return route_run(route, l->node, &route_local_caller, body, reply);
}

static kvs_status call_once(admin_link *l, const admin_route *route, slice body, buf *reply,
                            bool *again) {
    if (!l->settings)
        return dial_call(&l->far, route, body, reply, again);
    bool served = false;
    if (!l->node)
        TRY(state_has_server(&l->state, &served));
    return (served ? call_server : call_here)(l, route, body, reply, again);
}

static kvs_status call_patiently(admin_link *l, const admin_route *route, slice body, buf *reply) {
    bool noticed = false;
    for (uint64_t start = clock_ms();; state_pause()) {
        bool again = false;
        kvs_status status = call_once(l, route, body, reply, &again);
        uint64_t waited = clock_ms() - start;
        if (!again)
            return status;
        if (link_interrupted())
            return FAIL(KVS_CANCELLED, "interrupted before anything was done");
        if (waited > WAIT_MS)
            return FAIL(status, "gave up after %d s: %s", WAIT_MS / 1000, status_message());
        if (waited > NOTICE_AFTER_MS && !noticed) {
            output_note("Waiting: %s.", status_message());
            noticed = true;
        }
        if (!l->settings)
            sleep(1);
    }
}

kvs_status link_call(admin_link *l, const admin_route *route, const json_t *input, json_t **reply) {
    char *body = input ? json_dumps(input, JSON_COMPACT) : NULL;
    if (input && !body)
        return FAIL_NO_MEMORY();
    SCOPED(buf) text = {0};
    kvs_status status = call_patiently(l, route, slice_text(body), &text);
    free(body);
    TRY(status);
    json_error_t error;
    *reply = json_loads(buf_cstr(&text), 0, &error);
    return *reply ? KVS_OK : FAIL(KVS_INVALID, "the server's reply is not JSON: %s", error.text);
}

kvs_status link_scope_input(invocation *in, const char *text, scope_level deepest, json_t **input) {
    if (!text)
        return (*input = json_object()) ? KVS_OK : FAIL_NO_MEMORY();
    SCOPED(buf) storage = {0};
    scope_path path;
    if (scope_parse(slice_text(text), &storage, &path) != KVS_OK)
        return FAIL_USAGE(in, "%s", status_message());
    if (scope_depth(&path) > deepest + 1U)
        return FAIL_USAGE(in, "%s takes %s; write a slash inside a name as %%2F", in->command->name,
                          in->command->arguments);
    *input = json_pack("{ss}", "scope", text);
    return *input ? KVS_OK : FAIL_NO_MEMORY();
}

kvs_status link_call_once(const invocation *in, const admin_route *route, const json_t *input,
                          json_t **reply) {
    OWNED(admin_link) l = NULL;
    TRY(link_open(in, &l));
    return link_call(l, route, input, reply);
}
