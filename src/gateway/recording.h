/* An engine's reply in the form in which the response cache keeps it, and the way back. A reply is
 * kept as the engine gave it, so a replay goes through the same allow-lists and translation as the
 * first answer. Does no I/O. */
#pragma once

#include "gateway/api/gather.h"

/* Zero-initialise the rest. */
typedef struct recording {
    /* Events and whole replies can be made of each other, so one entry serves both. */
    bool either_form;
    gathering gathered;
    buf bytes;
    bool spoilt;
} recording;

/* The value of `either_form` for a request as it was rebuilt. */
bool recording_takes_either_form(const conversion *c, const jnode *request);

/* Takes each event of a stream, or the whole reply. */
void recording_add(recording *r, const conversion *c, const jnode *data);

/* Leaves the answer in r->bytes. False if it is too large, or cannot be kept. */
bool recording_finish(recording *r, const conversion *c);

/* Turns the answer in r->bytes into what an engine would stream. */
KVS_MUST_USE kvs_status recording_as_events(const recording *r, jdoc *scratch, buf *out);

/* Forgets what was added, for a request that moves to another replica. */
void recording_restart(recording *r);

void recording_cleanup(recording *r);
