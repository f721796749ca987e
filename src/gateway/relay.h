/* Turns the bytes of an engine's reply into the client's. It does no I/O. */
#pragma once

#include "gateway/api/api.h"
#include "http/sse.h"

enum { RELAY_MAX_REPLY = 256 << 20 };

/* Zero-initialise the rest. */
typedef struct {
    conversion *conversion;
    const ticket *ticket;        /* for most_cached, and the salt that no error may show */
    jdoc *doc;                   /* scratch */
    struct recording *recording; /* may be NULL */
    sse_reader events;
    refusal why; /* after a failure; its message is this thread's status_message() */
} relay;

/* Converts and removes the whole events in `received`. What came before a failure is in `out`. */
KVS_MUST_USE kvs_status relay_events(relay *r, buf *received, buf *out);

/* Closes a stream whose body has ended. Fails if the engine cut it short. */
KVS_MUST_USE kvs_status relay_end(relay *r, buf *out);

/* Converts a whole reply, or all the events of one, for a client that takes no stream. A status
 * other than 2xx is a failure. */
KVS_MUST_USE kvs_status relay_whole(relay *r, int status, slice body, buf *out);

void relay_cleanup(relay *r);
