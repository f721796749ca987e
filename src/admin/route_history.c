/* The admin route for the node's recent traffic and tier use. */
#include "admin/routes.h"
#include "admin/sampler.h"

static kvs_status show(admin_call *call) {
    slice asked = route_text(call, "span");
    bool day = slice_is(asked, "day");
    if (asked.len && !day && !slice_is(asked, "hour"))
        return FAIL(KVS_INVALID, "\"span\" is hour or day");
    return sampler_write(call->node->sampler, day ? SPAN_DAY : SPAN_HOUR, call->reply);
}

static const admin_field returns[] = {
    {"step_s", ADMIN_NUMBER, true, "the time that a point covers; the last is still growing"},
    {"points", ADMIN_LIST, true,
     "oldest first: time, requests, prompt_tokens, cached_tokens, and tiers in the order of the "
     "settings, each with used, hits and misses"},
    {0},
};

const admin_route route_history = {
    "POST",
    "/v1/history",
    "This node's traffic and tier use over time, since it started",
    (const admin_field[]){{"span", ADMIN_TEXT, false, "hour (the default) or day"}, {0}},
    returns,
    .needs_server = true,
    .roles = FOR_NODE_AUDITOR,
    .handle = show};
