import re
from pathlib import Path

import pytest

from stocktune.errors import InputError
from stocktune.search.ladder import Asha, build_ladder
from stocktune.search.plan import make_plan
from stocktune.spaces.dimensions import Choice, Range
from stocktune.spec import load_spec


def plan_of(**flags):
    return make_plan(load_spec(**flags))


def test_the_default_opens_with_the_rankers_and_never_searches_raw_levels():
    plan = plan_of()
    assert plan.trials == 200
    assert plan.opening[:4] == ("rank/lightgbm", "rank/hypergraph", "binary/networks", "eight-class/networks")
    assert len(plan.opening) == 2 + 9 * 3
    assert not [name for name in plan.feature_sets if "raw" in name]


def test_a_spec_narrows_widens_and_fixes_and_the_starts_follow():
    spaces = {
        "lstm": {"units": [100, 200], "learning_rate": {"low": 0.1, "high": 1}},
        "all": {"dropout": 0.7},
    }
    study = plan_of(families="lstm", tasks="binary", lookback=5, spaces=spaces).studies["binary/networks"]
    searched = {each.name: each.searched for each in study.spaces["lstm"].parameters}
    assert searched["units"] == Choice((100, 200))
    assert searched["learning_rate"] == Range(0.1, 1.0, log=True)
    assert "label" not in searched
    _, start = study.points[0]
    assert [start[name] for name in ("units", "learning_rate", "dropout", "lookback")] == [100, 0.1, 0.7, 5]


def test_smoothing_is_searched_only_against_costs():
    def smoothing(objective):
        return plan_of(objective=objective).studies["rank/lightgbm"].first_space.parameters[-1].searched.options

    assert smoothing("auto") == (1,)
    assert max(smoothing("net-sharpe")) > 1


def test_a_grid_holds_each_combination_once_and_skips_parameters_that_do_not_exist():
    spaces = {"cnn": {"pooling": ["none", "max"], "pool_size": {"low": 2, "high": 3}, "stride": [1, 2]}}
    plan = plan_of(families="cnn", tasks="binary", sampler="grid", spaces=spaces)
    points = [(each["stride"], each.get("pool_size", 0)) for _, each in plan.studies["binary/networks"].points]
    assert sorted(points) == [(1, 0), (1, 2), (1, 3), (2, 0), (2, 2), (2, 3)]
    assert plan.trials == 6


def test_published_networks_run_once_per_task_with_no_rungs_or_cpu_limit():
    plan = plan_of(networks="5,11,16", spaces={"all": {"features": "paper-raw"}})
    assert (plan.trials, plan.feature_sets) == (6, ["paper-raw"])
    study = plan.studies["eight-class/networks"]
    assert [params["network"] for _, params in study.points] == [5, 11, 16]
    ladder = build_ladder(study, plan.spec, 1000)
    assert (ladder.rungs, ladder.schedule.cpu_limit) == ((), float("inf"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"families": "lsmt"}, 'Did you mean "lstm"'),
        ({"families": "lightgbm", "tasks": "binary"}, "lightgbm does rank"),
        ({"tasks": "rank", "objective": "accuracy"}, "The rank task has no accuracy"),
        ({"networks": "5", "trials": 9}, "--networks makes 2 trials"),
        ({"spaces": {"lstm": {"unit": 8}}}, 'unknown key "spaces.lstm.unit". Did you mean "units"'),
        ({"spaces": {"lstm": {"units": 8.5}}}, '"spaces.lstm.units" of lstm should be a valid integer'),
        ({"spaces": {"lstm": {"dropout": {"low": 0.5, "high": 0.1}}}}, "low at most high"),
        ({"spaces": {"mlp": {"activation": "rellu"}}}, "'relu'"),
        ({"sampler": "grid"}, "A grid needs values"),
        ({"sampler": "grid", "spaces": {"all": {"dropout": {"low": 0, "high": 0.5}}}}, "List its values"),
        ({"plugins": "missing.py"}, "cannot import the plugin"),
    ],
)
def test_a_mistake_is_named(flags, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan_of(**flags)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("def save(", "def store(", "should define save"), ("FAMILIES =", "exit(0)\nFAMILIES =", "SystemExit")],
)
def test_a_broken_plugin_is_refused_before_it_trains(tmp_path, old, new, message):
    example = Path(__file__).parents[2] / "examples" / "ridge_plugin.py"
    (plugin := tmp_path / "broken.py").write_text(example.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        plan_of(plugins=str(plugin))


@pytest.mark.parametrize(
    ("study", "epochs", "at_rungs"),
    [
        ("binary/networks", 0.5, [500, 1500, 4500]),
        ("binary/networks", 18, [18_000, 54_000, 162_000]),
        ("rank/lightgbm", 0.9, [10, 30, 90]),
        ("rank/lightgbm", 2.7, [10, 30, 90, 270]),
        ("rank/lightgbm", None, [7, 20, 60, 180, 540]),
        ("rank/lightgbm", 7, [9, 26, 100, 200, 700]),
        ("rank/lightgbm", 54, [67, 600, 1800, 5400]),
        ("rank/hypergraph", None, [20_000, 60_000, 180_000]),
    ],
)
def test_epochs_set_the_top_rung(study, epochs, at_rungs):
    plan = plan_of(epochs=epochs)
    ladder = build_ladder(plan.studies[study], plan.spec, 9000)
    assert [ladder.schedule.checks[step - 1] for step in (*ladder.rungs, 0)] == at_rungs
    assert ladder.schedule.glances == len(at_rungs) - 3


def test_asha_lets_the_best_third_on_and_stops_ties_and_missing_values():
    asha, stopped = Asha(rungs=(1,)), []
    for trial, merit in enumerate([5, 5, -float("inf"), 7, 1, 6]):
        asha.record(trial, 1, merit)
        stopped.append(asha.reason_to_stop(trial, 1) is not None)
    assert stopped == [False, True, True, False, True, False]
    assert asha.reason_to_stop(0, 1) == "ASHA: placed 4 of 6 at rung 1"
    asha.record(0, 2, 5)
    assert asha.reason_to_stop(0, 1) is None, "a retried trial passes the rungs that it passed before"
