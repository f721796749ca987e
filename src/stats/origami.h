/* The security game of Kiekintveld et al. (AAMAS 2009), and their ORIGAMI algorithm: how often to
 * audit each target so that the best attack pays least. Does no I/O. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

/* What an attack on it pays. */
typedef struct {
    double unaudited, audited;
} origami_target;

typedef struct {
    double level;         /* what the best attack pays under the plan */
    double uniform_level; /* and with the same budget spread evenly */
    double gain;          /* 1 - level / uniform_level; 0 unless that is positive */
    double gini;          /* of the unaudited payoffs */
} origami_outcome;

/* Fills in a probability for each target. Together they come to `budget`, or to less where more
 * would not lower the level. KVS_INVALID unless everything is finite, the budget and the unaudited
 * payoffs are not negative, and no audit raises a payoff. */
KVS_MUST_USE kvs_status origami_solve(const origami_target *targets, size_t count, double budget,
                                      double *probabilities, origami_outcome *out);

/* Uniform in [0, bound). */
typedef uint64_t origami_chance(uint64_t bound);

/* Chooses each target with its probability, to within 2^-32, and never more than `budget`. */
KVS_MUST_USE kvs_status origami_draw(const double *probabilities, size_t count, uint64_t budget,
                                     origami_chance *below, bool *chosen);
