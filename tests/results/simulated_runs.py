"""Stores filled with seeded, simulated daily series, in the shape that a search leaves them."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from stocktune.market.figures import DAILY, Evaluation
from stocktune.results.luck import judge
from stocktune.results.ranking import ranked_trials
from stocktune.results.schema import APPLICATION_ID, FILE_NAME, FORMAT, TABLES, to_blob
from stocktune.spec import load_spec

FAMILIES = {"binary": ("mlp", "lstm"), "eight-class": ("cnn", "gru"), "rank": ("lightgbm", "hypergraph")}
CHECKS = [1000, 3000, 9000]


def normal(random, days):
    return random.normal(size=days)


def series(random, task, days=120, edge=0.0, start="2020-10-01", noise=normal, cost=0.001, **columns):
    """`edge` is the true mean over the deviation, of the rank IC and of the spread."""
    daily = np.zeros(days, DAILY)
    daily["date"] = np.busday_offset(start, np.arange(days), roll="forward")
    shared = noise(random, days)
    daily["rank_ic"] = 0.1 * (edge + shared)
    daily["spread"] = daily["feasible"] = 0.01 * (edge + 0.8 * shared + 0.6 * noise(random, days))
    daily["long"] = daily["spread"] / 2 + 0.01 * random.normal(size=days)
    daily["short"] = daily["spread"] - daily["long"]
    daily["turnover"] = 2
    daily["net"] = daily["feasible"] - 2 * cost
    if task == "rank":
        daily[["log_loss", "accuracy", "majority"]] = np.nan
    else:
        daily["labelled"] = random.integers(90, 100, days)
        daily["log_loss"] = 0.69 - 0.01 * (edge + shared)
        daily["majority"] = 0.52 + 0.05 * random.normal(size=days)
        daily["accuracy"] = daily["majority"] + 0.03 * (edge + shared)
    for name, values in columns.items():
        daily[name] = values
    return daily


class Builder:
    def __init__(self, path=":memory:", tasks=tuple(FAMILIES), bars="abc", metric=None, **flags):
        self.connection = sqlite3.connect(path)
        self.connection.executescript(
            f"PRAGMA synchronous = OFF; PRAGMA application_id = {APPLICATION_ID};"
            f"PRAGMA user_version = {FORMAT}; {TABLES}"
        )
        self.metrics = {task: metric or ("rank_ic" if task == "rank" else "log_loss") for task in tasks}
        self.count = 0
        periods = {
            "training": ["2018-01-02", "2020-09-28"],
            "validation": ["2020-10-01", "2021-03-17"],
            "test": ["2021-04-01", "2021-09-15"],
        }
        data = {"rows": 90_000, "stocks": 100, "days": 900, "first": "2018-01-02", "last": "2021-09-17"}
        self.meta(
            spec=_spec(**flags),
            state={"status": "running", "trials": 0, "wall_seconds": 0.0},
            data=data | {"fingerprints": {"bars": bars}, "periods": periods, "summary": ["Simulated."]},
        )
        for task, name in self.metrics.items():
            direction = "minimize" if name == "log_loss" else "maximize"
            ladder = {"unit": "samples", "checks": json.dumps(CHECKS), "rungs": "[1, 2]"}
            self.put("studies", study=task, task=task, metric=name, direction=direction, **ladder)

    def put(self, table, **columns):
        sql = f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        self.connection.execute(sql, tuple(columns.values()))

    def meta(self, **values):
        for key, value in values.items():
            self.put("meta", key=key, value=json.dumps(value))

    def trial(self, task, family="mlp", status="complete", params=None, rung=None, val=None, **columns):
        trial, self.count = self.count, self.count + 1
        row = {"trial": trial, "task": task, "family": family, "status": status, "study": task}
        for period, daily in (("rung", rung), ("val", val)):
            if daily is not None:
                row |= self._evaluation(trial, task, period, daily, "val")
                row["objective"] = row[f"val_{self.metrics[task]}"]
                row.setdefault("rung_objective", row["objective"])
        self.put("trials", **row | columns, params=json.dumps(params or {}))
        return trial

    def step(self, trial, step, objective, **columns):
        work = CHECKS[step - 1]
        done = {"step": step, "work": work, "samples": work, "epochs": work / 1e4, "cpu_seconds": step * 1.5}
        self.put("steps", trial=trial, objective=objective, best_objective=objective, **done | columns)

    def finalist(self, trial, task, test):
        columns = self._evaluation(trial, task, "test", test, "test") | {"finalist": 1}
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.connection.execute(f"UPDATE trials SET {assignments} WHERE trial = ?", (*columns.values(), trial))

    def finish(self):
        self.put("test_openings", opened_at="2024-01-01T00:00:00", trials="[]")
        self.meta(
            verdict=judge(self.connection),
            state={"status": "finished", "trials": self.count, "wall_seconds": 95.0},
        )

    def _evaluation(self, trial, task, period, daily, prefix):
        size = {"binary": 2, "eight-class": 8}.get(task)
        confusion = size and json.dumps((10 + 30 * np.eye(size, dtype=int) + np.arange(size)).tolist())
        self.put("evaluations", trial=trial, period=period, stocks=100, daily=to_blob(daily), confusion=confusion)
        return _figures(prefix, daily)


def simulated_run(folder, trials=36, seed=0, finished=True, families=FAMILIES, days=120, **settings):
    """A third of the trials are complete. Those with relu have an edge; the last two failed and diverged."""
    Path(folder).mkdir(parents=True)
    random, builder = (
        np.random.default_rng(seed),
        Builder(Path(folder, FILE_NAME), tuple(families), **settings),
    )
    cells = [(task, family) for task, names in families.items() for family in names]
    with closing(builder.connection), builder.connection:
        for trial in range(trials - 2):
            _add_trial(builder, random, *cells[trial % len(cells)], steps=3 - trial // len(cells) % 3, days=days)
        builder.trial(*cells[0], "failed", {"activation": "relu"}, reason="MemoryError: [bold]no room[/bold]")
        builder.trial(*cells[0], "diverged", {"activation": "tanh"}, reason="the loss is not finite")
        for task in families:
            for name in ("reversal", "momentum", "linear") if task == "rank" else ("majority", "linear"):
                periods = ("val", "test") if finished else ("val",)
                figures = [_figures(period, series(random, task, days)).items() for period in periods]
                builder.put("baselines", task=task, baseline=name, **dict(pair for each in figures for pair in each))
        if finished:
            _add_finalists(builder, random, families, days)
            builder.finish()
    return folder


def _add_trial(builder, random, task, family, steps, days):
    params = {
        "activation": str(random.choice(["relu", "tanh"])),
        "learning_rate": float(10 ** random.uniform(-4, -1)),
        "units": int(random.choice([16, 32])),
        "shortcut": bool(random.integers(2)),
    }
    edge, per_epoch = 0.5 * (params["activation"] == "relu"), float(random.uniform(1, 2000))
    rung = series(random, task, days, edge)
    trial = builder.trial(
        task,
        family,
        "complete" if steps == 3 else "stopped",
        params,
        rung,
        series(random, task, days, edge) if steps == 3 else None,
        reason="reached the top rung" if steps == 3 else f"ASHA stopped it at step {steps}",
        steps=steps,
        seed=7,
        parameter_count=int(random.integers(1000, 2_000_000)),
        cpu_seconds=steps * float(random.uniform(1, 9)),
        cpu_seconds_per_epoch=per_epoch,
        extrapolated=int(per_epoch > 1000),
        train_accuracy=None if task == "rank" else 0.55,
        ended_at=f"2024-01-01T00:00:00.{builder.count:06}",
    )
    figures, metric = _figures("val", rung), builder.metrics[task]
    for step in range(1, steps + 1):
        shortfall = (steps - step) * (0.002 if metric == "log_loss" else -0.01)
        builder.step(trial, step, figures[f"val_{metric}"] + shortfall, train_loss=0.7 - step / 100, **figures)


def _add_finalists(builder, random, families, days):
    family_of = dict(builder.connection.execute("SELECT trial, family FROM trials"))
    for task in families:
        best = {family_of[trial]: trial for trial in reversed(ranked_trials(builder.connection, task))}
        members = {"members": ",".join(map(str, best.values()))}
        blend = [series(random, task, days, 0.5) for _ in range(2)]
        ensemble = builder.trial(task, "ensemble", "complete", members, *blend, study=None)
        for trial in (*best.values(), ensemble):
            builder.finalist(trial, task, series(random, task, days, 0.5, start="2021-04-01"))


def _figures(prefix, daily):
    return {f"{prefix}_{name}": value for name, value in Evaluation(100, daily).figures.items()}


def _spec(**flags):
    return load_spec(**flags).model_dump(mode="json")
