"""Searches of the `drilled` plugin on the testbed's machines, and what must hold after any fault."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import tomli_w

from stocktune.market.simulator import simulate
from tests.cluster.testbed import wait_until

PATIENCE = 120  # seconds, for what takes a few on an idle machine
PLUGIN = Path(__file__).with_name("drilled.py")


def equip(machine, trials, families=("first", "second"), stocks=20, days=200, step_timeout=900, **parameters):
    """Writes bars.parquet, the plugin and search.toml on `machine`."""
    simulate(stocks, days, signal=0.3, seed=0).bars.to_parquet(machine.path("/tmp/bars.parquet"))
    spec = {
        "data": {"bars": "bars.parquet"},
        "search": {
            "tasks": ["rank"],
            "families": families,
            "plugins": [machine.put(PLUGIN)],
            "trials": trials,
        },
        "training": {"step_timeout": step_timeout},
        "spaces": {"all": parameters} if parameters else {},
    }
    machine.path("/tmp/search.toml").write_text(tomli_w.dumps(spec))


def order(machine, name):
    """Leaves a file for the plugin on `machine`, and returns it."""
    machine.path("/tmp/drill").mkdir(exist_ok=True)
    machine.path(f"/tmp/drill/{name}").touch()
    return machine.path(f"/tmp/drill/{name}")


def jobs(machine, stage="train"):
    """What the plugin has logged on `machine`."""
    log = machine.path("/tmp/drill/log")
    entries = map(json.loads, log.read_text().split("\n")[:-1] if log.exists() else ())
    return [entry for entry in entries if entry["stage"] == stage]


def fill(machine, folder):
    """Uses up a small file system. Returns the file that does so."""
    machine.run("dd", "if=/dev/zero", f"of={folder}/filler", "bs=64k", check=False)
    return machine.path(f"{folder}/filler")


def mount_small_disk(machine, folder, megabytes):
    machine.path(folder).mkdir()
    machine.run("mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder)


class Driver:
    """A `stocktune` command that is under way."""

    def __init__(self, machine, *arguments, env=None):
        self._machine = machine
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed by `end`)
        self._process = machine.start("stocktune", *arguments, env=env, stdout=self._output)
        self._said = None

    @property
    def said(self):
        if self._said is not None:
            return self._said
        self._output.seek(0)
        return self._output.read()

    @property
    def has_ended(self):
        return self._process.poll() is not None

    def descendants(self):
        return psutil.Process(self._process.pid).children(recursive=True)

    def until(self, condition):
        """Waits for `condition()`, or for these words."""
        holds = condition if callable(condition) else lambda: condition in self.said
        with suppress(AssertionError):
            wait_until(lambda: holds() or self.has_ended, PATIENCE)
        assert holds(), self.said

    def until_jobs(self, machine, more, stage="train"):
        goal = len(jobs(machine, stage)) + more
        self.until(lambda: len(jobs(machine, stage)) >= goal)

    def end(self, signal=None, timeout=PATIENCE):
        """The exit code, after `signal` if one is given."""
        if signal:
            with suppress(psutil.NoSuchProcess, ValueError):  # it has just ended by itself
                self._machine.signal(self._process, signal)
        with suppress(AssertionError):
            wait_until(lambda: self.has_ended, timeout)
        self._said = self.said
        self._output.close()
        assert self.has_ended and "Traceback" not in self._said, self._said
        return self._process.returncode


@dataclass(frozen=True)
class Stored:
    """A run that no driver is writing."""

    state: dict
    trials: list[dict]  # without ensembles
    steps: set[tuple]
    ensembles: int
    causes: list[str]
    openings: int
    has_verdict: bool

    @classmethod
    def read(cls, folder):
        # SQLite would follow the link that leads into a machine back to this one.
        with tempfile.TemporaryDirectory() as copy:
            for name in ("run.sqlite", "run.sqlite-wal"):
                with suppress(FileNotFoundError):
                    shutil.copy(folder / name, copy)
            with closing(sqlite3.connect(f"{copy}/run.sqlite")) as store:
                assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                store.row_factory = sqlite3.Row
                meta = {key: json.loads(value) for key, value in store.execute("SELECT * FROM meta")}
                trials = [dict(row) for row in store.execute("SELECT * FROM trials")]
                return cls(
                    meta["state"],
                    [trial for trial in trials if trial["study"]],
                    set(map(tuple, store.execute("SELECT trial, step, work, objective FROM steps"))),
                    sum(not trial["study"] for trial in trials),
                    [cause for (cause,) in store.execute("SELECT cause FROM incidents")],
                    store.execute("SELECT count(*) FROM test_openings").fetchone()[0],
                    "verdict" in meta,
                )

    def check_keeps(self, earlier):
        """No step is lost, no trial is another one now, and none that had ended was run again."""
        assert earlier.steps <= self.steps
        assert len(earlier.trials) <= len(self.trials)
        for before, now in zip(earlier.trials, self.trials, strict=False):
            ended = () if before["status"] == "running" else ("status", "ended_at", "cpu_seconds")
            for column in ("trial", "params", "seed", *ended):
                assert before[column] == now[column], (before, now)

    def check_finished(self, trials, cells=2):
        assert (self.state["status"], self.has_verdict, self.ensembles) == ("finished", True, cells > 1)
        assert [trial["trial"] for trial in self.trials] == list(range(trials))
        assert {trial["status"] for trial in self.trials} <= {"complete", "stopped"}
        assert sum(trial["finalist"] and trial["test_days"] > 0 for trial in self.trials) == cells


def check_nothing_left(machine, temporary="/tmp"):
    with suppress(AssertionError):
        wait_until(lambda: not machine.processes(), 30)
    names = [path.name for path in machine.path(temporary).iterdir()]
    left = machine.processes() + [name for name in names if name.startswith(("ray", "stocktune", "tmp"))]
    assert not left, left
