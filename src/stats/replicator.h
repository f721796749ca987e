/* Whether sharing pays, as a replicator dynamic: ds/dt = s(1 - s)(g - q(1 - r)L), where s is the
 * share of traffic that shares and q the share that adversaries send. Does no I/O. */
#pragma once

typedef struct {
    double gain;      /* g: what sharing saves a request */
    double loss;      /* L: what a leak costs, in the same unit */
    double detection; /* r: the share of attacks that are stopped in time */
} replicator;

/* g - q(1 - r)L: sharing spreads while this is positive. */
double replicator_advantage(const replicator *game, double adversaries);

/* q*, above which sharing stops paying: 0 without a gain, and 1 if no share is enough. */
double replicator_critical_share(const replicator *game);
