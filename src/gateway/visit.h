/* A tenant's request over HTTP: who sent it, and where its answer goes. */
#pragma once

#include "gateway/recall.h"
#include "gateway/request.h"
#include "identity/limits.h"
#include "watch/pass.h"

enum { VISIT_MAX_BODY = 32 << 20 };

/* No prompt or completion is guessed to be longer: a body may be mostly images. */
enum { VISIT_MOST_ESTIMATED = 131072 };

#define VISIT_WRONG_NETWORK "address_not_allowed"

typedef struct {
    request request;
    http_exchange *exchange; /* NULL once answered or gone */
    const api *api;
    served_model *model;
    credential credential;
    pin *pin;
    struct offer *offer; /* its prompt, for selective sharing; may be NULL */
    limits_pass pass;
    watch_pass watch;
    uint64_t delay_ms;
    uv_timer_t *delay;           /* while it waits out its timing noise */
    struct reach_sample *sample; /* NULL unless its gain from wider reuse is measured */
    bool named;                  /* it names a user */
    bool charged;
    bool uncached;           /* it has waited for its scope in vain */
    struct visit_wait *wait; /* NULL unless it has had to wait */
    uint64_t started_us;
    char trace[72];     /* the traceparent header for the engine */
    const char *result; /* for the log: "ok", "client-left" or a refusal's code */

    recall *recall; /* while the response cache has a part in it */
    served_model *embeddings;
    recall_result recalled;
    bool recalling; /* its lookup is out */
} visit;

static inline bool visit_was_recalled(const visit *v) {
    return v->recalled >= RECALL_EXACT;
}

/* The policy in force for a credential. It lasts until the next such call on the lane. */
policy_pair visit_policy(lane *l, const credential *key);
KVS_MUST_USE kvs_status visit_check_network(const lane *l, const http_exchange *x,
                                            const policy *rules);

/* The checks and limits that need only the head, and those that need the prepared request. On
 * failure, `why` is set. */
KVS_MUST_USE kvs_status visit_enter(visit *v, refusal *why);
KVS_MUST_USE kvs_status visit_reserve(visit *v, policy_pair rules, const jnode *body, refusal *why);

/* Of a prepared request. */
bool visit_spends_tokens(const visit *v);
uint64_t visit_estimate_prompt(const visit *v);

/* Of a prepared request; visit_charge hands the sample in. */
void visit_sample_reach(visit *v, const policy *rules, const jnode *body);

/* Meters the request and gives back what it held of its limits, once. It comes before the answer's
 * last bytes, so that whatever the client does next already sees it. */
void visit_charge(visit *v);

/* The steps from a whole body to a logged, prepared request. On failure, `why` is set. */
KVS_MUST_USE kvs_status visit_admit(visit *v, refusal *why);

/* visit_admit stops at a provisional pin with this. visit_wait_start then calls `admit` later, for
 * another try. */
#define VISIT_MUST_WAIT KVS_CANCELLED
KVS_MUST_USE kvs_status visit_wait_start(visit *v, void (*admit)(visit *));
void visit_wait_free(struct visit_wait *w);

/* The first decides whether the response cache takes a prepared request. The second answers an
 * admitted one from there, or else runs it. The third saves an answer that ended well. */
void visit_plan_recall(visit *v, const policy *rules, const jnode *body);
void visit_run(visit *v);
void visit_keep_answer(visit *v);

/* Pins the caller, as widely as the watch allows. On failure, `why` is set. */
KVS_MUST_USE kvs_status visit_pin_watched(visit *v, const policy *rules, const caller *who,
                                          refusal *why);
/* Of a prepared request, and from visit_charge. */
void visit_watch_read(visit *v, const jnode *body);
void visit_watch_leave(visit *v, const uint64_t counts[USAGE_COUNTS]);

/* Calls visit_run after the timing noise. visit_hurry ends that wait, if there is one. */
void visit_start(visit *v);
void visit_hurry(visit *v);

/* The log's two records of a request. */
KVS_MUST_USE kvs_status visit_log_start(const visit *v);
void visit_log_end(const visit *v);

/* These are summed up. The first is for a new generation. The second is for a request that was
 * never admitted; `key` and `p` are NULL where it did not get that far. */
void visit_log_allocation(const visit *v);
void visit_log_refusal(const lane *l, const credential *key, const pin *p, const refusal *why);

/* Answers the exchange through the request's pipeline. */
extern const sink visit_sink;

/* Ends an exchange with a refusal in the shape of `a`, or OpenAI's if that is NULL. */
void visit_refuse(lane *l, http_exchange *x, const api *a, const refusal *why, slice headers);

void visit_free(visit *v);
