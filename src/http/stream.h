/* One connection on a loop: TCP or unix, plain or TLS, with deadlines. Embed it, zeroed, in its
 * owner. Events come only from the loop itself, never from inside a call to this module. */
#pragma once

#include "http/endpoint.h"
#include "http/loop.h"
#include "http/tls.h"

typedef struct stream stream;

typedef struct {
    void (*data)(stream *s, slice bytes);
    /* At most once. KVS_OK: the peer closed. KVS_TIMEOUT: the deadline passed, and the stream can
     * still be written to. Anything else: it is broken. The owner calls stream_close. */
    void (*ended)(stream *s, kvs_status status);
    /* Optional. All that had to be queued has been sent. */
    void (*drained)(stream *s);
    /* The last event, after stream_close: the owner may be freed. */
    void (*closed)(stream *s);
    span (*room)(stream *s); /* optional: where the next bytes should be read to, if anywhere */
} stream_events;

struct stream {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } io;
    uv_timer_t timer;
    union {
        uv_connect_t connect;
        uv_shutdown_t shutdown;
    } request;
    loop *loop;
    const stream_events *events;
    tls_session *tls;
    uint64_t deadline, connect_due, timer_due; /* by uv_now; 0 for none */
    uint64_t stall_ms;              /* set by the owner: how long queued output may stand still */
    uint64_t stall_due, stall_left; /* when to look again, and what was queued at the last look */
    int error;                      /* libuv's, waiting to be reported */
    uint8_t open_handles;
    bool connected, paused, ended, closing;
};

/* After either, whether or not it fails, the owner calls stream_close and waits for `closed`. */
KVS_MUST_USE kvs_status stream_accept(stream *s, loop *l, uv_stream_t *listener, tls_context *tls,
                                      const stream_events *events);
KVS_MUST_USE kvs_status stream_connect(stream *s, loop *l, const http_endpoint *to,
                                       const stream_events *events);

enum { STREAM_MAX_PIECES = 4 };

/* Sends what it can at once and queues a copy of the rest. A failure comes later, as `ended`. */
void stream_write(stream *s, const slice *pieces, size_t count);
size_t stream_queued(const stream *s);

/* Whether anything written can have reached the peer. */
bool stream_reached_peer(const stream *s);

/* Tells the peer, after what is queued, that nothing more will come. Reading goes on. */
void stream_shutdown(stream *s);

void stream_pause(stream *s, bool paused);

/* Ends the stream `ms` from now, unless set again; 0 for never. */
void stream_set_deadline(stream *s, uint64_t ms);

/* Undoes `ended` after KVS_TIMEOUT, for an owner that has a last word to say. */
void stream_revive(stream *s);

void stream_close(stream *s);
