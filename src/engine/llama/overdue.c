/* The thread that refuses requests which have waited too long for a slot. The supervisor's cannot:
 * it is busy while the engine loads, and the queue outlasts a purge. */
#include <sys/param.h>

#include "base/clock.h"
#include "engine/llama/pool_state.h"

typedef struct {
    uint64_t now_ms, next_ms;
} round_of_queue;

/* A proof takes the next free slot, and one that was refused would count as inconclusive. */
static bool is_overdue(fair_entry *entry, void *context) {
    round_of_queue *round = context;
    const request *r = request_of(entry);
    if (r->visit.is_proof)
        return false;
    round->next_ms = MIN(round->next_ms, r->due_ms);
    return r->due_ms <= round->now_ms;
}

/* False when the pool ends. All may wait equally long, so no newcomer is due before a sleep ends.
 */
static bool refuse_next(pool *p, ticket **refused) {
    LOCKED(&p->mutex);
    while (!p->ending) {
        round_of_queue round = {clock_ms()};
        round.next_ms = round.now_ms + p->limits.wait_ms;
        request *r = request_of(fair_next(&p->queue, is_overdue, &round));
        if (r) {
            *refused = pool_refuse(r, FAIL(KVS_BUSY, "the request got no slot within "
                                                     "timeouts.engine; try again shortly"));
            return true;
        }
        thread_wait_until(&p->ended, &p->mutex, round.next_ms);
    }
    return false;
}

void *overdue_run(void *pool_to_watch) {
    for (ticket *refused; refuse_next(pool_to_watch, &refused);)
        pool_answer(refused);
    return NULL;
}
