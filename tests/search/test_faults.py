"""One search on one machine, which meets fault after fault and must end as if it had met none."""

import math
import pickle
import signal
from datetime import datetime
from types import SimpleNamespace

import pytest

from stocktune.errors import SearchError
from stocktune.results.store import writing
from stocktune.search import Observer
from stocktune.search.inputs import load_inputs
from stocktune.search.phase import Loss
from stocktune.search.plan import make_plan
from stocktune.search.trials import Trials
from stocktune.spec import load_spec
from stocktune.trainables.worker import Deadline
from tests.cluster.drills import (
    Driver,
    Stored,
    check_nothing_left,
    equip,
    fill,
    jobs,
    mount_small_disk,
    order,
)
from tests.cluster.testbed import Machine

TRIALS, EXTENDED = 24, 28
RUN = "/tmp/disk/run"


@pytest.fixture(scope="module")
def story():
    """Each sitting's exit code, words and run. After each, nothing may be left and nothing lost."""
    sittings = {}
    with Machine() as machine:
        equip(machine, TRIALS, step_timeout=3)
        mount_small_disk(machine, "/tmp/disk", 16)
        mount_small_disk(machine, "/tmp/t", 32)
        machine.environment["TMPDIR"] = "/tmp/t"

        def ended(name, driver, signal=None):
            code = driver.end(signal)
            check_nothing_left(machine, "/tmp/t")
            run = Stored.read(machine.path(RUN))
            for earlier in sittings.values():
                run.check_keeps(earlier.run)
            sittings[name] = SimpleNamespace(code=code, said=driver.said, run=run)

        def held_after(count, *command):
            driver = Driver(machine, *command, "--cpus", "1")
            driver.until_jobs(machine, count)
            return driver, order(machine, "train-hold")

        # What a kill leaves while the run is being made.
        machine.path(RUN).mkdir()
        machine.path(f"{RUN}/new.sqlite").write_text("SQLite format 3")
        driver, hold = held_after(2, "search", "search.toml", "--out", RUN)
        ended("ctrl-c", driver, signal.SIGINT)
        hold.unlink()

        for name, folder in (("full run", "/tmp/disk"), ("full temporary", "/tmp/t")):
            driver, hold = held_after(2, "resume", RUN)
            filler = fill(machine, folder)
            hold.unlink()
            ended(name, driver)
            filler.unlink()

        hold = order(machine, "score-hold")
        driver = Driver(machine, "resume", RUN, "--cpus", "1")
        driver.until("Resuming")
        rival = machine.run("stocktune", "resume", RUN, check=False)
        driver.until(lambda: jobs(machine, "score"))
        ended("kill", driver, signal.SIGKILL)
        hold.unlink()

        for fault in ("train-gil-1", "score-kill-1"):
            order(machine, fault)
        machine.path("/tmp/bars.parquet").rename(machine.path("/tmp/moved.parquet"))
        ended(
            "last",
            Driver(machine, "resume", RUN, "--bars", "moved.parquet", "--trials", EXTENDED, "--cpus", "1"),
        )
        return SimpleNamespace(sittings=sittings, rival=rival, jobs=jobs(machine))


def test_ctrl_c_says_how_to_go_on(story):
    sitting = story.sittings["ctrl-c"]
    assert (sitting.code, sitting.run.state["status"]) == (130, "interrupted")
    assert f"stocktune resume {RUN}" in sitting.said
    assert sitting.run.steps


@pytest.mark.parametrize(("name", "place"), [("full run", RUN), ("full temporary", "/tmp/t/")])
def test_a_full_disk_is_named(story, name, place):
    sitting = story.sittings[name]
    last_words = sitting.said.splitlines()[-1]
    assert (sitting.code, last_words.startswith(place), "Make room" in last_words) == (1, True, True)


def test_a_second_driver_is_refused(story):
    assert (story.rival.returncode, "another search is writing" in story.rival.stderr) == (2, True)


def test_a_kill_among_the_finalists_leaves_the_run_unfinished_with_its_time(story):
    killed, before = story.sittings["kill"].run, story.sittings["full temporary"].run
    assert (len(killed.trials), killed.state["status"], killed.has_verdict) == (TRIALS, "running", False)
    begun = [datetime.fromisoformat(trial["started_at"]) for trial in killed.trials[len(before.trials) :]]
    at_least = max(0, (max(begun) - min(begun)).total_seconds() - 1)  # the time is stored once a second
    assert killed.state["wall_seconds"] > before.state["wall_seconds"] + at_least


def test_a_hung_trial_and_a_killed_scoring_are_retried_and_the_search_ends_whole(story):
    last = story.sittings["last"]
    assert last.code == 0
    last.run.check_finished(EXTENDED)
    assert ["crashed, was killed, or hung" in cause for cause in last.run.causes] == [True, True]


def test_only_interrupted_trials_are_trained_twice(story):
    assert EXTENDED < len(story.jobs) <= EXTENDED + 4


def test_a_worker_is_reused_until_it_is_lost(story):
    assert len({job["pid"] for job in story.jobs}) == len(story.sittings) + 1


def test_losses_that_are_not_its_fault_stop_the_search_and_never_fail_a_trial(simulated, tmp_path):
    plan = make_plan(load_spec(bars=simulated.bars, plugins="tests.scripted", families="scripted", trials=1))
    with writing(tmp_path, {}) as store:
        trials = Trials(plan, load_inputs(plan, {}, Observer()).ladders, store, Observer(), math.inf)
        with pytest.raises(SearchError, match=r"lost 10 workers .* because its node died"):
            while job := trials.next_job(lambda space: True):
                trials.lose(job, Loss("its node died", blamed=False))
        assert [row["status"] for row in store.rows("SELECT * FROM trials")] == ["running"]


def test_a_deadline_travels_as_the_time_left(monkeypatch):
    sent = pickle.dumps(Deadline.after(100))
    monkeypatch.setattr("time.monotonic", lambda: -5e6)  # another node's clock
    assert 90 < pickle.loads(sent).seconds_left <= 100
