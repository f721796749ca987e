#include "http/server.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "http/connection.h"

static connection *oldest(list *connections) {
    return CONTAINER_OF(connections->next, connection, link);
}

/* At the limit, the connection that has waited longest gives way, so that idle and slow ones
 * cannot lock others out. */
static void on_connection(uv_stream_t *listener, int error) {
    http_server *s = CONTAINER_OF(listener, http_server, listener);
    if (error)
        return;
    size_t count = s->options.connections ? *s->options.connections : s->count;
    bool full = count >= s->options.max_connections;
    if (full && !list_empty(&s->waiting)) {
        connection_drop(oldest(&s->waiting));
        full = false;
    }
    connection_accept(s, full);
}

void http_server_release(http_server *s) {
    if (--s->holders)
        return;
    tls_context_release(s->options.tls);
    free(s);
}

static void on_listener_closed(uv_handle_t *handle) {
    http_server_release(CONTAINER_OF(handle, http_server, listener));
}

static int listen_on_copy(http_server *s, int fd) {
    int family = 0;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    if (family == AF_UNIX)
        uv_pipe_init(loop_uv(s->loop), &s->listener.pipe, 0);
    else
        uv_tcp_init(loop_uv(s->loop), &s->listener.tcp);
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return uv_translate_sys_error(errno);
    int error = family == AF_UNIX ? uv_pipe_open(&s->listener.pipe, copy)
                                  : uv_tcp_open(&s->listener.tcp, copy);
    if (error) {
        close(copy);
        return error;
    }
    return uv_listen(&s->listener.stream, SOMAXCONN, on_connection);
}

kvs_status http_server_start(loop *l, int fd, const http_server_options *options,
                             http_server **out) {
    http_server *s = calloc(1, sizeof *s);
    if (!s)
        return FAIL_NO_MEMORY();
    s->loop = l;
    s->holders = 2;
    list_init(&s->waiting);
    list_init(&s->busy);
    http_server_update(s, options);
    int error = listen_on_copy(s, fd);
    if (error) {
        http_server_free(s);
        return FAIL(KVS_IO, "cannot listen: %s", uv_strerror(error));
    }
    *out = s;
    return KVS_OK;
}

void http_server_update(http_server *s, const http_server_options *options) {
    tls_context_retain(options->tls);
    tls_context_release(s->options.tls);
    s->options = *options;
}

void http_server_end_keep_alive(http_server *s) {
    s->keeps_none_alive = true;
}

void http_server_drain(http_server *s) {
    if (s->draining)
        return;
    s->keeps_none_alive = s->draining = true;
    uv_close(&s->listener.handle, on_listener_closed);
    LIST_EACH(link, &s->waiting) {
        connection *c = CONTAINER_OF(link, connection, link);
        if (!c->parser.head.len)
            stream_set_deadline(&c->stream, DRAIN_GRACE_MS);
    }
}

size_t http_server_connections(const http_server *s) {
    return s->count;
}

void http_server_free(http_server *s) {
    if (!s)
        return;
    http_server_drain(s);
    while (!list_empty(&s->busy))
        connection_drop(oldest(&s->busy));
    while (!list_empty(&s->waiting))
        connection_drop(oldest(&s->waiting));
    http_server_release(s);
}
