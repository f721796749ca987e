"""The audit scheduler's solver against linear programming, which shares no step with it."""

import random

import numpy as np
import pytest
from scipy.optimize import linprog

from harness.games import solve


def make_game(seed):
    chance = random.Random(seed)
    count = chance.choice([1, 2, 3, 5, 10, 40])
    draw = chance.choice(
        [
            lambda: chance.uniform(0, 100),
            lambda: chance.lognormvariate(0, 2),
            lambda: float(chance.randrange(4)),  # ties and zeros
        ]
    )
    kept = chance.choice(
        [
            lambda: 0,
            lambda: 0.5,
            chance.random,
            lambda: chance.choice([0, 0.3, 1]),  # some audits change nothing
            lambda: chance.uniform(-1, 1),  # some cost the attacker
        ]
    )
    budget = chance.choice([0, 1, 1, 2, chance.uniform(0, count), count, count + 3])
    return budget, [(u, u * kept()) for u in (draw() for _ in range(count))]


def least_level(budget, u, d):
    """Minimises L over p and L, where u - p d <= L, sum p <= budget and 0 <= p <= 1."""
    count = len(u)
    rows = np.block([[-np.diag(d), -np.ones((count, 1))], [np.ones((1, count)), np.zeros((1, 1))]])
    bounds = [(0, 1)] * count + [(None, None)]
    found = linprog([0] * count + [1], rows, [*-u, budget], bounds=bounds, method="highs")
    assert found.success
    return found.fun, found.x[:-1]


def test_a_thousand_games_match_linear_programming():
    games = [make_game(seed) for seed in range(1000)]
    spent_all = 0
    for game, solved in zip(games, solve(games), strict=True):
        budget, targets = game
        u, c = np.array(targets, dtype=float).T
        p = np.array(solved["probabilities"])
        level, cover = least_level(budget, u, u - c)
        near = pytest.approx(level, rel=1e-7, abs=1e-7)
        assert solved["level"] == near, game
        assert max(u - p * (u - c)) == near, game
        assert 0 <= min(p) <= max(p) <= 1 and sum(p) <= budget + 1e-9, game
        # The optimum is unique unless the budget is more than is of use; then ours is the least.
        assert all(p <= cover + 1e-6), game
        if level > max(c) + 1e-6:
            spent_all += 1
            assert p == pytest.approx(cover, abs=1e-6), game

        uniform = max(u - min(1, budget / len(u)) * (u - c))
        assert solved["uniform_level"] == pytest.approx(uniform, abs=1e-9), game
        if uniform > 1e-3:
            assert solved["gain"] == pytest.approx(1 - level / uniform, abs=1e-6), game
        gini = abs(u[:, None] - u).mean() / (2 * u.mean()) if u.any() else 0
        assert solved["gini"] == pytest.approx(gini, abs=1e-9), game
    assert 300 < spent_all < 700
