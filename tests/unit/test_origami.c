/* The audit game's edge cases, its draw, and the replicator dynamic. */
#include "support/test.h"

#include <math.h>

#include "stats/origami.h"
#include "stats/replicator.h"

enum { MOST = 6 };

#define assert_near(actual, expected) assert_true(fabs((actual) - (expected)) <= 1e-12)

static void solves_known_games(void **state) {
    (void)state;
    static const struct {
        size_t count;
        double budget, level;
        origami_target targets[MOST];
        double probabilities[MOST];
    } games[] = {
        {3, 1, 10.0 / 3, {{10}, {5}, {1}}, {2.0 / 3, 1.0 / 3, 0}},
        {3, 1, 10.0 / 3, {{1}, {10}, {5}}, {0, 2.0 / 3, 1.0 / 3}},
        {3, 0, 10, {{10}, {10}, {1}}, {0, 0, 0}},
        {3, 7, 0, {{10}, {5}, {0}}, {1, 1, 0}},
        {4, 1, 3, {{4}, {4}, {4}, {4}}, {0.25, 0.25, 0.25, 0.25}},
        {1, 1, 2, {{8, 2}}, {1}},
        {1, 0.5, 5, {{8, 2}}, {0.5}},
        {2, 1, 9, {{9, 9}, {5}}, {0, 0}},
        {3, 2, 6, {{12}, {6, 6}, {6}}, {0.5, 0, 0}},
        {2, 1, 0, {{0}, {0}}, {0, 0}},
        {0, 1, 0},
    };
    for (size_t g = 0; g < COUNT_OF(games); g++) {
        double found[MOST];
        origami_outcome solved;
        assert_ok(origami_solve(games[g].targets, games[g].count, games[g].budget, found, &solved));
        assert_near(solved.level, games[g].level);
        for (size_t i = 0; i < games[g].count; i++)
            assert_near(found[i], games[g].probabilities[i]);
    }
}

static void refuses_what_is_no_game(void **state) {
    (void)state;
    double p;
    origami_outcome solved;
    const origami_target bad[] = {{1, 2}, {-1, -2}, {NAN}, {INFINITY}, {1, -INFINITY}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(origami_solve(&bad[i], 1, 1, &p, &solved), KVS_INVALID, "payoff");
    assert_fails(origami_solve(&(origami_target){1}, 1, -1, &p, &solved), KVS_INVALID, "budget");
    assert_fails(origami_solve(&(origami_target){1}, 1, NAN, &p, &solved), KVS_INVALID, "budget");
}

static uint64_t seed;

static uint64_t seeded_below(uint64_t bound) {
    return test_random(&seed) % bound;
}

static void draws_keep_the_odds_and_the_budget(void **state) {
    (void)state;
    enum { DRAWS = 20000 };
    static const double odds[MOST] = {0.5, 0.25, 0.125, 0, 1, 0.125 + 1};
    double wanted[MOST], counts[MOST] = {0}, together = 0;
    for (size_t i = 0; i < MOST; i++)
        wanted[i] = fmin(odds[i], 1);
    for (size_t draw = 0; draw < DRAWS; draw++) {
        bool chosen[MOST];
        assert_ok(origami_draw(odds, MOST, 3, seeded_below, chosen));
        size_t total = 0;
        for (size_t i = 0; i < MOST; i++) {
            counts[i] += chosen[i];
            total += chosen[i];
        }
        assert_in_range(total, 2, 3);

        assert_ok(origami_draw((double[]){0.5, 0.5, 0.5, 0.5}, 4, 2, seeded_below, chosen));
        assert_int_equal(chosen[0] + chosen[1] + chosen[2] + chosen[3], 2);
        together += chosen[0] && chosen[1];
    }
    for (size_t i = 0; i < MOST; i++)
        assert_true(fabs(counts[i] - DRAWS * wanted[i]) <=
                    4 * sqrt(DRAWS * wanted[i] * (1 - wanted[i])));
    /* In a fixed order, neighbours would never be drawn together. */
    assert_true(fabs(together / DRAWS - 1.0 / 6) < 0.02);
}

static void odds_past_the_budget_draw_no_more(void **state) {
    (void)state;
    bool chosen[3];
    for (uint64_t budget = 0; budget < 3; budget++) {
        assert_ok(origami_draw((double[]){1, 1, 1}, 3, budget, seeded_below, chosen));
        assert_int_equal(chosen[0] + chosen[1] + chosen[2], budget);
    }
}

static double share_after_a_while(const replicator *game, double adversaries) {
    double share = 0.5;
    for (size_t step = 0; step < 20000; step++)
        share += 0.01 * share * (1 - share) * replicator_advantage(game, adversaries);
    return share;
}

static void sharing_spreads_only_below_the_critical_share(void **state) {
    (void)state;
    replicator game = {.gain = 3, .loss = 60, .detection = 0.75};
    assert_near(replicator_critical_share(&game), 0.2);
    assert_true(share_after_a_while(&game, 0.19) > 0.999);
    assert_true(share_after_a_while(&game, 0.21) < 0.001);
    assert_near(replicator_critical_share(&(replicator){0, 60, 1}), 0);
    assert_near(replicator_critical_share(&(replicator){3, 60, 1}), 1);
    assert_near(replicator_critical_share(&(replicator){3, 2, 0}), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(solves_known_games),
        cmocka_unit_test(refuses_what_is_no_game),
        cmocka_unit_test(draws_keep_the_odds_and_the_budget),
        cmocka_unit_test(odds_past_the_budget_draw_no_more),
        cmocka_unit_test(sharing_spreads_only_below_the_critical_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
