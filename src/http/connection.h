/* What the listener (server.c), the reading side (connection.c) and the writing side (reply.c) of
 * the server share. */
#pragma once

#include <netinet/in.h>

#include "http/parser.h"
#include "http/server.h"
#include "http/stream.h"

struct http_server {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } listener;
    loop *loop;
    http_server_options options;
    list waiting; /* connections with no request in progress, longest waiting first */
    list busy;
    _Atomic size_t count;
    size_t holders; /* the owner, the listener and each connection */
    bool keeps_none_alive, draining;
};

/* A client that was promised a kept connection may be sending its next request during a drain. */
enum { DRAIN_GRACE_MS = 200 };

typedef enum {
    AWAITING_HEAD,
    READING_BODY,
    ANSWERING,
    FLUSHING, /* answered; the next request waits until the reply has left */
    LEAVING,  /* closed, or discarding input so that the last reply is not lost to a reset */
} connection_state;

typedef struct {
    http_exchange exchange;
    stream stream;
    http_server *server;
    list link;
    http_parser parser;
    buf ahead;           /* pipelined input */
    job resume;          /* reads `ahead` */
    budget_claim unsent; /* see http_reply_hold */
    struct sockaddr_in6 peer;
    size_t body_due; /* the deadline is renewed once the body is this long */
    connection_state state;
    bool keep_alive, chunked, congested, begun;
} connection;

/* Accepts one connection; if there are `too_many`, only to say so. */
void connection_accept(http_server *s, bool too_many);
/* Closes at once, calling `gone` for an open exchange. */
void connection_drop(connection *c);
/* The reply is written: goes on to the next request, or leaves. */
void connection_finish(connection *c);

void http_server_release(http_server *s);
