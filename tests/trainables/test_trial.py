from dataclasses import replace

import numpy as np
import pytest

from stocktune.market.periods import Outcomes
from stocktune.market.scoring import evaluate
from stocktune.results.records import Metric
from stocktune.spec import LabelSpec, TrainingSpec
from stocktune.trainables.learner import Hardware, Recipe
from stocktune.trainables.outputs import Forecaster
from stocktune.trainables.trial import Schedule, Trial
from tests.markets import market_of, prepared_of
from tests.scripted import FAMILIES, START, Scripted

SCHEDULE = Schedule(tuple(range(200, 2001, 200)), 1000, Metric("rank_ic", True), TrainingSpec(patience=3), 10)


@pytest.fixture(scope="module")
def dataset(simulated):
    market = market_of(simulated.market)
    whole = prepared_of(market, ["paper"]).dataset
    part = Outcomes(market.bars, LabelSpec()).period(whole.validation.rows[whole.validation.day < 40])
    return replace(whole, rung_validation={"rank": part})


def recipe(**params):
    return Recipe("rank", "scripted", {**START, "x": 0.3, **params}, 0)


def reports(dataset, schedule=SCHEDULE, seconds_left=np.inf, **params):
    trial = Trial(FAMILIES[0], recipe(**params), dataset, schedule, Hardware(), seconds_left)
    found = [trial.step()]
    while not found[-1].ending:
        found.append(trial.step())
    return found


def test_early_stopping_cuts_the_rate_and_keeps_the_best_weights(dataset):
    found = reports(dataset, best_at=6)
    assert [report.step.train_loss for report in found] == pytest.approx([1, 1, 1, 1, 0.4, 0.16])
    ending = found[-1].ending
    assert (ending.status, ending.reason, ending.weights) == ("complete", "no better in 3 validations", b"6")
    best = Scripted(recipe(best_at=6), dataset.panel, Hardware())
    best.load(b"6")
    whole = evaluate(best.predict(dataset.validation.rows).astype(np.float32), "rank", dataset.validation, 10)
    assert ending.validation.figures == whole.figures
    assert found[-1].step.evaluation.figures["days"] < whole.figures["days"]


@pytest.mark.parametrize("best_at", [1, 14])
def test_glances_change_nothing_that_follows(dataset, best_at):
    plain = replace(SCHEDULE, checks=SCHEDULE.checks[4:])
    glancing = replace(plain, checks=(100, *plain.checks), glances=1)
    (glance, *found), expected = (reports(dataset, schedule, best_at=best_at) for schedule in (glancing, plain))
    assert (glance.step.objective > found[0].step.objective) == (best_at == 1)
    for figure in ("work", "train_loss", "best_objective"):
        assert [getattr(each.step, figure) for each in found] == [getattr(each.step, figure) for each in expected]
    assert found[-1].ending.weights == expected[-1].ending.weights


def test_cpu_time_is_the_processs_own(dataset):
    costs = reports(dataset, replace(SCHEDULE, checks=(500,)), sleep=0.02)[-1].costs
    assert costs.cpu_seconds_per_epoch < costs.wall_seconds_per_epoch / 4
    assert (costs.epochs, costs.extrapolated) == (0.5, True)


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        ("nan", "diverged", "the training loss became nan"),
        ("constant", "diverged", "its forecast is the same for every stock"),
        ("raise", "failed", "RuntimeError: scripted failure"),
    ],
)
def test_a_fault_ends_the_trial_with_its_reason(dataset, fault, status, reason):
    ending = reports(dataset, fault=fault)[-1].ending
    assert (ending.status, ending.reason, ending.weights) == (status, reason, None)


def test_a_limit_stops_a_trial_within_a_step_and_keeps_its_model(dataset):
    (out_of_time,) = reports(dataset, seconds_left=0)
    (out_of_cpu,) = reports(dataset, replace(SCHEDULE, checks=(900,), cpu_limit=0.015), spin=0.01)
    assert (out_of_time.ending.reason[:10], out_of_time.ending.weights) == ("time limit", b"1")
    assert (out_of_cpu.ending.reason[:9], out_of_cpu.ending.weights) == ("CPU limit", b"3")
    assert out_of_time.ending.status == out_of_cpu.ending.status == "stopped"


def test_smoothing_averages_a_stocks_last_market_days(dataset):
    panel, rows = dataset.panel, dataset.validation.rows[::17]
    learner = Scripted(recipe(smoothing=4), panel, Hardware())
    learner.load(b"18")
    recent = [(panel.stock == panel.stock[row]) & np.isin(panel.day[row] - panel.day, range(4)) for row in rows]
    expected = [learner.predict(np.flatnonzero(mask)).mean() for mask in recent]
    np.testing.assert_allclose(Forecaster(learner, rows)(), expected, atol=1e-5)
