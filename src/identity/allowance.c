#include "identity/allowance.h"

#include <stdatomic.h>
#include <sys/param.h>

#define MINUTE_NS UINT64_C(60000000000)
#define LONGEST_DEBT_NS (MINUTE_NS * 60 * 24 * 365)

/* x * times / per, without overflow. */
static uint64_t scale(uint64_t x, uint64_t times, uint64_t per) {
    double exact = (double)x * (double)times / (double)per;
    return exact < (double)LONGEST_DEBT_NS ? (uint64_t)exact : LONGEST_DEBT_NS;
}

static uint64_t debt_ns(uint64_t full_at_ns, uint64_t now_ns) {
    return full_at_ns > now_ns ? MIN(full_at_ns - now_ns, LONGEST_DEBT_NS) : 0;
}

void bucket_set_rate(bucket *b, uint64_t per_minute, uint64_t now_ns) {
    if (b->per_minute == per_minute)
        return;
    uint64_t before = atomic_exchange(&b->per_minute, per_minute), seen = b->full_at_ns, next;
    do
        next = now_ns + (per_minute ? scale(debt_ns(seen, now_ns), before, per_minute) : 0);
    while (!atomic_compare_exchange_weak(&b->full_at_ns, &seen, next));
}

static uint64_t wait_ns(uint64_t debt, uint64_t per_minute) {
    uint64_t with_one = debt + MINUTE_NS / per_minute;
    return with_one > MINUTE_NS ? with_one - MINUTE_NS : 0;
}

uint64_t bucket_wait_ns(const bucket *b, uint64_t returned, uint64_t now_ns) {
    uint64_t rate = b->per_minute, debt = debt_ns(b->full_at_ns, now_ns);
    return rate ? wait_ns(debt - MIN(debt, scale(returned, MINUTE_NS, rate)), rate) : 0;
}

bool bucket_has_spare(const bucket *b, uint64_t units, uint64_t now_ns) {
    uint64_t rate = b->per_minute;
    return !rate || !wait_ns(debt_ns(b->full_at_ns, now_ns) + scale(units, MINUTE_NS, rate), rate);
}

bool bucket_take(bucket *b, uint64_t units, uint64_t now_ns) {
    uint64_t rate = b->per_minute, seen = b->full_at_ns;
    if (!rate)
        return true;
    uint64_t cost = scale(units, MINUTE_NS, rate);
    do {
        if (wait_ns(debt_ns(seen, now_ns), rate))
            return false;
    } while (!atomic_compare_exchange_weak(&b->full_at_ns, &seen, MAX(seen, now_ns) + cost));
    return true;
}

void bucket_settle(bucket *b, uint64_t taken, uint64_t used, uint64_t now_ns) {
    uint64_t rate = b->per_minute, seen = b->full_at_ns, debt;
    if (!rate || taken == used)
        return;
    uint64_t difference = scale(MAX(taken, used) - MIN(taken, used), MINUTE_NS, rate);
    do {
        debt = debt_ns(seen, now_ns);
        debt = used > taken ? debt + difference : debt - MIN(debt, difference);
    } while (!atomic_compare_exchange_weak(&b->full_at_ns, &seen, now_ns + debt));
}

/* The period and the total share one word, so that a new period needs no lock. */
enum { TOTAL_BITS = 44 };
#define TOTAL_MAX ((UINT64_C(1) << TOTAL_BITS) - 1)

/* A clock that was set back does not bring a spent budget back. */
static uint64_t total_of(uint64_t packed, uint64_t period) {
    return packed >> TOTAL_BITS >= period ? packed & TOTAL_MAX : 0;
}

uint64_t period_total_get(const period_total *t, uint64_t period) {
    return total_of(t->packed, period);
}

void period_total_add(period_total *t, uint64_t period, uint64_t amount) {
    uint64_t seen = t->packed, next;
    do
        next = MAX(period, seen >> TOTAL_BITS) << TOTAL_BITS |
               MIN(total_of(seen, period) + MIN(amount, TOTAL_MAX), TOTAL_MAX);
    while (!atomic_compare_exchange_weak(&t->packed, &seen, next));
}

void period_total_raise(period_total *t, uint64_t period, uint64_t total) {
    uint64_t seen = t->packed, raised = period << TOTAL_BITS | MIN(total, TOTAL_MAX);
    while (seen < raised && !atomic_compare_exchange_weak(&t->packed, &seen, raised))
        ;
}
