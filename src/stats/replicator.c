#include "stats/replicator.h"

double replicator_advantage(const replicator *game, double adversaries) {
    return game->gain - adversaries * (1 - game->detection) * game->loss;
}

double replicator_critical_share(const replicator *game) {
    if (game->gain <= 0)
        return 0;
    if (replicator_advantage(game, 1) >= 0)
        return 1;
    return game->gain / ((1 - game->detection) * game->loss);
}
