/* Blocking HTTP for commands and worker threads; never call it on a loop. It follows no redirect
 * and uses no proxy unless asked. */
#pragma once

#include <stdatomic.h>

#include "base/buf.h"

typedef struct {
    const char *url;            /* http or https */
    const char *unix_socket;    /* if set, connect here whatever the URL's host is */
    const char *method;         /* NULL: POST if there is a body, else GET */
    const char *const *headers; /* "Name: value", ending with NULL; may be NULL */
    slice body;                 /* sent as application/json */
    uint64_t timeout_ms;        /* for the whole exchange; 0 means 30 s */
    size_t max_reply;           /* 0 means 64 MiB; not applied to on_data */
    const char *ca_file;        /* NULL: the system's trust store */
    const char *cert_file, *key_file;
    const char *connect_to;  /* "ADDRESS:PORT" to use in place of resolving the URL's host */
    bool use_proxy;          /* honour https_proxy and its kin */
    const atomic_bool *stop; /* polled; gives KVS_CANCELLED */
    /* If set, gets the body of a 2xx reply piece by piece in place of reply.body. Returning false
     * gives KVS_CANCELLED. */
    bool (*on_data)(void *context, slice data);
    void *context;
} fetch_request;

typedef struct {
    int status;
    uint64_t retry_after_s; /* 0 if the header is absent */
    bool reconnected;       /* a new connection was made for it */
    bool unsent;            /* the connection failed before the whole request had left */
    buf body;
} fetch_reply;

/* Keeps connections open between calls. One thread at a time. */
typedef struct fetcher fetcher;

KVS_MUST_USE kvs_status fetcher_new(fetcher **out);
void fetcher_free(fetcher *f);
DEFINE_OWNED(fetcher, fetcher_free)

/* KVS_OK for any complete reply, whatever its status. KVS_UNAVAILABLE if no connection was made, so
 * nothing was sent. `f` may be NULL for a connection of its own. `reply` starts zeroed or reused.
 */
KVS_MUST_USE kvs_status fetch(fetcher *f, const fetch_request *request, fetch_reply *reply);
void fetch_reply_cleanup(fetch_reply *reply);
