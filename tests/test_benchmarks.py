"""A ratio means something only if its peer computes the same thing, and its arithmetic is right."""

import json
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.peers.pandas_market import labelled, merit, prepare, windows
from benchmarks.record import record
from benchmarks.replay import Curve, as_validated_at, halving, mean_scores, one_rung
from benchmarks.rows import Findings, cost, level, markdown, speed
from benchmarks.search import describe
from benchmarks.studies import Studies
from stocktune.market.scoring import figure
from stocktune.trainables.targets import rank_targets


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """stocktune's dataset and the peers' arrays, from the same files."""
    market = write_market(Options(tmp_path_factory.mktemp("market")), stocks=45, days=320)
    spec = market.spec(trials=60)
    workload = describe(spec) | {"bars": market.bars, "sectors": market.sectors}
    return Studies(spec).dataset, prepare(workload)


@pytest.mark.parametrize("name", ["paper", "post", "rich"])
def test_the_peers_compute_our_features(both, name):
    dataset, peers = both
    # Ours are in half precision, which ties a few neighbouring ranks.
    differs = np.abs(dataset.panel.features[name] - peers[name]) > 0.05
    assert differs.mean(axis=0).max() < 0.02
    rows = np.array([0, 3, 400])
    np.testing.assert_array_equal(
        windows(dataset.panel.features[name], peers["age"], rows, 20), dataset.panel.windows(name, rows, 20)
    )


@pytest.mark.parametrize("task", ["binary", "eight-class", "rank"])
def test_the_peers_have_our_examples_and_objective(both, task):
    dataset, peers = both
    examples, period = dataset.examples[task], dataset.validation
    np.testing.assert_array_equal(labelled(peers, "training", task), examples.rows)
    np.testing.assert_allclose(peers[task][examples.rows], examples.labels, atol=1e-7)

    logits = np.random.default_rng(0).standard_normal((len(period.rows), 8 if task == "eight-class" else 1))
    known = np.isin(period.rows, labelled(peers, "validation", task))
    if task == "rank":
        ours = figure("rank_ic", logits[:, 0], task, period, 0)
    else:
        odds = np.exp(np.pad(logits, ((0, 0), (int(task == "binary"), 0))))
        ours = -figure("log_loss", odds / odds.sum(axis=1, keepdims=True), task, period, 0)
    assert merit(peers, task, period.rows[known], logits[known]) == pytest.approx(ours, abs=1e-5)


@pytest.mark.parametrize("label", ["raw", "standardised", "ranked"])
def test_the_peers_transform_labels_as_we_do(both, label):
    dataset, peers = both
    examples = dataset.examples["rank"]
    ours = rank_targets(dataset.panel, examples, label)
    np.testing.assert_allclose(peers[label][examples.rows], ours, rtol=0.02, atol=1e-4)


CURVES = [Curve([2, 3], [1, 10]), Curve([1, 9], [1, 10]), Curve([4, 5], [2, 10])]
WITHOUT_RUNGS = [Curve(curve.merits[1:], curve.seconds[1:]) for curve in CURVES]


def test_rules_are_charged_for_what_they_train():
    assert list(halving(WITHOUT_RUNGS, 1)) == [(10, 3), (20, 9), (30, 9)]
    assert list(halving(CURVES, 3)) == [(10, 3), (21, 5)]
    assert list(one_rung(CURVES)) == [(10, 3), (12, 5)]


def test_a_rule_neither_sees_nor_pays_for_validations_that_it_skips():
    # Building costs 3 s, each validation 1 s, and the last one 5 s more.
    steps = [
        {"merit": merit, "training_seconds": training, "cpu_seconds": cpu}
        for merit, training, cpu in [(5, 1, 5), (2, 3, 8), (4, 9, 15), (7, 27, 39)]
    ]
    assert as_validated_at([0, 1, 2], 3, steps) == Curve([5, 5, 5, 7], [5, 8, 15, 39])
    assert as_validated_at([1], 3, steps) == Curve([2, 7], [7, 37])
    assert as_validated_at([], 3, steps) == Curve([7], [36])


def test_a_score_counts_from_when_it_is_paid_for():
    orders, budgets = [[0, 1, 2], [2, 1, 0]], np.array([9, 10, 20])
    assert mean_scores(lambda curves: halving(curves, 1), WITHOUT_RUNGS, orders, budgets).tolist() == [3, 4, 9]


def test_recording_goes_on_where_it_stopped_and_only_on_the_same_data(tmp_path):
    def recorded(**flags):
        record(Options(tmp_path, toy=True, **flags), tmp_path / "curves.json")
        return json.loads((tmp_path / "curves.json").read_text())["studies"]["rank/lightgbm"]["curves"]

    (first,) = recorded(cpu_seconds=0)
    kept, added = recorded(trials=2)
    assert kept == first and added["params"] != first["params"]
    with pytest.raises(ValueError, match="other data"):
        recorded(stocks=31)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["features", "--bars", "missing.parquet"], "no such file"),
        (["replay", "--curves", "README.md"], "expected a file that `python -m benchmarks record` wrote"),
        (["tables", "--json", "missing/figures.json"], "should be a file in a folder that exists"),
        (["hypergraph", "--stocks", "0"], "expected a whole number from 1"),
    ],
)
def test_a_mistake_gets_a_message(pytestconfig, words, message):
    command = [sys.executable, "-m", "benchmarks", *words]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert finished.returncode == 2
    assert message in finished.stderr and "Traceback" not in finished.stderr


def test_a_target_is_met_or_missed_in_the_figures_own_direction():
    rows = [cost("a", "s", 2.0, "x", 7.0, 4), speed("b", "/s", 8.0, "x", 2.0, 4), level("c", "%", 89.9, 90)]
    assert markdown("name", Findings("", rows)).splitlines()[-3:] == [
        "| a | s | 2 | x | 7 | 3.50x | 4x | missed |",
        "| b | /s | 8 | x | 2 | 4.00x | 4x | met |",
        "| c | % | 89.9 |  |  |  | 90 | missed |",
    ]
