"""Is each task's winner more than luck? The method is set out in docs/results.md."""

import sqlite3
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from stocktune.market.figures import sharpe
from stocktune.results.bootstrap import RETURNS, Estimate, estimate, interval
from stocktune.results.overfitting import deflated_sharpe, overfitting_probability
from stocktune.results.ranking import is_minimized, metrics, ranked_trials
from stocktune.results.reader import read_evaluations, read_meta
from stocktune.results.schema import ENSEMBLE
from stocktune.results.verdict import Bounded, Verdict

_ERROR_RATE = 0.05
_PBO_BLOCKS = 12
_SERIES_AT_ONCE = 500


def judge(connection: sqlite3.Connection) -> list[dict[str, Any]]:
    """A flat record for each task that has a finalist."""
    spec = read_meta(connection, "spec")
    scored = "SELECT trial FROM trials JOIN evaluations USING (trial) WHERE finalist AND period = 'test'"
    tested = {row[0] for row in connection.execute(scored)}
    tasks = [
        _Task(connection, task, metric, finalists, spec["labels"]["horizon"])
        for task, metric in metrics(connection).items()
        if (finalists := [trial for trial in ranked_trials(connection, task) if trial in tested])
    ]
    openings = max(1, connection.execute("SELECT count(*) FROM test_openings").fetchone()[0])
    # Every task, and every look at the test period, is another chance for luck to pass.
    confidence = 1 - _ERROR_RATE / (max(1, len(tasks)) * openings)
    return [_record(task.verdict(confidence, openings, spec["trading"]["cost_bp"])) for task in tasks]


class _Task:
    def __init__(
        self, connection: sqlite3.Connection, task: str, metric: str, finalists: list[int], horizon: int
    ) -> None:
        self._connection, self._task, self._metric, self._horizon = connection, task, metric, horizon
        self._winner, *self._rivals = finalists
        self._sign = -1 if is_minimized(connection, task) else 1
        tried = connection.execute("SELECT trial FROM trials WHERE task = ? AND family != ?", (task, ENSEMBLE))
        self._tried = [row[0] for row in tried]

    def verdict(self, confidence: float, openings: int, cost_bp: float) -> Verdict:
        test = self._series("test", [self._winner])[self._winner]
        family, raw_levels = self._connection.execute(
            "SELECT family, raw_levels FROM trials WHERE trial = ?", (self._winner,)
        ).fetchone()

        def bounded(found: Estimate | None) -> Bounded:
            return Bounded() if found is None else Bounded(found.value, *interval(found, confidence) or ())

        accuracy, majority = (estimate(test, name, self._horizon) for name in ("accuracy", "majority"))
        deflated, pbo = self._selection_effects()
        return Verdict(
            task=self._task,
            metric=self._metric,
            trial=self._winner,
            family=family,
            trials=len(self._tried),
            days=len(test),
            confidence=confidence,
            rank_ic=bounded(estimate(test, "rank_ic", self._horizon)),
            sharpe=bounded(estimate(test, "sharpe", self._horizon)),
            net_sharpe=bounded(estimate(test, "net_sharpe", self._horizon)),
            accuracy_edge=bounded(accuracy - majority if accuracy and majority else None),
            deflated_sharpe=deflated,
            pbo=pbo,
            tied=list(self._tied()),
            cost_bp=cost_bp,
            raw_levels=bool(raw_levels),
            test_openings=openings,
        )

    def _tied(self) -> Iterator[int]:
        """Judged on validation, so that a user may pick among them without choosing by the test period."""
        series = self._series("val", [self._winner, *self._rivals])
        estimates = {trial: estimate(daily, self._metric, self._horizon) for trial, daily in series.items()}
        best = estimates.pop(self._winner, None)
        for trial, rival in estimates.items():
            if best and rival:
                gap = interval(best - rival, 1 - _ERROR_RATE / len(estimates))
                if gap is None or gap[0] <= 0 <= gap[1]:
                    yield trial

    def _selection_effects(self) -> tuple[float | None, float | None]:
        """The deflated Sharpe and PBO, on the rungs' part of validation, which all trials share."""
        own = self._series("rung", [self._winner]).get(self._winner)
        if own is None:
            return None, None
        sharpes, gains = [], []
        for first in range(0, len(self._tried), _SERIES_AT_ONCE):
            for daily in self._series("rung", self._tried[first : first + _SERIES_AT_ONCE]).values():
                if np.array_equal(daily["date"], own["date"]):
                    sharpes.append(sharpe(_traded(daily)))
                    gains.append(self._gains(daily))
        deflated = deflated_sharpe(_traded(own), [each for each in sharpes if each is not None], len(self._tried))
        blocks = min(_PBO_BLOCKS, len(own) // (2 * self._horizon) // 2 * 2)
        if len(gains) < 2 or blocks < 4:
            return deflated, None
        return deflated, overfitting_probability(np.array(gains).T, blocks, by_sharpe=self._metric in RETURNS)

    def _gains(self, daily: np.ndarray) -> np.ndarray:
        """(days,) what each day adds to the objective, higher better."""
        values = daily[RETURNS.get(self._metric, self._metric)]
        weights = daily["labelled"] if self._metric in ("log_loss", "accuracy") else 1
        return self._sign * np.nan_to_num(values * weights)

    def _series(self, period: str, trials: list[int]) -> dict[int, np.ndarray]:
        return {trial: each.daily for trial, each in read_evaluations(self._connection, period, trials).items()}


def _traded(daily: np.ndarray) -> np.ndarray:
    return daily["spread"][np.isfinite(daily["spread"])]


def _record(verdict: Verdict) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for field in fields(verdict):
        value = getattr(verdict, field.name)
        if isinstance(value, Bounded):
            record |= {f"test_{field.name}{end}": each for end, each in zip(("", "_low", "_high"), value, strict=True)}
        else:
            record["test_days" if field.name == "days" else field.name] = value
    return record | {
        "skill": verdict.skill,
        "survives_costs": verdict.survives_costs,
        "sentence": verdict.sentence,
    }
