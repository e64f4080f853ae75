import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics

from stocktune.market.scoring import evaluate, figure
from stocktune.market.trading import leg_size
from tests.markets import bars_of, period_of


def random_bars(random, days, stocks, missing=0.1):
    closes = np.cumprod(1 + random.normal(0, 0.03, (days, stocks)), axis=0)
    return bars_of(np.where(random.random(closes.shape) < missing, np.nan, closes))


def plain_spread(day):
    ordered = day.sort_values(["score", "stock"], ascending=[False, True]).target.fillna(0).to_numpy()
    weights = np.linspace(2, 1, len(day) // 10)
    return (ordered[: len(weights)] - ordered[::-1][: len(weights)]) @ weights / weights.sum()


@given(st.integers(0, 9999))
def test_sharpe_and_rank_ic_match_the_plain_forms_with_ties_and_missing_targets(seed):
    random = np.random.default_rng(seed)
    period = period_of(random_bars(random, 8, 45), range(6))
    scores = random.normal(size=len(period.rows)).round(1).astype(np.float32)
    rows = pd.DataFrame({"day": period.day, "stock": period.stock, "score": scores, "target": period.target})
    spreads = rows.groupby("day").apply(plain_spread)
    correlations = rows.dropna().groupby("day").apply(lambda day: spearmanr(day.score, day.target).statistic)
    figures = evaluate(scores, "rank", period, 10).figures
    assert figures["sharpe"] == pytest.approx(spreads.mean() / spreads.std(), abs=1e-5)
    assert figures["rank_ic"] == pytest.approx(correlations.mean(), abs=1e-6)


@pytest.mark.parametrize(("task", "count"), [("binary", 2), ("eight-class", 8)])
def test_classification_figures_match_scikit_learn(task, count):
    random = np.random.default_rng(0)
    period = period_of(random_bars(random, 12, 40), range(10))
    probabilities = random.dirichlet(np.ones(count), len(period.rows))
    evaluation = evaluate(probabilities, task, period, 10)
    known = period.classes[task] >= 0
    actual, given_out, labels = period.classes[task][known], probabilities[known], range(count)
    assert evaluation.figures["log_loss"] == pytest.approx(metrics.log_loss(actual, given_out, labels=labels))
    assert evaluation.figures["accuracy"] == pytest.approx(metrics.accuracy_score(actual, given_out.argmax(1)))
    assert evaluation.figures["majority"] == pytest.approx(np.bincount(actual).max() / len(actual))
    assert (evaluation.confusion == metrics.confusion_matrix(actual, given_out.argmax(1), labels=labels)).all()
    for name in ("log_loss", "rank_ic", "net_sharpe"):
        assert figure(name, probabilities, task, period, 10) == evaluation.figures[name]


def test_a_leg_is_200_stocks_from_1900_on():
    assert [leg_size(stocks) for stocks in (5, 1899, 1900, 3600)] == [1, 189, 200, 200]


def test_a_constant_forecast_has_no_ranking():
    period = period_of(random_bars(np.random.default_rng(0), 8, 20), range(6))
    figures = evaluate(np.ones(len(period.rows), np.float32), "rank", period, 10).figures
    assert figures["sharpe"] is figures["net_sharpe"] is figures["rank_ic"] is None


def traded(picks, limits=None, suspended=None):
    """Daily series of buying `picks[day][0]` and shorting `picks[day][1]` of stocks that gain 10%, 0 and -10%."""
    closes = np.array([1.1, 1, 0.9]) ** np.arange(len(picks) + 2)[:, None]
    if suspended:
        closes[suspended] = np.nan
    period = period_of(bars_of(closes, limits=limits), range(len(picks)))
    bought, sold = np.array(picks)[period.day].T
    scores = (period.stock == bought).astype(np.float32) - (period.stock == sold)
    return evaluate(scores, "rank", period, cost_bp=10)


def test_costs_are_charged_on_the_weight_traded():
    evaluation = traded([(0, 2), (0, 2), (2, 0)])
    np.testing.assert_allclose(evaluation.daily["turnover"], [2, 0, 4])
    np.testing.assert_allclose(evaluation.daily["net"], [0.198, 0.2, -0.204], rtol=1e-5)
    assert evaluation.figures["break_even_bp"] == pytest.approx(0.2 / 6 * 1e4)
    assert evaluation.figures["drawdown"] == pytest.approx(0.204)


def test_an_impossible_entry_earns_nothing_but_a_position_already_held_does():
    daily = traded(3 * [(0, 2)], limits={(1, 0): 1, (3, 0): 1, (1, 2): -1, (2, 2): -1}).daily
    np.testing.assert_allclose(daily["spread"], 0.2, rtol=1e-5)
    np.testing.assert_allclose(daily["feasible"], [0, 0.1, 0.2], rtol=1e-5)
    np.testing.assert_allclose(daily["turnover"], [0, 1, 1])
    assert traded([(0, 2)], suspended=(1, 0)).daily["turnover"][0] == 1


def test_overlapping_labels_do_not_inflate_a_sharpe():
    random = np.random.default_rng(0)
    bars = random_bars(random, 420, 20, missing=0)
    one, ten = (period_of(bars, range(400), horizon=horizon) for horizon in (1, 10))
    lasting = one.stock.astype(np.float32)
    sharpes = [evaluate(lasting, "rank", period, 0).figures["sharpe"] for period in (one, ten)]
    assert sharpes[1] == pytest.approx(sharpes[0], abs=1e-5)
    fresh = random.normal(size=len(one.rows)).astype(np.float32)
    turnovers = [evaluate(fresh, "rank", period, 0).figures["turnover"] for period in (one, ten)]
    assert turnovers[1] == pytest.approx(turnovers[0] / 10, rel=0.15)
