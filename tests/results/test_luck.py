import json

import numpy as np
import pytest

from stocktune.results.luck import judge
from tests.results.simulated_runs import FAMILIES, Builder, normal, series

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fat_tailed(random, days):
    return random.standard_t(3, days) / 3**0.5


def autocorrelated(random, days):
    return np.convolve(random.standard_t(4, days + 29), 0.6 ** np.arange(30), "valid") / 1.8


def crashing(random, days):
    return 1 - random.exponential(size=days)


def overlapping(random, days):
    return np.convolve(random.normal(size=days + 9), np.ones(10), "valid") / 10**0.5


def verdict_on(test, task="rank", trials=1, **settings):
    builder = Builder(tasks=[task], **settings)
    for _ in range(trials):
        builder.trial(task, rung=test, val=test)
    builder.finalist(0, task, test)
    (verdict,) = judge(builder.connection)
    return verdict


def share_claiming_skill(searches, edge, noise, horizon=1):
    """Each task's winner gets a new test period in every search."""
    random, builder, claims = np.random.default_rng(0), Builder(horizon=horizon), []
    winners = {task: builder.trial(task, objective=0.1) for task in FAMILIES}
    for _ in range(searches):
        for task, trial in winners.items():
            builder.finalist(trial, task, series(random, task, 150, edge, noise=noise))
        claims.append([verdict["skill"] for verdict in judge(builder.connection)])
    return np.any(claims, axis=1).mean(), np.mean(claims, axis=0)


@pytest.mark.parametrize(
    ("noise", "horizon"),
    [(normal, 1), (fat_tailed, 1), (autocorrelated, 1), (crashing, 1), (overlapping, 10)],
)
def test_a_skill_free_search_seldom_claims_skill_in_any_task(noise, horizon):
    assert share_claiming_skill(100, 0.0, noise, horizon)[0] <= 0.05


def test_a_known_edge_is_found_in_every_task():
    assert min(share_claiming_skill(30, 0.4, normal)[1]) >= 0.85


def test_the_luckiest_of_many_is_chosen_on_validation_and_deflated():
    random, builder = np.random.default_rng(1), Builder(tasks=["rank"])
    days = [series(random, "rank") for _ in range(200)]
    best = max(range(200), key=lambda trial: days[trial]["rank_ic"].mean())
    for trial, daily in enumerate(days):
        builder.trial("rank", "lightgbm", "complete" if trial in (0, best) else "stopped", rung=daily, val=daily)
    builder.trial("rank", status="failed")
    builder.finalist(best, "rank", series(random, "rank"))
    builder.finalist(0, "rank", series(random, "rank", edge=1))  # better on test, which must not count
    (verdict,) = judge(builder.connection)
    assert (verdict["trial"], verdict["trials"], verdict["skill"]) == (best, 201, False)
    assert verdict["deflated_sharpe"] < 0.7 < 0.95 < verdict_on(days[best])["deflated_sharpe"]
    assert verdict["pbo"] > 0.2


@pytest.mark.parametrize("metric", ["log_loss", "accuracy", "rank_ic", "sharpe", "net_sharpe"])
def test_only_close_finalists_are_tied_and_a_real_leader_is_not_overfit(metric):
    random, builder = np.random.default_rng(0), Builder(tasks=["binary"], metric=metric)
    leader = series(random, "binary", edge=1)
    for daily in (leader, leader, leader[::-1], *(series(random, "binary", edge=-1) for _ in range(5))):
        daily = daily.copy()
        daily["date"] = leader["date"]
        builder.finalist(builder.trial("binary", rung=daily, val=daily), "binary", daily)
    (verdict,) = judge(builder.connection)
    assert {verdict["trial"], *verdict["tied"]} == {0, 1, 2}
    assert verdict["pbo"] == 0


def test_knowing_volatility_is_not_directional_skill():
    random = np.random.default_rng(0)
    test = series(random, "eight-class", edge=1, spread=0.01 * random.normal(size=120))
    verdict = verdict_on(test, "eight-class")
    assert min(verdict["test_accuracy_edge_low"], verdict["test_rank_ic_low"]) > 0
    assert not verdict["skill"]
    assert "volatility" in verdict["sentence"]
    assert "skill" not in verdict["sentence"]


@pytest.mark.parametrize(
    ("net", "words"),
    [(0.01, "edge survives costs"), (0.0005, "could be luck"), (-0.002, "does not survive costs")],
)
def test_the_sentence_says_what_costs_leave(net, words):
    test = series(np.random.default_rng(0), "rank", edge=1)
    test["net"] += net - test["net"].mean()
    verdict = verdict_on(test, cost_bp=15)
    assert verdict["skill"]
    assert verdict["survives_costs"] == (net == 0.01)
    assert words in verdict["sentence"]
    assert "15 bp" in verdict["sentence"]


def test_raw_levels_and_reopening_are_noted_and_reopening_widens_the_interval():
    builder = Builder(tasks=["rank"])
    trial = builder.trial("rank", objective=0.1, raw_levels=1)
    builder.finalist(trial, "rank", series(np.random.default_rng(0), "rank", edge=1))
    verdicts = []
    for opening in range(2):
        builder.put("test_openings", opened_at=str(opening), trials="[]")
        verdicts += judge(builder.connection)
    once, twice = verdicts
    assert "raw price levels" in once["sentence"]
    assert "opened" not in once["sentence"]
    assert "opened 2 times" in twice["sentence"]
    assert twice["test_rank_ic_low"] < once["test_rank_ic_low"]


@pytest.mark.parametrize("task", ["rank", "binary"])
@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize(("days", "value"), [(1, None), (2, None), (10, None), (60, 0.0), (60, 0.1), (60, np.nan)])
def test_degenerate_series_prove_nothing(task, trials, days, value):
    fixed = {} if value is None else dict.fromkeys(["rank_ic", "spread", "net", "accuracy", "log_loss"], value)
    verdict = verdict_on(series(np.random.default_rng(0), task, days, edge=3, labelled=50, **fixed), task, trials)
    assert json.loads(json.dumps(verdict, allow_nan=False))["skill"] is False
    assert "cannot be told from luck" in verdict["sentence"]


def test_no_finalist_no_verdict():
    builder = Builder()
    builder.trial("rank", status="failed")
    assert judge(builder.connection) == []
