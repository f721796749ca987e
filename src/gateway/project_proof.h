/* The isolation proofs of a deep audit: pairs on the models that a project's policy allows and the
 * replicas that its org is sent to. They run under keys of their own, so the project's cache, usage
 * and limits stay as they are. */
#pragma once

#include "gateway/gateway.h"
#include "watch/auditor.h"

/* Of a project's open routes, this many are drawn at random. */
enum { PROJECT_PROOF_MOST = 16 };

/* As auditor_parts.prove, for a gateway that is configured. A leak closes that route on that
 * replica; no other verdict changes anything. */
void project_proof_run(void *the_gateway, const policy *rules, latch *stop, deep_audit *audit);
