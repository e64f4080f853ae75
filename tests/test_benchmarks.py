"""A ratio means something only if its peer computes the same thing, and its arithmetic is right."""

import json

import numpy as np
import pytest

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.peers.pandas_market import labelled, merit, prepare, windows
from benchmarks.record import record
from benchmarks.replay import Curve, halving, mean_scores, one_rung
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


def test_rules_are_charged_for_what_they_train():
    assert list(halving(CURVES, (), 1)) == [(10, 3), (20, 9), (30, 9)]
    assert list(halving(CURVES, (1,), 3)) == [(10, 3), (21, 5)]
    assert list(one_rung(CURVES, 1)) == [(10, 3), (12, 5)]


def test_a_score_counts_from_when_it_is_paid_for():
    orders, budgets = [CURVES, CURVES[::-1]], np.array([9, 10, 20])
    assert mean_scores(lambda curves: halving(curves, (), 1), orders, budgets).tolist() == [3, 4, 9]


def test_recording_goes_on_where_it_stopped_and_only_on_the_same_data(tmp_path):
    def recorded(**flags):
        record(Options(tmp_path, toy=True, **flags), tmp_path / "curves.json")
        return json.loads((tmp_path / "curves.json").read_text())["studies"]["rank/lightgbm"]["curves"]

    (first,) = recorded(cpu_seconds=0)
    kept, added = recorded(trials=2)
    assert kept == first and added["params"] != first["params"]
    with pytest.raises(ValueError, match="other data"):
        recorded(stocks=31)


def test_a_target_is_met_or_missed_in_the_figures_own_direction():
    rows = [cost("a", "s", 2.0, "x", 7.0, 4), speed("b", "/s", 8.0, "x", 2.0, 4), level("c", "%", 89.9, 90)]
    assert markdown("name", Findings("", rows)).splitlines()[-3:] == [
        "| a | s | 2 | x | 7 | 3.50x | 4x | missed |",
        "| b | /s | 8 | x | 2 | 4.00x | 4x | met |",
        "| c | % | 89.9 |  |  |  | 90 | missed |",
    ]
