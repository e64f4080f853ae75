"""Whole `top` and `compare` commands on a simulated store of 10,000 trials, against importing pandas.

Each figure is the least CPU time of several new processes, taken in turn.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.options import Options
from benchmarks.rows import Findings, cost
from stocktune.market.figures import DAILY, FIGURES, Evaluation
from stocktune.results.luck import judge
from stocktune.results.ranking import ranked_trials
from stocktune.results.records import Metric
from stocktune.results.schema import to_blob
from stocktune.results.store import Store, writing
from stocktune.spec import TASKS, Spec

_TARGET = 1 / 2  # at most twice the time of the import
_CHECKS = (20_000, 60_000, 180_000, 540_000)
_DAYS = 60
_COMMANDS = (
    ("top",),
    ("top", "--format", "json"),
    ("top", "--where", "activation == 'relu' and rate_0 < 0.5", "--by", "val_sharpe"),
    ("compare",),
    ("compare", "--format", "json"),
    ("compare", "--by", "activation"),
)


def write_run(folder: Path, trials: int) -> None:
    """Trials with 15 parameters, of which each rung passes a third on. All figures are random."""
    random = np.random.default_rng(0)
    meta = {"spec": Spec().model_dump(mode="json"), "state": {"status": "finished"}, "data": {}}
    with writing(folder, meta) as store:
        for task in TASKS:
            metric = Metric("rank_ic", True) if task == "rank" else Metric("log_loss", False)
            store.set_study(task, task, metric, "samples", _CHECKS, (1, 2, 3))
            store.set_baselines("val", {(task, name): _evaluation(random) for name in ("reversal", "linear")})
        with store.connection:
            for trial in range(trials):
                _add_trial(store, random, trial)
        for task in TASKS:
            for trial in ranked_trials(store.connection, task)[:7]:
                store.record_finalist(trial, _evaluation(random))
        store.set_meta(verdict=judge(store.connection))


def _add_trial(store: Store, random: np.random.Generator, trial: int) -> None:
    def insert(table: str, **columns: object) -> None:
        marks = ", ".join("?" * len(columns))
        sql = f"INSERT INTO {table} (trial, {', '.join(columns)}) VALUES ({trial}, {marks})"
        store.connection.execute(sql, tuple(columns.values()))

    task, steps = TASKS[trial % len(TASKS)], min(len(_CHECKS), int(random.geometric(2 / 3)))
    figures = {f"val_{name}": random.random() for name in FIGURES} | {"val_stocks": 300, "val_days": _DAYS}
    params = {"activation": ("relu", "tanh")[trial % 2], **{f"rate_{n}": random.random() for n in range(14)}}
    insert(
        "trials",
        task=task,
        study=task,
        family=f"family-{trial % 7}",
        status="complete" if steps == len(_CHECKS) else "stopped",
        reason="ASHA stopped it, behind the best third of its rung",
        params=json.dumps(params),
        steps=steps,
        **{name: random.random() for name in ("objective", "cpu_seconds", "cpu_seconds_per_epoch", "epochs")},
        **figures,
    )
    for step, work in enumerate(_CHECKS[:steps], 1):
        scores = {name: random.random() for name in ("objective", "best_objective", "cpu_seconds", "epochs")}
        insert("steps", step=step, work=work, samples=work, **scores, **figures)
    insert("evaluations", period="rung", stocks=300, daily=to_blob(_evaluation(random).daily))


def _evaluation(random: np.random.Generator) -> Evaluation:
    daily = random.random((_DAYS, len(DAILY))).view(DAILY).ravel()
    daily["date"] = np.datetime64("2020-01-01") + np.arange(_DAYS)
    return Evaluation(300, daily)


def cpu_seconds(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL, env=environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(options: Options) -> Findings:
    trials, repeats = options.sized((10_000, 5), (60, 1))
    with tempfile.TemporaryDirectory() as folder:
        write_run(Path(folder), trials)
        commands: list[tuple[str, ...]] = [("-c", "import pandas")]
        commands += [("-m", "stocktune", words[0], folder, *words[1:]) for words in _COMMANDS]
        times = [[cpu_seconds(*arguments) for arguments in commands] for _ in range(repeats)]
    importing, *least = np.min(times, axis=0).tolist()
    rows = [
        cost(f"`{' '.join(words)}`", "CPU s", seconds, "`import pandas`", importing, _TARGET)
        for words, seconds in zip(_COMMANDS, least, strict=True)
    ]
    return Findings(f"A simulated store of {trials:,} trials.", rows)
