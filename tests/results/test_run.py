import json
import signal

import numpy as np
import pandas as pd
import pytest

from stocktune.errors import InputError
from stocktune.results import load
from stocktune.results.parameters import importances
from stocktune.results.ranking import ranked_trials
from stocktune.results.reader import open_run
from tests.results.simulated_runs import Builder, simulated_run

RANKERS = {"rank": ("lightgbm", "hypergraph")}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return load(simulated_run(tmp_path_factory.mktemp("runs") / "run", trials=74))


@pytest.fixture(scope="module")
def trials(run):
    rows = run.query("SELECT * FROM trials")
    return rows.join(pd.DataFrame(map(json.loads, rows["params"])))


@pytest.mark.parametrize(("task", "sign"), [("rank", 1), ("binary", -1)])
def test_complete_trials_rank_first_then_depth_then_the_unscored(task, sign):
    builder = Builder()
    for status, steps, merit in [
        ("failed", 0, None),
        ("stopped", 1, 9),
        ("stopped", 2, 1),
        ("complete", 3, -1),
        ("running", 2, 2),
        ("complete", 1, 0),
        ("complete", 3, 0),
        ("complete", 3, None),
    ]:
        builder.trial(task, status=status, steps=steps, objective=merit and sign * merit)
    assert ranked_trials(builder.connection, task) == [5, 6, 3, 4, 2, 1, 7, 0]


def test_top_gives_each_tasks_ranking_with_the_stored_rows(run, trials):
    top = run.top(4)
    connection = open_run(run.location)
    tasks = ("binary", "eight-class", "rank")
    assert top["trial"].tolist() == [trial for task in tasks for trial in ranked_trials(connection, task)[:4]]
    assert top["objective"].tolist() == trials.loc[top["trial"], "objective"].tolist()
    assert set(run.top(None, family="mlp,gru")["trial"]) == set(trials.query("family in ('mlp', 'gru')")["trial"])


@pytest.mark.parametrize(
    "condition",
    [
        "activation == 'relu' and learning_rate < 0.01",
        'family == "lstm" or units != 16 and steps > 1',
        "(steps > 1) & (val_sharpe > 0.2) | (status == 'failed')",
        "steps > 1 & units > 20",
        "family in ['mlp', 'gru'] and shortcut == True",
        'activation == "it\'s & [not]" or trial < 3',
    ],
)
def test_where_picks_what_pandas_would(run, trials, condition):
    expected = trials.query(condition)
    expected = expected[expected["units"].notna()] if "!=" in condition else expected
    assert set(run.top(None, where=condition)["trial"]) == set(expected["trial"]) != set()


def test_by_puts_the_best_first_and_complete_trials_before_partial_figures(run):
    assert run.top(None, task="rank", by="cpu_seconds")["cpu_seconds"].dropna().is_monotonic_increasing
    assert run.top(None, task="rank", by="learning_rate")["learning_rate"].dropna().is_monotonic_increasing
    top = run.top(None, task="rank", by="val_sharpe")
    assert top["status"].is_monotonic_increasing
    assert all(rows["val_sharpe"].is_monotonic_decreasing for _, rows in top.groupby("status"))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda run: run.top(by="val_sharp"), '"val_sharpe"'),
        (lambda run: run.top(by="1; DROP TABLE trials"), "no column or parameter"),
        (lambda run: run.top(where="lerning_rate > 1"), '"learning_rate"'),
        (lambda run: run.top(where="steps >"), "syntax error"),
        (lambda run: run.top(where="1); DELETE FROM trials; --"), "one statement"),
        (lambda run: run.top(where="__import__('os')"), "no such function"),
        (lambda run: run.top(family="lsmt"), '"lstm"'),
        (lambda run: run.top(task="rnak"), '"rank"'),
        (lambda run: run.top(0), "at least 1"),
        (lambda run: run.compare("activaton"), '"activation"'),
        (lambda run: run.query("SELECT val_acuracy FROM trials"), '"val_accuracy"'),
        (lambda run: run.query("SELECT * FROM trails"), '"trials"'),
        (lambda run: run.query(" "), "empty"),
        (lambda run: run.show(10**30), "numbered 0 to 76"),
        (lambda run: run.daily(72, "test"), "only finalists"),
        (lambda run: run.daily(0, "vall"), '"val"'),
    ],
)
def test_mistakes_get_their_cure(run, ask, message):
    with pytest.raises(InputError, match=message):
        ask(run)


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM trials",
        "WITH t AS (SELECT 1) UPDATE trials SET seed = 1",
        "UPDATE sqlite_master SET name = 'x'",
        "CREATE TEMP TABLE t (a)",
        "ATTACH '{}' AS other",
        "VACUUM INTO '{}'",
        "COMMIT",
        "PRAGMA user_version = 5",
        "SELECT load_extension('{}')",
    ],
)
def test_a_query_can_only_read(run, trials, tmp_path, statement):
    with pytest.raises(InputError):
        run.query(statement.format(tmp_path / "new"))
    assert not list(tmp_path.iterdir())
    assert run.query("SELECT * FROM trials").equals(trials.drop(columns=trials.columns[-5:]))


def test_a_query_may_join_and_unpack(run):
    found = run.query("SELECT t.trial, s.trial, key FROM trials t, steps s, json_each(t.params) LIMIT 1")
    assert list(found) == ["trial", "trial_", "key"]


def test_an_endless_query_can_be_interrupted(run):
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            run.query("WITH RECURSIVE n(a) AS (SELECT 1 UNION ALL SELECT a + 1 FROM n) SELECT max(a) FROM n")
    finally:
        signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize(("task", "score"), [("binary", "val_accuracy"), ("rank", "val_rank_ic")])
def test_compare_matches_the_slow_way(run, trials, task, score):
    sections = dict(list(run.compare(task=task).groupby("section")))
    own = trials[trials["task"] == task]
    complete = own[own["status"] == "complete"].sort_values("objective", ascending=task != "rank")
    assert sections["family"]["trial"].tolist() == complete.drop_duplicates("family")["trial"].tolist()
    assert sections["family"].set_index("family")["trials"].to_dict() == own["family"].value_counts().to_dict()
    assert sections["fastest"]["trial"].tolist() == own.nsmallest(3, "cpu_seconds_per_epoch")["trial"].tolist()
    assert sections["slowest"]["trial"].tolist() == own.nlargest(3, "cpu_seconds_per_epoch")["trial"].tolist()
    costed = complete.dropna(subset="cpu_seconds")
    assert set(sections["pareto"]["trial"]) == {
        row["trial"]
        for _, row in costed.iterrows()
        if not ((costed["cpu_seconds"] < row["cpu_seconds"]) & (costed[score] >= row[score])).any()
    }
    assert "linear" in set(sections["baseline"]["family"])
    assert sections["verdict"]["trial"].tolist() == [complete["trial"].iloc[0]]


def test_a_parameter_is_compared_at_equal_rungs(run, trials):
    found = run.compare("activation").query("section == 'parameter'").set_index(["study", "value", "work"])
    steps = run.query("SELECT trial, work, best_objective FROM steps").merge(trials)
    expected = steps.groupby(["study", "activation", "work"])["best_objective"]
    assert found["median_objective"].to_dict() == pytest.approx(expected.median().to_dict())
    assert found["trials"].to_dict() == expected.size().to_dict()
    assert found["best_objective"]["binary"].to_dict() == expected.min()["binary"].to_dict()
    quartiles = run.compare("learning_rate", task="rank").query("work == 1000")
    assert quartiles["trials"].tolist() == [6, 6, 6, 6]


def test_importance_finds_the_parameter_that_matters(run):
    (first, share), *others = importances(open_run(run.location), "rank").items()
    assert first == "activation"
    assert share > 0.6 > 0.3 > max(dict(others).values())


@pytest.mark.parametrize("difference", [{}, {"bars": "other"}, {"horizon": 5}, {"cost_bp": 0}, {"metric": "sharpe"}])
def test_runs_are_ranked_together_only_on_the_same_terms(tmp_path, difference):
    first = simulated_run(tmp_path / "a", 8, families=RANKERS, days=30)
    both = load(first, simulated_run(tmp_path / "b", 8, seed=1, families=RANKERS, days=30, **difference))
    top = both.top(6)
    assert top.groupby("group")["run"].nunique().tolist() == ([1, 1] if difference else [2])
    complete = top[top["status"] == "complete"]
    assert all(rows["objective"].is_monotonic_decreasing for _, rows in complete.groupby("group"))
    assert both.compare().query("section == 'verdict'")["group"].tolist() == [1, 2 if difference else 1]
    with pytest.raises(InputError, match="one run"):
        both.show(0)


def test_one_trial_by_step_day_and_year(run):
    trial = run.verdict()["trial"].iloc[-1]
    row, days, years = run.show(trial).iloc[0], run.daily(trial, "test"), run.by_year(trial)
    assert (row["place"], row["finalist"]) == (1, 1)
    assert days["rank_ic"].mean() == pytest.approx(row["test_rank_ic"])
    assert years[["period", "year"]].values.tolist() == [["val", 2020], ["val", 2021], ["test", 2021]]
    assert np.average(years["rank_ic"][:2], weights=years["days"][:2]) == pytest.approx(row["val_rank_ic"])
    assert [step["work"] for step in run.show(0).loc[0, "curve"]] == run.curve(0)["work"].tolist() == [1000, 3000, 9000]


def test_spec_baselines_and_studies(run):
    assert run.spec.trading.cost_bp == 10
    assert run.baselines().query("task == 'rank'")["baseline"].tolist() == ["reversal", "momentum", "linear"]
    assert run.studies()["binary"].direction.name == "MINIMIZE"
