/* Joins the events of a chat or completions stream into the choices of one reply. llama-server
 * notices that a client has left only while it streams, so it is asked to stream for clients that
 * did not. */
#pragma once

#include "gateway/api/api.h"

/* Zero-initialise it. */
typedef struct {
    buf choices;
    size_t bytes; /* of text and reasoning so far */
} gathering;

KVS_MUST_USE kvs_status gather_event(gathering *g, const jnode *data);

/* Writes {"choices": [...]}. */
KVS_MUST_USE kvs_status gather_write(const gathering *g, bool chat, buf *out);

void gathering_cleanup(gathering *g);
