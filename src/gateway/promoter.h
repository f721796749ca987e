/* Selective sharing on one model. A thread of its own checks the prompts of projects that share,
 * and computes the prefixes that pass under their org's promoted generation. No tenant's block is
 * ever promoted, and no request waits for any of this. Any thread may call. */
#pragma once

#include "gateway/request.h"
#include "sharing/offers.h"

typedef struct promoter promoter;

KVS_MUST_USE kvs_status promoter_start(lane *l, engine *e, promoter **out);
/* Cancels its request, and drops what waits. No offer of it may be held elsewhere. */
void promoter_free(promoter *p);

/* For a prepared request of a project that shares: lets it read what the org has promoted, and
 * gives its prompt, to submit once it is answered. NULL means that the prompt stays private. */
offer *promoter_admit(promoter *p, const credential *key, request *r);

/* Appends the families of metrics, for all models. The lineup must stay in force meanwhile. */
void promoter_write_metrics(const lineup *u, buf *out);
