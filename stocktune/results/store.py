"""Writing a run. Each change is one transaction, so a run killed at any moment is whole."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stocktune.errors import InputError, SearchError
from stocktune.market.figures import FIGURES, Evaluation
from stocktune.results.ranking import ranked_trials
from stocktune.results.records import Ending, Metric, Report, Step
from stocktune.results.schema import APPLICATION_ID, ENSEMBLE, FILE_NAME, FORMAT, TABLES, to_blob

LOCK_NAME = "run.lock"
_UNFINISHED_NAME = "new.sqlite"
_MODELS_KEPT_PER_CELL = 3


def require_unused(folder: Path) -> None:
    """A new run needs a folder that is missing, or holds nothing but what a killed start left there."""
    try:
        taken = folder.exists() and (
            not folder.is_dir() or any(path.name not in (LOCK_NAME, _UNFINISHED_NAME) for path in folder.iterdir())
        )
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
    except OSError as error:
        raise InputError(f"{folder}: cannot use it for a run: {error.strerror}.") from None
    if not taken and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder}: cannot make a run there, as {nearest} is not a folder that you can write to.")
    if taken:
        resume = f', or continue that run with "stocktune resume {folder}"' if (folder / FILE_NAME).exists() else ""
        raise InputError(f"{folder} already exists, and nothing is overwritten. Choose another --out{resume}.")


@contextmanager
def locked(folder: Path, shown_as: str | None = None) -> Iterator[None]:
    """Only one driver may write a run. The lock dies with its process."""
    lock = FileLock(folder / LOCK_NAME, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{shown_as or folder}: another search is writing this run. Let it end, or stop it first."
        ) from None
    except OSError as error:
        raise InputError(f"{folder}: cannot write a run there: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(folder: Path, new_meta: Mapping[str, Any] | None = None, shown_as: str | None = None) -> Iterator["Store"]:
    """The store of a locked folder; with `new_meta`, a new one."""
    try:
        if new_meta is not None:
            _create(folder, new_meta)
        with closing(sqlite3.connect(folder / FILE_NAME, timeout=60)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")  # readers never make the search wait
            connection.execute("PRAGMA synchronous = NORMAL")  # nor does the disk; a power cut costs the last steps
            try:
                yield Store(connection)
            finally:
                with suppress(sqlite3.OperationalError):  # back to one file, unless a reader is in it
                    connection.execute("PRAGMA busy_timeout = 0")
                    connection.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        again = f'run "stocktune resume {shown_as or folder}"' if (folder / FILE_NAME).exists() else "start again"
        raise SearchError(f"{folder}: cannot write the run: {error}. Make room on its disk, then {again}.") from None


def _create(folder: Path, meta: Mapping[str, Any]) -> None:
    require_unused(folder)
    unfinished = folder / _UNFINISHED_NAME
    unfinished.unlink(missing_ok=True)
    with closing(sqlite3.connect(unfinished)) as connection:
        connection.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA application_id = {APPLICATION_ID};"
            f"PRAGMA user_version = {FORMAT}; BEGIN; {TABLES} COMMIT;"
        )
        Store(connection).set_meta(**meta)
    unfinished.rename(folder / FILE_NAME)


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def rows(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        cursor = self.connection.cursor()
        cursor.row_factory = sqlite3.Row
        return cursor.execute(sql, values).fetchall()

    def set_meta(self, **values: Any) -> None:
        with self.connection:
            for key, value in values.items():
                self._put("meta", key=key, value=json.dumps(value))

    def set_study(
        self, study: str, task: str, metric: Metric, unit: str, checks: Sequence[int], rungs: Sequence[int]
    ) -> None:
        direction = "maximize" if metric.maximised else "minimize"
        ladder = {"unit": unit, "checks": json.dumps(checks), "rungs": json.dumps(rungs)}
        with self.connection:
            self._put("studies", study=study, task=task, metric=metric.name, direction=direction, **ladder)

    def start_trial(self, trial: int, params: Mapping[str, Any], proposal: tuple[str, str], **columns: Any) -> None:
        with self.connection:
            self._put(
                "trials",
                trial=trial,
                status="running",
                params=json.dumps(params),
                started_at=_now(),
                **columns,
            )
            self._put("proposals", trial=trial, params=proposal[0], distributions=proposal[1])

    def record(self, trial: int, report: Report, metric: Metric) -> None:
        with self.connection:
            if report.costs:
                self._update(trial, **asdict(report.costs), node=report.node)
            if report.step and report.costs:
                costs = {name: getattr(report.costs, name) for name in ("samples", "epochs", "cpu_seconds")}
                self._record_step(trial, report.step, costs)
            if report.ending:
                self._record_ending(trial, report.ending, metric)

    def record_incident(self, trial: int, cause: str) -> None:
        with self.connection:
            self._put("incidents", happened_at=_now(), trial=trial, cause=cause)

    def set_baselines(self, period: str, evaluations: Mapping[tuple[str, str], Evaluation]) -> None:
        with self.connection:
            for (task, baseline), evaluation in evaluations.items():
                figures = _figures(period, evaluation)
                self.connection.execute(
                    "INSERT OR IGNORE INTO baselines (task, baseline) VALUES (?, ?)", (task, baseline)
                )
                self.connection.execute(
                    f"UPDATE baselines SET {_assignments(figures)} WHERE task = ? AND baseline = ?",
                    (*figures.values(), task, baseline),
                )

    def withdraw_conclusions(self) -> None:
        """Before more trials: ensembles and the verdict spoke of the trials so far. Test figures stay."""
        with self.connection:
            ensembles = "SELECT trial FROM trials WHERE family = ?"
            self.connection.execute(f"DELETE FROM evaluations WHERE trial IN ({ensembles})", (ENSEMBLE,))
            self.connection.execute("DELETE FROM trials WHERE family = ?", (ENSEMBLE,))
            self.connection.execute("UPDATE trials SET finalist = 0")
            self.connection.execute("DELETE FROM meta WHERE key = 'verdict'")

    def record_opening(self, trials: Sequence[int]) -> None:
        """Scoring the same finalists again after a crash shows nothing new, and is not a second opening."""
        with self.connection:
            if not self.rows("SELECT 1 FROM test_openings WHERE trials = ?", json.dumps(trials)):
                self._put("test_openings", opened_at=_now(), trials=json.dumps(trials))

    def record_finalist(self, trial: int, test: Evaluation) -> None:
        with self.connection:
            self._put_evaluation(trial, "test", test)
            self._update(trial, finalist=1, **_figures("test", test))

    def record_ensemble(
        self, task: str, members: Sequence[int], evaluations: Mapping[str, Evaluation], metric: Metric
    ) -> None:
        """`evaluations` are by period: rung, val and test."""
        listed = ",".join(str(int(member)) for member in members)
        with self.connection:
            (trial,) = self.rows("SELECT max(trial) + 1 FROM trials")[0]
            parameter_count, raw_levels = self.rows(
                f"SELECT sum(parameter_count), max(raw_levels) FROM trials WHERE trial IN ({listed})"
            )[0]
            self._put(
                "trials",
                trial=trial,
                task=task,
                family=ENSEMBLE,
                status="complete",
                reason="a blend of finalists, chosen on validation",
                objective=metric.of(evaluations["val"]),
                rung_objective=metric.of(evaluations["rung"]),
                params=json.dumps({"members": listed}),
                parameter_count=parameter_count,
                raw_levels=raw_levels,
                finalist=1,
                ended_at=_now(),
                **_figures("val", evaluations["val"]),
                **_figures("test", evaluations["test"]),
            )
            for period, evaluation in evaluations.items():
                self._put_evaluation(trial, period, evaluation)

    def models_by_cell(self, task: str) -> dict[str, list[int]]:
        """For each family, its trials that have a stored model, best first."""
        family_of = dict(map(tuple, self.rows("SELECT trial, family FROM models JOIN trials USING (trial)")))
        cells: dict[str, list[int]] = {}
        for trial in ranked_trials(self.connection, task):
            if trial in family_of:
                cells.setdefault(family_of[trial], []).append(trial)
        return cells

    def _record_step(self, trial: int, step: Step, costs: Mapping[str, float]) -> None:
        figures = _figures("val", step.evaluation)
        same = ("work", "train_loss", "train_accuracy", "objective", "best_objective")
        self._put("steps", trial=trial, step=step.number, **{n: getattr(step, n) for n in same}, **costs, **figures)
        self._update(trial, steps=step.number)
        if step.is_best:
            best = {"objective": step.objective, "rung_objective": step.objective}
            self._update(trial, **best, train_accuracy=step.train_accuracy, **figures)
            self._put_evaluation(trial, "rung", step.evaluation)

    def _record_ending(self, trial: int, ending: Ending, metric: Metric) -> None:
        self._update(trial, status=ending.status, reason=ending.reason, ended_at=_now())
        # An interrupted try may have gone further than this one.
        self.connection.execute(
            "DELETE FROM steps WHERE trial = :trial AND step > (SELECT steps FROM trials WHERE trial = :trial)",
            {"trial": trial},
        )
        if ending.validation:
            self._update(trial, objective=metric.of(ending.validation), **_figures("val", ending.validation))
            self._put_evaluation(trial, "val", ending.validation)
        if ending.weights is not None and ending.rung_outputs is not None:
            self._put("models", trial=trial, weights=ending.weights, rung_outputs=to_blob(ending.rung_outputs))
            task, family = self.rows("SELECT task, family FROM trials WHERE trial = ?", trial)[0]
            self.connection.executemany(
                "DELETE FROM models WHERE trial IN (SELECT trial FROM trials WHERE trial = ? AND test_days IS NULL)",
                [(worse,) for worse in self.models_by_cell(task)[family][_MODELS_KEPT_PER_CELL:]],
            )

    def _put_evaluation(self, trial: int, period: str, evaluation: Evaluation) -> None:
        confusion = None if evaluation.confusion is None else json.dumps(evaluation.confusion.tolist())
        daily = to_blob(evaluation.daily)
        self._put(
            "evaluations",
            trial=trial,
            period=period,
            stocks=evaluation.stocks,
            daily=daily,
            confusion=confusion,
        )

    def _put(self, table: str, **columns: Any) -> None:
        marks = ", ".join("?" * len(columns))
        sql = f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({marks})"
        self.connection.execute(sql, tuple(columns.values()))

    def _update(self, trial: int, **columns: Any) -> None:
        sql = f"UPDATE trials SET {_assignments(columns)} WHERE trial = ?"
        self.connection.execute(sql, (*columns.values(), trial))


def _figures(period: str, evaluation: Evaluation) -> dict[str, float | None]:
    return {f"{period}_{name}": evaluation.figures[name] for name in FIGURES}


def _assignments(columns: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = ?" for name in columns)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
