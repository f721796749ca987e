#include "http/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/un.h>

enum { CONNECT_MS = 5000 };

typedef struct {
    uv_write_t request;
    uint8_t bytes[];
} queued_write;

static void end(stream *s, kvs_status status) {
    if (s->ended || s->closing)
        return;
    s->ended = true;
    s->deadline = s->stall_due = 0;
    s->events->ended(s, status);
}

static void end_with(stream *s, int error) {
    end(s, error == UV_EOF ? KVS_OK : FAIL(KVS_IO, "%s", uv_strerror(error)));
}

static void on_timer(uv_timer_t *timer);

/* Deadlines move with every event, so the timer is only ever brought forward, and when it goes off
 * early it is set again. */
static void wake_by(stream *s, uint64_t due) {
    if (!due || s->closing || (s->timer_due && s->timer_due <= due))
        return;
    uint64_t now = uv_now(s->timer.loop);
    s->timer_due = due;
    uv_timer_start(&s->timer, on_timer, due > now ? due - now : 0, 0);
}

static void watch_output(stream *s) {
    s->stall_left = stream_queued(s);
    s->stall_due = s->stall_left && s->stall_ms ? uv_now(s->timer.loop) + s->stall_ms : 0;
    wake_by(s, s->stall_due);
}

static void on_timer(uv_timer_t *timer) {
    stream *s = CONTAINER_OF(timer, stream, timer);
    uint64_t now = uv_now(timer->loop);
    bool look = s->stall_due && s->stall_due <= now;
    s->timer_due = 0;
    if (s->error) {
        end_with(s, s->error);
    } else if (s->connect_due && s->connect_due <= now) {
        end_with(s, UV_ETIMEDOUT);
    } else if (look && stream_queued(s) && stream_queued(s) >= s->stall_left) {
        end(s, FAIL(KVS_IO, "the peer stopped reading"));
    } else if (s->deadline && s->deadline <= now) {
        end(s, FAIL(KVS_TIMEOUT, "timed out"));
    } else {
        if (look)
            watch_output(s);
        wake_by(s, s->connect_due);
        wake_by(s, s->stall_due);
        wake_by(s, s->deadline);
    }
}

static void fail_later(stream *s, int error) {
    if (!s->error)
        s->error = error;
    wake_by(s, 1);
}

void stream_set_deadline(stream *s, uint64_t ms) {
    s->deadline = ms ? uv_now(s->timer.loop) + ms : 0;
    wake_by(s, s->deadline);
}

void stream_revive(stream *s) {
    s->ended = false;
}

static void on_written(uv_write_t *request, int error) {
    stream *s = CONTAINER_OF(request->handle, stream, io);
    free(request);
    if (error) {
        end_with(s, error);
    } else if (!s->closing && !s->ended) {
        watch_output(s);
        if (!stream_queued(s) && s->events->drained)
            s->events->drained(s);
    }
}

static void queue_rest(stream *s, const slice *pieces, size_t count, size_t sent, size_t rest) {
    queued_write *write = malloc(sizeof *write + rest);
    if (!write) {
        fail_later(s, UV_ENOMEM);
        return;
    }
    buf copy = {.ptr = write->bytes, .cap = rest, .borrowed = true};
    for (size_t i = 0; i < count; i++) {
        buf_add(&copy, slice_after(pieces[i], sent));
        sent -= slice_first(pieces[i], sent).len;
    }
    uv_buf_t bytes = {(char *)write->bytes, rest};
    int error = uv_write(&write->request, &s->io.stream, &bytes, 1, on_written);
    if (error) {
        free(write);
        fail_later(s, error);
    } else if (s->stall_due) {
        s->stall_left += rest;
    } else {
        watch_output(s);
    }
}

/* As uv_try_write, but by the socket's own calls, which skip the file layer. */
static int try_send(stream *s, const slice *pieces, size_t count, size_t total) {
    uv_os_fd_t fd;
    if (!s->connected || stream_queued(s) || uv_fileno(&s->io.handle, &fd))
        return UV_EAGAIN;
    uint8_t room[1024];
    buf joined = BUF_ON(room);
    struct iovec parts[STREAM_MAX_PIECES];
    for (size_t i = 0; i < count; i++) {
        parts[i] = (struct iovec){(void *)pieces[i].ptr, pieces[i].len};
        if (total <= sizeof room)
            buf_add(&joined, pieces[i]);
    }
    ssize_t sent = joined.len ? send(fd, room, total, MSG_NOSIGNAL)
                              : sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
                                        MSG_NOSIGNAL);
    return sent >= 0 ? (int)sent : errno == EINTR || errno == ENOBUFS ? UV_EAGAIN : -errno;
}

static void write_wire(stream *s, const slice *pieces, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += pieces[i].len;
    if (!total || s->error || s->closing)
        return;
    int result = try_send(s, pieces, count, total);
    size_t sent = result > 0 ? (size_t)result : 0;
    if (result < 0 && result != UV_EAGAIN)
        fail_later(s, result);
    else if (sent < total)
        queue_rest(s, pieces, count, sent, total - sent);
}

static void write_records(stream *s, const buf *wire) {
    slice records = buf_slice(wire);
    write_wire(s, &records, 1);
}

void stream_write(stream *s, const slice *pieces, size_t count) {
    if (!s->tls) {
        write_wire(s, pieces, count);
        return;
    }
    uint8_t plain_room[2048], wire_room[2048];
    SCOPED(buf) plain = BUF_ON(plain_room);
    SCOPED(buf) wire = BUF_ON(wire_room);
    for (size_t i = 0; i < count; i++) /* joined, so that one event is one record */
        buf_add(&plain, pieces[i]);
    if (plain.failed || tls_send(s->tls, buf_slice(&plain), &wire) != KVS_OK)
        fail_later(s, UV_EPROTO);
    write_records(s, &wire);
}

size_t stream_queued(const stream *s) {
    return uv_stream_get_write_queue_size(&s->io.stream);
}

bool stream_reached_peer(const stream *s) {
    return s->connected && (!s->tls || tls_established(s->tls));
}

static void lend_buffer(uv_handle_t *handle, size_t wanted, uv_buf_t *out) {
    (void)wanted;
    stream *s = CONTAINER_OF(handle, stream, io);
    span buffer = s->events->room && !s->tls && !s->ended ? s->events->room(s) : (span){0};
    if (!buffer.len)
        buffer = loop_read_buffer(s->loop);
    *out = (uv_buf_t){(char *)buffer.ptr, buffer.len};
}

static void receive_records(stream *s, slice received) {
    uint8_t room[32 << 10];
    SCOPED(buf) plain = BUF_ON(room);
    SCOPED(buf) wire = {0};
    kvs_status status = tls_receive(s->tls, received, &plain, &wire);
    write_records(s, &wire);
    if (status != KVS_OK)
        end(s, status);
    else if (plain.len)
        s->events->data(s, buf_slice(&plain));
}

static void on_read(uv_stream_t *io, ssize_t length, const uv_buf_t *buffer) {
    stream *s = CONTAINER_OF(io, stream, io);
    if (length < 0)
        end_with(s, (int)length);
    else if (length == 0 || s->ended)
        return;
    else if (s->tls)
        receive_records(s, slice_make(buffer->base, (size_t)length));
    else
        s->events->data(s, slice_make(buffer->base, (size_t)length));
}

static void start_reading(stream *s) {
    int error = uv_read_start(&s->io.stream, lend_buffer, on_read);
    if (error)
        fail_later(s, error);
}

void stream_pause(stream *s, bool paused) {
    if (s->paused == paused || s->closing)
        return;
    s->paused = paused;
    if (paused)
        uv_read_stop(&s->io.stream);
    else
        start_reading(s);
}

static void open_handles(stream *s, loop *l, bool unix_socket, const stream_events *events) {
    s->loop = l;
    s->events = events;
    s->open_handles = 2;
    uv_timer_init(loop_uv(l), &s->timer);
    if (unix_socket) {
        uv_pipe_init(loop_uv(l), &s->io.pipe, 0);
    } else {
        uv_tcp_init(loop_uv(l), &s->io.tcp);
        uv_tcp_nodelay(&s->io.tcp, 1);
    }
}

kvs_status stream_accept(stream *s, loop *l, uv_stream_t *listener, tls_context *tls,
                         const stream_events *events) {
    open_handles(s, l, listener->type == UV_NAMED_PIPE, events);
    int error = uv_accept(listener, &s->io.stream);
    if (error)
        return FAIL(KVS_IO, "cannot accept a connection: %s", uv_strerror(error));
    if (tls)
        TRY(tls_session_new(tls, NULL, &s->tls));
    s->connected = true;
    start_reading(s);
    return KVS_OK;
}

static void on_connected(uv_connect_t *request, int error) {
    stream *s = CONTAINER_OF(request, stream, request);
    if (error) {
        end_with(s, error);
    } else if (!s->closing) {
        s->connected = true;
        s->connect_due = 0;
        start_reading(s);
    }
}

kvs_status stream_connect(stream *s, loop *l, const http_endpoint *to,
                          const stream_events *events) {
    const void *address = &to->address;
    bool unix_socket = to->address.ss_family == AF_UNIX;
    open_handles(s, l, unix_socket, events);
    if (to->tls)
        TRY(tls_session_new(to->tls, to->server_name, &s->tls));
    s->connect_due = uv_now(loop_uv(l)) + CONNECT_MS;
    wake_by(s, s->connect_due);
    int error = 0;
    if (unix_socket)
        uv_pipe_connect(&s->request.connect, &s->io.pipe,
                        ((const struct sockaddr_un *)address)->sun_path, on_connected);
    else
        error = uv_tcp_connect(&s->request.connect, &s->io.tcp, address, on_connected);
    return error ? FAIL(KVS_IO, "%s", uv_strerror(error)) : KVS_OK;
}

void stream_shutdown(stream *s) {
    if (s->tls) {
        SCOPED(buf) wire = {0};
        tls_say_goodbye(s->tls, &wire);
        write_records(s, &wire);
    }
    int error = uv_shutdown(&s->request.shutdown, &s->io.stream, NULL);
    if (error)
        fail_later(s, error);
}

static void on_closed(uv_handle_t *handle) {
    stream *s = handle->data;
    if (--s->open_handles)
        return;
    tls_session_free(s->tls);
    s->events->closed(s);
}

void stream_close(stream *s) {
    if (s->closing)
        return;
    s->closing = true;
    s->io.handle.data = s->timer.data = s;
    uv_close(&s->io.handle, on_closed);
    uv_close((uv_handle_t *)&s->timer, on_closed);
}
