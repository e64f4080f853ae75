"""The search's decisions, with trials stepped in this process."""

import json
import math
from contextlib import contextmanager

import numpy as np
import pytest
from optuna.trial import TrialState

from stocktune.errors import SearchError
from stocktune.results.store import writing
from stocktune.results.studies import rebuild_studies
from stocktune.search import Observer
from stocktune.search.inputs import load_inputs
from stocktune.search.phase import Loss
from stocktune.search.plan import make_plan
from stocktune.search.trials import Trials
from stocktune.spec import load_spec
from stocktune.trainables.learner import Hardware
from stocktune.trainables.trial import Trial


@pytest.fixture
def sitting(simulated, tmp_path):
    @contextmanager
    def opened(folder=tmp_path, deadline=math.inf, **flags):
        folder.mkdir(exist_ok=True)
        plan = make_plan(load_spec(bars=simulated.bars, plugins="tests.scripted", families="scripted", **flags))
        inputs = load_inputs(plan, {}, Observer())
        with writing(folder, None if (folder / "run.sqlite").exists() else {}) as store:
            trials = Trials(plan, inputs.ladders, store, Observer(), deadline)

            def advance(steps=math.inf):
                while job := trials.next_job(lambda space: True):
                    trial = Trial(job.family, job.recipe, inputs.prepared.dataset, job.schedule, Hardware())
                    while trials.receive(job, trial.step()):
                        if (steps := steps - 1) == 0:
                            return

            yield trials, store, advance

    return opened


def history(store):
    return [tuple(row) for row in store.rows("SELECT trial, params, seed, status, reason, objective FROM trials")]


def test_tpe_homes_in_and_asha_spares_most_of_the_work(sitting):
    with sitting(trials=40) as (_, store, advance):
        advance()
        rows = store.rows("SELECT * FROM trials")
        study = rebuild_studies(store.connection)["rank/scripted"]
        assert len(store.rows("SELECT * FROM models")) == 3
    assert [row["trial"] for row in rows] == list(range(40))
    assert rows[0]["status"] == "complete"
    assert sum(row["status"] == "stopped" for row in rows) >= 20
    distances = [abs(json.loads(row["params"])["x"] - 0.3) for row in rows]
    assert np.median(distances[-20:]) < 0.15, "random draws lie 0.25 away"
    states = {"complete": TrialState.COMPLETE, "stopped": TrialState.PRUNED}
    assert [trial.state for trial in study.trials] == [states[row["status"]] for row in rows]


@pytest.mark.parametrize("steps", [1, 8, 19])
def test_a_search_cut_at_any_step_and_then_extended_ends_as_an_unbroken_one(sitting, tmp_path, steps):
    with sitting(tmp_path / "unbroken", trials=20) as (_, store, advance):
        advance()
        expected = history(store)
    with sitting(tmp_path / "cut", trials=15) as (_, store, advance):
        advance(steps)
        assert store.rows("SELECT * FROM trials WHERE status = 'running'")
    for trials in (15, 20):
        with sitting(tmp_path / "cut", trials=trials) as (_, store, advance):
            advance()
            found = history(store)
    assert found == expected


def test_an_extended_run_keeps_the_rungs_that_it_began_with(sitting, monkeypatch):
    with monkeypatch.context() as other_defaults:
        other_defaults.setattr("stocktune.search.ladder.RUNG_SHARES", (0.4,))
        with sitting(trials=3) as (_, store, advance):
            advance()
    with sitting(trials=12) as (_, store, advance):
        advance()
        assert store.rows("SELECT rungs FROM studies")[0][0] == "[1]"
        assert len(store.rows("SELECT DISTINCT work FROM steps WHERE step = 1")) == 1


def test_the_search_goes_on_past_faults_but_not_if_the_first_five_fail(sitting, tmp_path):
    spaces = {"scripted": {"fault": ["none", "nan", "raise"]}}
    with sitting(tmp_path / "some", trials=12, sampler="random", spaces=spaces) as (_, store, advance):
        advance()
        assert {"complete", "diverged", "failed"} <= {row[3] for row in history(store)}
    with sitting(tmp_path / "all", spaces={"scripted": {"fault": "raise"}}) as (_, store, advance):
        with pytest.raises(SearchError, match=r"first 5 trials all failed.*RuntimeError: scripted failure"):
            advance()
        assert len(history(store)) == 5


def test_a_trial_that_keeps_losing_its_worker_fails_after_three_tries(sitting):
    with sitting(trials=1) as (trials, store, _):
        while job := trials.next_job(lambda space: True):
            trials.lose(job, Loss("it crashed", blamed=True))
        assert history(store)[0][3:5] == ("failed", "lost its worker 3 times: it crashed")
        assert trials.exhausted


def test_no_second_trial_starts_after_the_deadline(sitting):
    with sitting(deadline=0) as (_, store, advance):
        advance()
        assert len(history(store)) == 1
