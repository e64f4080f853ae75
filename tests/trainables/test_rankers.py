"""What both rankers promise, on small random markets."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pydantic import TypeAdapter

from stocktune.market.panel import Examples, Panel
from stocktune.spaces.dimensions import Choice
from stocktune.spaces.rankers import SPACES
from stocktune.trainables.boosting import BoostingLearner
from stocktune.trainables.hypergraph.learner import HypergraphLearner
from stocktune.trainables.learner import Hardware, Recipe

LEARNERS = {"lightgbm": BoostingLearner, "hypergraph": HypergraphLearner}
TRAINING_DAYS = 100
# Settings under which a small market still meets every random choice that training makes.
RANDOMISED = {
    "lightgbm": {"shard_rows": 1000, "random_splits": True},
    "hypergraph": {"dropout": 0.2, "batch_stocks": 20},
}

each_space = pytest.mark.parametrize("space", SPACES, ids=lambda space: space.family)


@cache
def market():
    """31 stocks with gaps. Stock 0 and sector 0 first appear on day 150, after training and validation."""
    random = np.random.default_rng(0)
    traded = random.random((31, 170)) < 0.9
    traded[0, :150] = traded[5, :40] = False
    stock, day = (index.astype(np.int32) for index in traded.nonzero())
    rich = random.standard_normal((len(day), 12)).astype(np.float16)
    rich.flags.writeable = False
    sector = np.r_[0, 1 + np.arange(30) % 4]
    memberships = np.eye(5, dtype=bool)[sector]
    memberships[7] = False
    panel = Panel(
        codes=np.arange(31).astype(str),
        calendar=np.arange(170).astype("datetime64[D]"),
        stock=stock,
        day=day,
        age=(traded.cumsum(axis=1) - 1)[traded].astype(np.int32),
        features={"rich": rich, "paper": rich[:, :10].copy(), "post": rich[:, :5].astype(np.float32)},
        memberships=memberships,
    )
    returns = 0.01 * (rich[:, 0] + np.abs(rich[:, 1]) + random.standard_normal(len(day), np.float32))
    rows = np.flatnonzero((day < TRAINING_DAYS) & (random.random(len(day)) < 0.95))
    return panel, Examples(rows, returns[rows]), returns


def before_day_150(panel, examples):
    kept = panel.day < 150
    smaller = replace(
        panel,
        codes=panel.codes[1:],
        calendar=panel.calendar[:150],
        stock=panel.stock[kept] - 1,
        day=panel.day[kept],
        age=panel.age[kept],
        features={name: values[kept] for name, values in panel.features.items()},
        memberships=panel.memberships[1:],
    )
    return smaller, Examples((kept.cumsum() - 1)[examples.rows], examples.labels)


def validation_rows(panel):
    return np.flatnonzero((panel.day >= TRAINING_DAYS) & (panel.day < 150))


def trained(space, batches, changes=None, seed=0, data=None):
    panel, examples = data or market()[:2]
    params = space.starts[0] | (RANDOMISED[space.family] if changes is None else changes)
    learner = LEARNERS[space.family](Recipe("rank", space.family, params, seed), panel, Hardware())
    learner.begin_training(examples)
    for _ in range(batches):
        assert np.isfinite(learner.train_batch().loss)
    return learner


def values_at_the_ends(parameter):
    searched = parameter.searched
    return searched.options if isinstance(searched, Choice) else (searched.low, searched.high)


@each_space
def test_every_start_finds_an_edge(space):
    panel, _, returns = market()
    rows = validation_rows(panel)
    for start in space.starts:
        scores = trained(space, 100, start).predict(rows)
        assert scores.dtype == np.float32
        assert np.corrcoef(scores, returns[rows])[0, 1] > 0.55  # the truth itself scores 0.76


@each_space
def test_starts_lie_in_the_space_and_the_space_is_allowed(space):
    assert set(space.starts[0]) == {parameter.name for parameter in space.parameters}
    for parameter in space.parameters:
        ends = values_at_the_ends(parameter)
        for value in ends:
            TypeAdapter(parameter.allowed).validate_python(value, strict=True)
        for start in space.starts:
            value = (space.starts[0] | start)[parameter.name]
            assert value in ends if isinstance(parameter.searched, Choice) else ends[0] <= value <= ends[1]


@each_space
def test_corners_of_the_space_give_a_ranking_on_a_tiny_market(space):
    random = np.random.default_rng(1)
    panel, examples, _ = market()
    for _ in range(25):
        params = {}
        for parameter in space.parameters:
            if parameter.when is None or params[parameter.when[0]] in parameter.when[1]:
                ends = values_at_the_ends(parameter)
                params[parameter.name] = ends[random.integers(len(ends))]
        learner = LEARNERS[space.family](Recipe("rank", space.family, params, 0), panel, Hardware())
        learner.begin_training(examples)
        for _ in range(5):
            learner.train_batch()
        scores = learner.predict(np.flatnonzero(panel.day == 120))
        assert np.isfinite(scores).all() and len(np.unique(scores)) > 5, params


@each_space
def test_the_seed_alone_decides_the_model(space):
    rows = validation_rows(market()[0])
    interrupted = trained(space, 0)
    for _ in range(12):
        interrupted.train_batch()
        interrupted.predict(rows)[:] = 0
        trained(space, 1, {"label": "raw"}, seed=9)  # another trial, using the same caches
    expected = trained(space, 12).predict(rows)
    np.testing.assert_array_equal(interrupted.predict(rows), expected)
    assert not np.array_equal(trained(space, 12, seed=1).predict(rows), expected)


@each_space
def test_later_days_and_stocks_change_nothing(space):
    panel, examples, _ = market()
    smaller = before_day_150(panel, examples)
    np.testing.assert_array_equal(
        trained(space, 12, data=smaller).predict(validation_rows(smaller[0])),
        trained(space, 12).predict(validation_rows(panel)),
    )


@each_space
def test_saved_weights_predict_the_same_later_and_on_a_larger_panel(space):
    panel, examples, _ = market()
    smaller = before_day_150(panel, examples)
    rows = validation_rows(smaller[0])
    learner = trained(space, 8, data=smaller)
    weights, expected, count = learner.save(), learner.predict(rows), learner.parameter_count
    learner.train_batch()
    assert not np.array_equal(learner.predict(rows), expected)
    learner.load(weights)
    np.testing.assert_array_equal(learner.predict(rows), expected)

    fresh = LEARNERS[space.family](replace(learner.recipe, seed=5), panel, Hardware())
    fresh.load(weights)
    assert fresh.parameter_count == count
    np.testing.assert_array_equal(fresh.predict(validation_rows(panel)), expected)
    assert np.isfinite(fresh.predict(np.flatnonzero(panel.day == 169))).all()


@each_space
def test_a_cut_learning_rate_shortens_the_next_step(space):
    rows = validation_rows(market()[0])
    moves = []
    for factor in (1.0, 0.1):
        learner = trained(space, 5, {"averaging": 0.0} if space.family == "hypergraph" else {})
        before = learner.predict(rows)
        learner.scale_learning_rate(factor)
        learner.train_batch()
        moves.append((learner.predict(rows) - before).std())
    assert moves[1] / moves[0] == pytest.approx(0.1, rel=0.2)
