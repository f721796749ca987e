#include "stats/origami.h"

#include <math.h>
#include <stdlib.h>

#define CERTAIN (UINT64_C(1) << 32)

static double drop_of(const origami_target *t) {
    return t->unaudited - t->audited;
}

static int richest_first(const void *a, const void *b) {
    double x = ((const origami_target *)a)->unaudited, y = ((const origami_target *)b)->unaudited;
    return (x < y) - (x > y);
}

/* The paper's L = (sum u/d - m) / sum 1/d, reached by lowering the level from one payoff to the
 * next. That subtracts no two large sums, and stops at the highest audited payoff before it could
 * divide by a drop of zero. */
static double find_level(const origami_target *sorted, size_t count, double budget) {
    double lowest = -INFINITY, level = sorted[0].unaudited, cost_per_unit = 0;
    for (size_t i = 0; i < count; i++)
        lowest = fmax(lowest, sorted[i].audited);
    for (size_t k = 0; k < count && level > lowest; k++) {
        cost_per_unit += 1 / drop_of(&sorted[k]);
        double next = k + 1 < count ? fmax(sorted[k + 1].unaudited, lowest) : lowest;
        double cost = next < level ? (level - next) * cost_per_unit : 0;
        if (cost > budget)
            return fmax(level - budget / cost_per_unit, next);
        budget -= cost;
        level = next;
    }
    return level;
}

static double find_gini(const origami_target *sorted, size_t count) {
    double total = 0, spread = 0;
    for (size_t i = 0; i < count; i++) {
        total += sorted[i].unaudited;
        double above_least = sorted[i].unaudited - sorted[count - 1].unaudited;
        spread += ((double)(count - 1) - 2 * (double)i) * above_least;
    }
    return total > 0 ? spread / ((double)count * total) : 0;
}

static double find_uniform_level(const origami_target *targets, size_t count, double budget) {
    double each = budget / (double)count, best = -INFINITY;
    for (const origami_target *t = targets; t < targets + count; t++)
        best = fmax(best, each >= 1 ? t->audited : t->unaudited - each * drop_of(t));
    return best;
}

static kvs_status check_game(const origami_target *targets, size_t count, double budget) {
    if (!isfinite(budget) || budget < 0)
        return FAIL(KVS_INVALID, "the budget of audits must be zero or more");
    for (const origami_target *t = targets; t < targets + count; t++)
        if (!isfinite(drop_of(t)) || drop_of(t) < 0 || t->unaudited < 0)
            return FAIL(KVS_INVALID, "a payoff must be finite, zero or more, and no higher with an "
                                     "audit than without");
    return KVS_OK;
}

kvs_status origami_solve(const origami_target *targets, size_t count, double budget,
                         double *probabilities, origami_outcome *out) {
    *out = (origami_outcome){0};
    TRY(check_game(targets, count, budget));
    if (!count)
        return KVS_OK;
    origami_target *sorted = calloc(count, sizeof *sorted);
    if (!sorted)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        sorted[i] = targets[i];
    qsort(sorted, count, sizeof *sorted, richest_first);
    out->level = find_level(sorted, count, budget);
    out->gini = find_gini(sorted, count);
    free(sorted);

    out->uniform_level = find_uniform_level(targets, count, budget);
    if (out->uniform_level > 0)
        out->gain = fmax(0, 1 - out->level / out->uniform_level);
    for (size_t i = 0; i < count; i++) {
        double excess = targets[i].unaudited - out->level;
        probabilities[i] = excess > 0 ? fmin(1, excess / drop_of(&targets[i])) : 0;
    }
    return KVS_OK;
}

/* Systematic sampling (Madow, 1949): the probabilities lie end to end, and a comb with teeth one
 * apart falls on them at a random offset. The order is shuffled, or else one known audit would give
 * the others away. */
kvs_status origami_draw(const double *probabilities, size_t count, uint64_t budget,
                        origami_chance *below, bool *chosen) {
    size_t *order = calloc(count + 1, sizeof *order);
    if (!order)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++) {
        size_t other = below(i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    uint64_t to_tooth = below(CERTAIN);
    for (size_t i = 0; i < count; i++) {
        uint64_t length = (uint64_t)(fmin(fmax(probabilities[order[i]], 0), 1) * (double)CERTAIN);
        chosen[order[i]] = budget && to_tooth < length;
        budget -= chosen[order[i]];
        to_tooth = (to_tooth + CERTAIN - length) % CERTAIN;
    }
    free(order);
    return KVS_OK;
}
