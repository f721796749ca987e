/* In a fleet, a request whose scope is new to this node waits until the database has said which
 * generation it has. Another node may have made one a moment ago, and stored state under it. */
#include <stdlib.h>

#include "base/clock.h"
#include "gateway/visit.h"

enum { POLL_MS = 2, WAIT_MAX_MS = 2000 };

typedef struct visit_wait {
    uv_timer_t timer;
    visit *visit;
    void (*admit)(visit *);
    uint64_t until_ms;
} visit_wait;

static void look(uv_timer_t *timer) {
    visit_wait *w = CONTAINER_OF(timer, visit_wait, timer);
    visit *v = w->visit;
    bool provisional = pin_is_provisional(v->pin);
    v->uncached = clock_ms() >= w->until_ms;
    if (provisional && !v->uncached)
        return;
    uv_timer_stop(timer);
    if (pin_allocated(v->pin) && pin_alive(v->pin))
        visit_log_allocation(v);
    pin_release(TAKE(v->pin));
    w->admit(v);
}

kvs_status visit_wait_start(visit *v, void (*admit)(visit *)) {
    if (!v->wait) {
        if (!(v->wait = malloc(sizeof *v->wait)))
            return FAIL_NO_MEMORY();
        *v->wait = (visit_wait){.visit = v, .admit = admit, .until_ms = clock_ms() + WAIT_MAX_MS};
        uv_timer_init(loop_uv(v->request.lane->loop), &v->wait->timer);
    }
    uv_timer_start(&v->wait->timer, look, POLL_MS, POLL_MS);
    return KVS_OK;
}

static void release(uv_handle_t *timer) {
    free(CONTAINER_OF(timer, visit_wait, timer));
}

void visit_wait_free(visit_wait *w) {
    if (w)
        uv_close((uv_handle_t *)&w->timer, release);
}
