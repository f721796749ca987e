/* An HTTP/1.1 server on one loop. Everything here is called on that loop, except http_bind_*. */
#pragma once

#include <sys/socket.h>

#include "base/buf.h"
#include "http/budget.h"
#include "http/loop.h"

typedef struct http_server http_server;
typedef struct tls_context tls_context;

/* One request and its reply. It is valid from `head` until the reply is ended or `gone` returns. */
typedef struct {
    slice method, path, query;
    buf body;    /* complete in `body`; the handler may take it, leaving a zeroed buffer */
    void *owner; /* the handler's, NULL at first */
} http_exchange;

typedef struct {
    /* Optional. The head has arrived. Replying now refuses the body before it is uploaded. */
    void (*head)(void *context, http_exchange *x);
    /* Optional. More of the body has arrived. Replying now refuses the rest. */
    void (*progress)(http_exchange *x);
    /* The whole request has arrived. Reply now or later. */
    void (*body)(void *context, http_exchange *x);
    /* The exchange ends without its reply: the client left, stalled or sent something malformed.
     * Called only if `owner` is set, and never from inside a call to this module. */
    void (*gone)(http_exchange *x);
    /* Optional. The client has caught up after http_reply_write returned false. */
    void (*drained)(http_exchange *x);
    /* Writes the JSON body for a refusal that the server makes itself. `path` may be empty. */
    void (*describe)(buf *out, slice path, int status, const char *message);
} http_handler;

typedef struct {
    const http_handler *handler;
    void *context;
    size_t max_body;
    size_t max_connections;
    _Atomic size_t *connections; /* counts for several servers that share the limit, or NULL */
    uint64_t client_timeout_ms;  /* to send a head, and to make progress on a body or a reply */
    uint64_t idle_timeout_ms;    /* between requests */
    tls_context *tls;            /* NULL for plain HTTP; the server takes its own reference */
} http_server_options;

/* A listening socket on HOST:PORT or [HOST]:PORT, or at a path that only its owner may open.
 * A socket left at that path is replaced, so the caller must hold the lock on its folder. */
KVS_MUST_USE kvs_status http_bind_tcp(const char *address, int *fd);
KVS_MUST_USE kvs_status http_bind_unix(const char *path, int *fd);

/* Accepts from a duplicate of `fd`, so several loops can share one socket. */
KVS_MUST_USE kvs_status http_server_start(loop *l, int fd, const http_server_options *options,
                                          http_server **out);

/* New options for what follows. */
void http_server_update(http_server *s, const http_server_options *options);

/* From now on, each reply closes its connection and says so. */
void http_server_end_keep_alive(http_server *s);

/* Does that too, stops accepting, and closes each connection once it has no request in
 * progress. */
void http_server_drain(http_server *s);
size_t http_server_connections(const http_server *s);

/* Closes every connection, calling `gone` for open exchanges. */
void http_server_free(http_server *s);

/* The value of the first header of that name, which is given in lower case; ptr is NULL if there is
 * none. Headers last as long as the exchange. */
slice http_header(const http_exchange *x, const char *name);
size_t http_header_count(const http_exchange *x, const char *name);
/* The same for the `index`th header of that name. */
slice http_header_at(const http_exchange *x, const char *name, size_t index);
const struct sockaddr *http_peer(const http_exchange *x);

/* A whole reply. `headers` is empty, or lines that each end in CRLF. Ends the exchange. */
void http_reply(http_exchange *x, int status, const char *content_type, slice headers, slice body);
/* Just before the exchange is ended: takes the claim over, and releases it once the client has the
 * reply or has left. Its budget must outlive the server. */
void http_reply_hold(http_exchange *x, budget_claim *claim);

/* A streamed reply. Each write leaves at once; false asks the caller to wait for `drained`. */
void http_reply_begin(http_exchange *x, int status, const char *content_type, slice headers);
bool http_reply_write(http_exchange *x, slice data);
/* Sends the last data and ends the exchange. */
void http_reply_end(http_exchange *x, slice data);
/* Ends the exchange by closing the connection, so that a cut reply cannot pass for a whole one. */
void http_reply_abort(http_exchange *x);

/* The HTTP status that stands for a kvs_status. */
int http_status_of(kvs_status status);
