/* Which requests the response cache may answer, and what they are filed under. Does no I/O. */
#pragma once

#include "crypto/hash.h"
#include "json/scan.h"

/* Whether a client's request, in any of the APIs, is deterministic and has no tools. */
bool answer_is_repeatable(const jnode *request);

typedef struct {
    digest exact;
    digest context;        /* of all but the question */
    const jnode *question; /* the last message, if that is plain text from the user; or NULL */
} answer_keys;

/* `partition` stands for all that must be equal beside the request: user, model, policy.
 * `request` is repeatable, and as rebuilt for the engine. Neither the order of its members counts,
 * nor whether it asks for a stream. */
KVS_MUST_USE kvs_status answer_keys_of(const digest *partition, const jnode *request,
                                       answer_keys *out);
