/* The admin route that says whether wider reuse would pay. It changes nothing. */
#include <sys/param.h>

#include "admin/routes.h"
#include "config/quantity.h"
#include "keys/names.h"
#include "stats/replicator.h"
#include "watch/plan.h"
#include "watch/reach.h"
#include "json/write.h"

enum { MOST_LISTED = 1000, LEAST_REQUESTS = 100 };

/* What the caller asks about, in place of the policy's; NOT_GIVEN otherwise. */
typedef struct {
    uint64_t loss, detection, adversaries;
} question;

#define NOT_GIVEN UINT64_MAX

static kvs_status read_percent(const admin_call *call, const char *name, uint64_t *out) {
    *out = NOT_GIVEN;
    if (json_object_get(call->input, name) && !quantity_read_percent(route_text(call, name), out))
        return FAIL(KVS_INVALID, "`%s` is a percentage from 0%% to 100%%, with its sign", name);
    return KVS_OK;
}

static uint64_t given_or(uint64_t given, const policy *rules, rule_id id) {
    return given != NOT_GIVEN ? given : policy_value(rules, id)->number;
}

static void write_verdict(buf *out, const question *q, const replicator *game, uint64_t requests) {
    double critical = replicator_critical_share(game);
    bool known = requests >= LEAST_REQUESTS && (game->loss > 0 || game->gain <= 0);
    jwrite_text(out, "advice",
                requests < LEAST_REQUESTS ? "too-little-data"
                : game->gain <= 0         ? "no-gain"
                : !known                  ? "set-leak-loss"
                : critical < 1            ? "pays-below-critical-share"
                                          : "always-pays");
    if (known)
        jwrite_double(out, "critical_share", critical);
    else
        jwrite_raw(out, "critical_share", SLICE("null"));
    if (known && q->adversaries != NOT_GIVEN)
        jwrite_double(out, "advantage",
                      replicator_advantage(game, (double)q->adversaries / QUANTITY_WHOLE));
}

static void write_project(const admin_call *call, const question *q, const plan_entry *e,
                          const policy *rules) {
    buf *out = call->reply;
    scope_level reuse = (scope_level)policy_value(rules, RULE_REUSE)->number;
    reach_totals seen =
        reach_totals_of(call->node->reach, slice_text(e->org), slice_text(e->project), reuse);
    double requests = (double)MAX(seen.requests, 1);
    uint64_t loss = given_or(q->loss, rules, RULE_LEAK_LOSS);
    replicator game = {.loss = (double)loss};
    game.detection = (double)given_or(q->detection, rules, RULE_DETECTION_RATE) / QUANTITY_WHOLE;

    jwrite_open(out, NULL, '{');
    jwrite_text(out, "org", e->org);
    jwrite_text(out, "project", e->project);
    jwrite_text(out, "reuse", scope_level_name(reuse));
    jwrite_u64(out, "requests", seen.requests);
    if (seen.requests)
        jwrite_time(out, "since", seen.since_wall_ms);
    jwrite_double(out, "tokens_per_request", seen.tokens / requests);
    if (loss)
        jwrite_u64(out, "leak_loss", loss);
    else
        jwrite_raw(out, "leak_loss", SLICE("null"));
    jwrite_double(out, "detection_rate", game.detection);
    jwrite_open(out, "wider", '[');
    for (size_t level = MIN(reuse, SCOPE_SESSION); level-- > 0;) {
        game.gain = seen.gained[level] / requests;
        jwrite_open(out, NULL, '{');
        jwrite_text(out, "reuse", scope_level_name((scope_level)level));
        jwrite_double(out, "gain", game.gain);
        jwrite_double(out, "gain_share", seen.tokens > 0 ? seen.gained[level] / seen.tokens : 0);
        /* Reuse that crosses no user exposes nobody. */
        write_verdict(out, q, level == SCOPE_USER ? &(replicator){game.gain, 1, 1} : &game,
                      seen.requests);
        buf_u8(out, '}');
    }
    buf_text(out, "]}");
}

static kvs_status advise(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    size_t depth = scope_depth(&path);
    if (depth > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "advice is given by project; write ORG or ORG/PROJECT");
    question q = {route_number(call, "leak_loss", NOT_GIVEN)};
    TRY(read_percent(call, "detection_rate", &q.detection));
    TRY(read_percent(call, "adversaries", &q.adversaries));

    OWNED(policy_snapshot) held = NULL;
    const policy_snapshot *rules = policies_follow(call->node->policies, &held);
    SCOPED(plan) p = {0};
    TRY(plan_list(call->node->keyring, &path, &p));
    if (!p.count && depth > scope_depth(&call->caller->reach))
        return names_refuse_unknown(call->node->keyring, &path, (scope_level)(depth - 1));
    jwrite_u64(call->reply, "least_requests", LEAST_REQUESTS);
    jwrite_u64(call->reply, "projects_total", p.count);
    jwrite_open(call->reply, "projects", '[');
    for (const plan_entry *e = p.entries; e < p.entries + MIN(p.count, MOST_LISTED); e++)
        write_project(call, &q, e,
                      policy_find(rules, slice_text(e->org), slice_text(e->project)).project);
    buf_u8(call->reply, ']');
    return KVS_OK;
}

const admin_route route_advice = {
    "POST",
    "/v1/advice",
    "Say for each project whether wider reuse would pay",
    (const admin_field[]){
        {"scope", ADMIN_TEXT, false, "ORG[/PROJECT]"},
        {"leak_loss", ADMIN_NUMBER, false, "in prompt tokens, in place of the policy's"},
        {"detection_rate", ADMIN_TEXT, false, "such as 90%, in place of the policy's"},
        {"adversaries", ADMIN_TEXT, false, "such as 1%: a share of requests to weigh sharing at"},
        {0}},
    (const admin_field[]){
        {"least_requests", ADMIN_NUMBER, true, "with fewer measured, there is no advice"},
        {"projects", ADMIN_LIST, true, "by name; at most 1,000"},
        {"projects_total", ADMIN_NUMBER, true, "in the scope"},
        {0}},
    .needs_server = true,
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = advise};
