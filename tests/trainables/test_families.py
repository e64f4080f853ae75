"""What every family must do, with its first start and the real loop."""

from functools import cache

import numpy as np
import pytest

from stocktune.market.scoring import evaluate
from stocktune.market.simulator import simulate
from stocktune.search.ladder import build_ladder
from stocktune.search.plan import make_plan
from stocktune.spaces.registry import SPACES
from stocktune.spec import load_spec
from stocktune.trainables.learner import Hardware, Recipe
from stocktune.trainables.trial import Trial
from tests.markets import market_of, prepared_of, with_another_future

DATES = {"validation": "2016-04-01", "test": "2016-07-01"}
# Networks share one learner, so each takes one task, in turn.
CELLS = [(space.tasks[turn % len(space.tasks)], name) for turn, (name, space) in enumerate(SPACES.items())]


@cache
def prepared(signal, other_future=False):
    simulation = simulate(stocks=80, days=600, signal=signal, seed=5)
    bars = with_another_future(simulation.bars, "2016-06-30") if other_future else None
    return prepared_of(market_of(simulation, bars, sectors=False), ("rich", "paper", "post"), **DATES)


@cache
def trained(task, family, data):
    """The trial's ending, and a new learner with its weights."""
    plan = make_plan(load_spec(tasks=task, families=family, epochs=2))
    ((_, study),) = plan.studies.items()
    recipe = Recipe(task, *study.points[0], seed=0)
    schedule = build_ladder(study, plan.spec, len(data.dataset.examples[task].rows)).schedule
    trial = Trial(plan.families[family], recipe, data.dataset, schedule, Hardware())
    while not (ending := trial.step().ending):
        pass
    assert ending.status == "complete", ending.reason
    learner = plan.families[family].learner_class()(recipe, data.dataset.panel, Hardware())
    learner.load(ending.weights)
    return ending, learner


def errors_above_chance(task, family, data):
    """On the test period, in standard errors: rank IC above 0, and accuracy above the majority rate."""
    daily = evaluate(trained(task, family, data)[1].predict(data.test.rows), task, data.test, 10).daily
    series = [daily["rank_ic"]] + [daily["accuracy"] - daily["majority"]] * (task != "rank")
    return [each.mean() / (each.std() + 1e-12) * np.sqrt(len(each)) for each in series]


@pytest.mark.parametrize(("task", "family"), CELLS)
def test_it_finds_the_simulators_edge(task, family):
    assert min(errors_above_chance(task, family, prepared(0.3))) > 3


@pytest.mark.parametrize(("task", "family"), CELLS)
def test_it_finds_no_edge_where_there_is_none(task, family):
    assert max(errors_above_chance(task, family, prepared(0))) < 3


@pytest.mark.parametrize(("task", "family"), CELLS[:5])
def test_another_test_period_changes_no_validation_figure_or_prediction(task, family):
    (one, _), (other, _) = (trained(task, family, data) for data in (prepared(0.3), prepared(0.3, True)))
    assert one.validation.figures == other.validation.figures
    np.testing.assert_array_equal(one.rung_outputs, other.rung_outputs)
