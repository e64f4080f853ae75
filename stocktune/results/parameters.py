"""What a parameter is worth, among trials that have done the same amount of work."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stocktune.errors import InputError, suggest
from stocktune.results.pool import Contest, OpenRun
from stocktune.results.ranking import is_minimized
from stocktune.results.sql import parameter_names, parameter_path

_MOST_VALUES = 8
_BINS = 4
_TYPES = {
    "study": "str",
    "value": object,
    "work": "Int64",
    "unit": "str",
    "trials": "Int64",
    "median_objective": float,
    "best_objective": float,
    "median_cpu_seconds": float,
}


class _Arrival(NamedTuple):
    trial: tuple[str, int]
    value: Any
    work: int
    objective: float
    cpu_seconds: float


def require_parameter(runs: Sequence[OpenRun], name: str) -> None:
    present = "SELECT 1 FROM trials WHERE json_type(params, ?) IS NOT NULL LIMIT 1"
    if '"' in name or not any(run.connection.execute(present, (parameter_path(name),)).fetchone() for run in runs):
        known = sorted({each for run in runs for each in parameter_names(run.connection)})
        raise InputError(f'--by: no trial has the parameter "{name}". {suggest(name, ["family", *known])}')


def by_parameter(contest: Contest, name: str) -> pd.DataFrame:
    """A row for each study, value and rung. A wide numeric range is cut at its quartiles."""
    best = min if is_minimized(contest.runs[0].connection, contest.task) else max
    studies: dict[tuple[str, str], list[_Arrival]] = {}
    for run in contest.runs:
        for study, unit, arrivals in _arrivals(run, contest.task, name):
            studies.setdefault((study, unit), []).extend(arrivals)

    rows = []
    for (study, unit), arrivals in studies.items():
        labels = _labels(list({each.trial: each.value for each in arrivals}.values()))
        cells: dict[Any, dict[int, list[_Arrival]]] = {label: {} for label in labels.values()}
        for each in arrivals:
            cells[labels[each.value]].setdefault(each.work, []).append(each)
        for label, rungs in cells.items():
            for work, found in sorted(rungs.items()):
                objectives = [each.objective for each in found]
                cost = median(each.cpu_seconds for each in found)
                rows.append((study, label, work, unit, len(found), median(objectives), best(objectives), cost))
    frame = pd.DataFrame(rows, columns=list(_TYPES), dtype=object).astype(_TYPES)
    frame.insert(0, "task", contest.task)
    frame.insert(2, "parameter", name)
    if contest.group is not None:
        frame.insert(0, "group", contest.group)
        frame.insert(1, "run", ", ".join(run.name for run in contest.runs))
    return frame.assign(section="parameter", metric=contest.metric)


def importances(connection: sqlite3.Connection, study: str) -> dict[str, float]:
    """The share of the variation in first-rung ranks that each parameter explains alone, largest first.

    Every trial reaches the first rung, so stopped ones count too. What chance would explain is taken off.
    """
    rows = connection.execute(
        """SELECT family, params, best_objective
        FROM trials JOIN studies USING (study) JOIN steps USING (trial)
        WHERE study = ? AND step = coalesce(json_extract(rungs, '$[0]'), 1) AND best_objective IS NOT NULL""",
        (study,),
    ).fetchall()
    ranks = pd.Series([row[2] for row in rows], dtype=float).rank().to_numpy()
    if len(set(ranks)) < 2:
        return {}
    drawn: dict[str, dict[int, Any]] = {}
    for place, (family, params, _) in enumerate(rows):
        for name, value in {"family": family, **json.loads(params)}.items():
            drawn.setdefault(name, {})[place] = value
    shares = {}
    for name, values in drawn.items():
        labels = _labels(list(values.values()))
        groups, names = pd.factorize(np.array([labels[value] for value in values.values()], object))
        if 1 < len(names) < len(values):
            own = ranks[list(values)]
            means = (np.bincount(groups, own) / np.bincount(groups))[groups]
            chance = np.square(own - means).sum() / (len(own) - len(names)) * (len(names) - 1)
            explained = np.square(means - own.mean()).sum() - chance
            shares[name] = max(0.0, float(explained / (ranks.var() * len(ranks))))
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _arrivals(run: OpenRun, task: str, name: str) -> Iterator[tuple[str, str, list[_Arrival]]]:
    ladders = run.connection.execute("SELECT study, unit, checks, rungs FROM studies WHERE task = ?", (task,))
    for study, unit, checks, rungs in ladders.fetchall():
        steps = [*(json.loads(rungs) or [1]), len(json.loads(checks))]
        rows = run.connection.execute(
            """SELECT trial, json_extract(params, :path), json_type(params, :path), work, best_objective,
                steps.cpu_seconds
            FROM trials JOIN steps USING (trial)
            WHERE study = :study AND step IN (SELECT value FROM json_each(:steps))
                AND best_objective IS NOT NULL
            """,
            {"path": parameter_path(name), "study": study, "steps": json.dumps(steps)},
        )
        arrivals = [
            _Arrival((run.name, trial), kind if kind in ("true", "false") else value, *figures)
            for trial, value, kind, *figures in rows.fetchall()
            if value is not None
        ]
        yield study, unit, arrivals


def _labels(values: list[Any]) -> dict[Any, Any]:
    """Each distinct value, in order, and the group that it is shown under."""
    distinct = sorted(set(values), key=lambda value: (isinstance(value, str), value))
    if len(distinct) <= _MOST_VALUES or isinstance(distinct[-1], str):
        return {value: value for value in distinct}
    edges = np.quantile(values, np.arange(1, _BINS) / _BINS)
    labels: dict[Any, Any] = {}
    for part in np.split(np.array(distinct), np.searchsorted(distinct, edges, side="right")):
        if len(part):
            ends = (f"{end:.3g}" if abs(end) < 1000 else f"{end:.0f}" for end in (part[0], part[-1]))
            labels |= dict.fromkeys(part.tolist(), " to ".join(dict.fromkeys(ends)))
    return labels
