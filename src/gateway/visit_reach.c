/* A request's part in measuring the gain of wider reuse. Declared in visit.h. */
#include <sys/param.h>

#include "gateway/visit.h"
#include "watch/reach.h"

void visit_sample_reach(visit *v, const policy *rules, const jnode *body) {
    /* Of every route, in the order in which chat templates render them. */
    static const char *const members[] = {"tools",    "system", "instructions",
                                          "messages", "input",  "prompt"};
    if (!visit_spends_tokens(v) || v->api->route == ROUTE_EMBEDDINGS)
        return;
    const lane *l = v->request.lane;
    reach *r = l->gateway->parts.reach;
    v->sample =
        reach_begin(r, &(reach_caller){slice_text(v->credential.org),
                                       slice_text(v->credential.project), v->pin, lane_index(l)});
    if (!v->sample)
        return;
    slice pieces[COUNT_OF(members)];
    for (size_t i = 0; i < COUNT_OF(members); i++)
        pieces[i] = jnode_raw(jnode_get(body, members[i]));
    reach_read(r, v->sample, slice_text(v->request.conversion.model->name), pieces,
               COUNT_OF(pieces), (scope_level)policy_value(rules, RULE_REUSE)->number,
               MIN(policy_value(rules, RULE_RETENTION)->number,
                   policy_value(rules, RULE_MAX_AGE)->number));
}
