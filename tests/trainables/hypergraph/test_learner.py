import io
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
import torch

from benchmarks.hypergraph import POST, random_market
from stocktune.market.panel import Examples
from stocktune.trainables.hypergraph.inputs import day_batches, windows_on
from stocktune.trainables.hypergraph.learner import HypergraphLearner
from stocktune.trainables.learner import Hardware, Recipe


def begun(panel, examples, **changes):
    learner = HypergraphLearner(Recipe("rank", "hypergraph", POST | changes, 0), panel, Hardware())
    learner.begin_training(examples)
    return learner


def test_windows_are_the_panels_own():
    panel, _ = random_market(3)
    rows = np.arange(len(panel.day))
    windows = windows_on(torch.device("cpu"), panel, "post", rows, 5)
    np.testing.assert_array_equal(windows.transpose(0, 1), panel.windows("post", rows, 5))


def test_stocks_without_a_label_attend_but_add_no_loss():
    panel, _ = random_market(200)
    today = np.flatnonzero(panel.day == 10)
    returns = np.random.default_rng(0).standard_normal(100, np.float32)
    learner = begun(panel, Examples(today[::2], returns), loss="squared")

    def loss(scores):
        return np.square(scores - returns / returns.std()).mean()

    with_all, with_labelled_only = loss(learner.predict(today)[::2]), loss(learner.predict(today[::2]))
    batch = learner.train_batch()
    assert batch.work == 100
    assert batch.loss == pytest.approx(with_all, rel=1e-6)
    assert batch.loss != pytest.approx(with_labelled_only, rel=1e-5)


def test_each_pass_takes_every_day_once():
    panel, examples = random_market(20)
    rows = examples.rows[panel.stock[examples.rows] < panel.day[examples.rows]]  # day d has d labels
    learner = begun(panel, Examples(rows, examples.labels[: len(rows)]))
    first, second = ([learner.train_batch().work for _ in range(8)] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(8, 16))
    assert first != second


def test_stocks_are_drawn_evenly_and_keep_their_own_labels():
    panel, examples = random_market(50)
    rows = examples.rows[panel.stock[examples.rows] % 10 == 3]  # so few that some draws hold no label
    batches = day_batches(panel, Examples(rows, np.ones(len(rows))), 20, np.random.default_rng(0))
    draws = np.zeros(50)
    for batch in islice(batches, 500):
        assert len(set(batch.rows)) == 20 and len(set(panel.day[batch.rows])) == 1
        assert len(batch.labelled) > 0
        np.testing.assert_array_equal(batch.rows[batch.labelled], np.intersect1d(batch.rows, rows))
        np.testing.assert_array_equal(batch.rows[batch.labelled], rows[batch.positions])
        draws[panel.stock[batch.rows]] += 1
    assert draws == pytest.approx(200, rel=0.25)


def test_full_averaging_is_the_mean_of_every_steps_weights():
    def query(learner):
        learner.train_batch()
        return np.load(io.BytesIO(learner.save()))["query"]

    market = random_market(20)
    latest, averaged = (begun(*market, averaging=share, learning_rate=0.05) for share in (0.0, 1.0))
    steps, averages = zip(*((query(latest), query(averaged)) for _ in range(6)), strict=True)
    np.testing.assert_allclose(averages[-1], np.mean(steps, axis=0), atol=1e-6)


def test_training_loads_no_compiler_and_starts_no_gpu(pytestconfig):
    script = """
import sys, torch
from benchmarks.hypergraph import grouped_step, random_market
grouped_step(*random_market(5))()
print({"torch._dynamo", "triton", "sympy"} & set(sys.modules), torch.cuda.is_initialized())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath, text=True)
    assert printed == "set() False\n"
