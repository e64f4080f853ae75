from itertools import combinations

import numpy as np
import pytest

from stocktune.market.figures import summarise
from stocktune.results.bootstrap import estimate, interval
from stocktune.results.overfitting import (
    deflated_sharpe,
    luckiest_sharpe,
    overfitting_probability,
    probabilistic_sharpe,
)
from tests.results.simulated_runs import series

FIGURES = ["rank_ic", "log_loss", "accuracy", "sharpe", "net_sharpe"]


def test_published_values():
    assert probabilistic_sharpe(1.585 / 12**0.5, 24, -2.448, 10.164) == pytest.approx(0.9132343069)
    threshold = luckiest_sharpe(100, 0.5 / 250)
    assert threshold == pytest.approx(0.1131720019)
    assert probabilistic_sharpe(2.5 / 250**0.5, 1250, -3, 10, threshold) == pytest.approx(0.9003968344)
    rows = np.array([[14, 2, 6, 0], [0, 8, 7, 3], [1, 2, 7, 3], [2, 0, 7, 12.0]])
    assert overfitting_probability(rows, 4) == pytest.approx(5 / 6)


def test_the_deflated_sharpe_takes_its_moments_from_the_returns():
    returns = np.tile([-3.0, 1, 1, 1], 25) + 0.5  # skewness -2/sqrt(3), kurtosis 7/3
    expected = probabilistic_sharpe(0.5 / (300 / 99) ** 0.5, 100, -2 / 3**0.5, 7 / 3, luckiest_sharpe(40, 0.01))
    assert deflated_sharpe(returns, [0.0, 0.1, 0.2], 40) == pytest.approx(expected)


@pytest.mark.parametrize("by_sharpe", [False, True])
def test_overfitting_probability_matches_the_definition(by_sharpe):
    random = np.random.default_rng(0)
    gains = random.normal(0.2, random.uniform(0.3, 3, 9), (48, 9))
    blocks, overfit = gains.reshape(6, 8, 9), []
    for half in combinations(range(6), 3):
        sides = np.vstack(blocks[list(half)]), np.vstack(np.delete(blocks, half, axis=0))
        inside, outside = (side.mean(axis=0) / (side.std(axis=0, ddof=1) if by_sharpe else 1) for side in sides)
        overfit.append((outside.argsort().argsort()[inside.argmax()] + 1) / 10 <= 0.5)
    assert 0 < np.mean(overfit) < 1
    assert overfitting_probability(gains, 6, by_sharpe) == pytest.approx(np.mean(overfit))
    assert overfitting_probability(np.hstack([gains, gains[:, :4]]), 6, by_sharpe) == pytest.approx(np.mean(overfit))


@pytest.mark.parametrize("figure", FIGURES)
def test_influence_is_what_leaving_a_day_out_does_to_the_stored_figure(figure):
    daily = series(np.random.default_rng(0), "binary", days=300, edge=0.5)
    daily[["rank_ic", "log_loss", "accuracy", "spread", "net"]][::7] = np.nan
    found = estimate(daily, figure, 1)
    assert found.value == pytest.approx(summarise(daily)[figure])
    without = np.array([summarise(np.delete(daily, day))[figure] for day in range(20)])
    assert found.influence[:20] == pytest.approx(299 * (found.value - without), abs=0.05 * found.influence.std())


def test_on_independent_days_the_interval_is_the_textbook_one():
    daily = series(np.random.default_rng(0), "rank", days=4000)
    low, high = interval(estimate(daily, "rank_ic", 1), 0.95)
    assert (high - low) / 2 == pytest.approx(1.96 * 0.1 / 4000**0.5, rel=0.12)


def test_there_is_no_interval_from_fewer_than_eight_horizons():
    daily = series(np.random.default_rng(0), "rank", days=100, edge=1)
    assert interval(estimate(daily, "rank_ic", 20), 0.95) is None
    assert interval(estimate(daily, "sharpe", 20), 0.95)[0] > 0  # daily returns never overlap
