#include "admin/api.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/caller.h"
#include "admin/console.h"
#include "admin/state.h"
#include "base/clock.h"
#include "http/server.h"

enum { THREADS = 4, MAX_QUEUED = 64, MAX_CONNECTIONS = 256, TIMEOUT_MS = 30000, LINGER_MS = 5000 };

#define JSON_TYPE "application/json"
#define NO_STORE "Cache-Control: no-store\r\n"

struct admin_api {
    const admin_route *const *routes;
    node *node;
    char *socket_path;   /* NULL on a port */
    tls_context *tls;    /* borrowed, while the server takes it */
    descriptor listener; /* until the server has its own */
    loop *loop;
    workers *workers;
    http_server *server; /* this and `stopping` belong to the loop */
    bool stopping;
};

/* Goes from the loop to a worker and back. */
typedef struct {
    job job;
    admin_api *api;
    const admin_route *route;
    http_exchange *exchange; /* the loop's; NULL once the client has left */
    buf body, reply;
    int http_status;
    remote_caller caller;
} pending_call;

static void pending_call_free(pending_call *call) {
    if (call->reply.len)
        explicit_bzero(call->reply.ptr, call->reply.len); /* it may hold a new API key */
    buf_cleanup(&call->body);
    buf_cleanup(&call->reply);
    free(call);
}

static void send_reply(job *j) {
    pending_call *call = CONTAINER_OF(j, pending_call, job);
    if (call->exchange)
        http_reply(call->exchange, call->http_status,
                   call->http_status == 200 && call->route->content_type ? call->route->content_type
                                                                         : JSON_TYPE,
                   SLICE(NO_STORE), buf_slice(&call->reply));
    pending_call_free(call);
}

static void run_handler(job *j) {
    pending_call *call = CONTAINER_OF(j, pending_call, job);
    kvs_status status = route_run(call->route, call->api->node, &call->caller.who,
                                  buf_slice(&call->body), &call->reply);
    call->http_status = status == KVS_OK ? 200 : http_status_of(status);
    if (status != KVS_OK) {
        buf_clear(&call->reply);
        route_write_error(&call->reply, status, status_message());
    }
    call->job = (job){.run = send_reply};
    loop_post(call->api->loop, &call->job);
}

static kvs_status find_route(const admin_api *api, const http_exchange *x,
                             const admin_route **out) {
    const char *method = NULL;
    for (const admin_route *const *route = api->routes; *route; route++) {
        if (!slice_is(x->path, (*route)->path))
            continue;
        *out = *route;
        method = (*route)->method;
        if (slice_is(x->method, method))
            return x->query.len ? FAIL(KVS_INVALID, "send input in a JSON body, not in the query")
                                : KVS_OK;
    }
    if (method)
        return FAIL(KVS_INVALID, "this route takes %s", method);
    return FAIL(KVS_NOT_FOUND, "kvseal " KVSEAL_VERSION " has no such admin route; if it was "
                               "upgraded, restart the server");
}

/* The key comes first, so that a stranger learns nothing. */
static kvs_status admit(const admin_api *api, const http_exchange *x, const admin_route **route,
                        remote_caller *from) {
    from->who = route_local_caller;
    if (!api->socket_path)
        TRY(caller_identify(api->node, x, from));
    TRY(find_route(api, x, route));
    return api->stopping ? FAIL(KVS_BUSY, "the server is stopping") : KVS_OK;
}

static kvs_status queue_call(admin_api *api, http_exchange *x, pending_call *call) {
    TRY(admit(api, x, &call->route, &call->caller));
    if (workers_submit(api->workers, &call->job) != KVS_OK)
        return FAIL(KVS_BUSY, "the server has %d admin calls waiting", MAX_QUEUED);
    x->owner = call;
    return KVS_OK;
}

static void refuse(http_exchange *x, kvs_status status) {
    SCOPED(buf) error = {0};
    route_write_error(&error, status, status_message());
    /* Retry-After promises that the handler never ran. */
    slice headers = status == KVS_BUSY || status == KVS_UNAVAILABLE
                        ? SLICE(NO_STORE "Retry-After: 1\r\n")
                    : status == KVS_UNKNOWN_KEY ? SLICE(NO_STORE "WWW-Authenticate: Bearer\r\n")
                                                : SLICE(NO_STORE);
    http_reply(x, http_status_of(status), JSON_TYPE, headers, buf_slice(&error));
}

/* Nobody uploads without a key. It is checked again afterwards, as it may be revoked meanwhile. */
static void on_head(void *context, http_exchange *x) {
    const admin_api *api = context;
    if (!api->socket_path && console_answer(x))
        return;
    remote_caller from;
    kvs_status status = api->socket_path ? KVS_OK : caller_identify(api->node, x, &from);
    if (status == KVS_OK)
        return;
    char details[80];
    (void)snprintf(details, sizeof details, "\"result\":\"admin_key_refused\",\"status\":%d",
                   http_status_of(status));
    audit_count(api->node->log, &(audit_record){"refusal", .details = slice_text(details)});
    refuse(x, status);
}

static void on_body(void *context, http_exchange *x) {
    pending_call *call = calloc(1, sizeof *call);
    if (!call) {
        refuse(x, FAIL_NO_MEMORY());
        return;
    }
    *call = (pending_call){{.run = run_handler}, context, .exchange = x, .body = x->body};
    x->body = (buf){0};
    kvs_status status = queue_call(context, x, call);
    if (status != KVS_OK) {
        pending_call_free(call);
        refuse(x, status);
    }
}

/* The handler runs on: an erasure is never left half done because its caller gave up. */
static void on_gone(http_exchange *x) {
    pending_call *call = x->owner;
    call->exchange = NULL;
}

static void describe(buf *out, slice path, int status, const char *message) {
    (void)path;
    route_write_error(out, status == 413 ? KVS_TOO_LARGE : KVS_INVALID, message);
}

static kvs_status configure_server(void *context) {
    static const http_handler handler = {
        .head = on_head, .body = on_body, .gone = on_gone, .describe = describe};
    admin_api *api = context;
    http_server_options options = {.handler = &handler,
                                   .context = api,
                                   .max_body = ADMIN_MAX_INPUT,
                                   .max_connections = MAX_CONNECTIONS,
                                   .client_timeout_ms = TIMEOUT_MS,
                                   .idle_timeout_ms = TIMEOUT_MS,
                                   .tls = TAKE(api->tls)};
    if (!api->server)
        return http_server_start(api->loop, api->listener, &options, &api->server);
    http_server_update(api->server, &options);
    return KVS_OK;
}

kvs_status api_use_tls(admin_api *api, tls_context *tls) {
    api->tls = tls;
    return loop_call(api->loop, configure_server, api);
}

kvs_status api_load_tls(const settings *s, tls_context **out) {
    const server_tls_settings *tls = &s->admin.tls;
    if (tls->certificate)
        TRY_IN(tls_server_context(tls->certificate, tls->key, tls->client_ca, out), "admin.tls");
    return KVS_OK;
}

static kvs_status start(const admin_route *const *routes, node *n, const char *socket_path,
                        tls_context *tls, admin_api **out) {
    OWNED(admin_api) api = calloc(1, sizeof *api);
    if (!api)
        return FAIL_NO_MEMORY();
    *api = (admin_api){routes, n, .listener = -1};
    if (socket_path && !(api->socket_path = strdup(socket_path)))
        return FAIL_NO_MEMORY();
    TRY(workers_start("admin-call", THREADS, MAX_QUEUED, &api->workers));
    TRY(loop_start("admin", &api->loop));
    if (socket_path)
        TRY(http_bind_unix(socket_path, &api->listener));
    else
        TRY_IN(http_bind_tcp(n->settings->admin.listen, &api->listener), "admin.listen");
    TRY(api_use_tls(api, tls));
    descriptor_cleanup(&api->listener);
    *out = TAKE(api);
    return KVS_OK;
}

kvs_status api_start(const admin_route *const *routes, node *n, const char *socket_path,
                     admin_api **out) {
    return start(routes, n, socket_path, NULL, out);
}

kvs_status api_listen(const admin_route *const *routes, node *n, admin_api **out) {
    OWNED(tls_context) tls = NULL;
    TRY(api_load_tls(n->settings, &tls));
    return start(routes, n, NULL, tls, out);
}

/* Clients that are connected already are told to try again, rather than cut off in doubt. */
static kvs_status refuse_new_calls(void *context) {
    admin_api *api = context;
    api->stopping = true;
    if (!api->socket_path) /* a scraper keeps its connection open */
        http_server_drain(api->server);
    return KVS_OK;
}

static kvs_status check_idle(void *context) {
    const admin_api *api = context;
    return http_server_connections(api->server) ? KVS_BUSY : KVS_OK;
}

static kvs_status free_server(void *context) {
    admin_api *api = context;
    http_server_free(api->server);
    return KVS_OK;
}

static kvs_status stop_server(admin_api *api) {
    TRY(loop_call(api->loop, refuse_new_calls, api));
    workers_free(TAKE(api->workers));
    uint64_t deadline = clock_ms() + LINGER_MS;
    while (loop_call(api->loop, check_idle, api) == KVS_BUSY && clock_ms() < deadline)
        state_pause();
    return loop_call(api->loop, free_server, api);
}

void api_free(admin_api *api) {
    if (!api)
        return;
    if (api->socket_path)
        unlink(api->socket_path);
    if (api->server && stop_server(api) != KVS_OK)
        return; /* the loop still uses it */
    workers_free(api->workers);
    loop_free(api->loop);
    descriptor_cleanup(&api->listener);
    free(api->socket_path);
    free(api);
}
