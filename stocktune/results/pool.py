"""One or more open runs, and which of them may be ranked together."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from stocktune.errors import InputError, suggest
from stocktune.results.columns import read_frame
from stocktune.results.ranking import Standing, metrics, standings
from stocktune.results.reader import read_meta

Entry = tuple[Standing, int]  # a trial, and the place of its run in the contest


@dataclass(frozen=True)
class OpenRun:
    name: str
    connection: sqlite3.Connection


@dataclass(frozen=True)
class Contest:
    """A task, in the runs that agree on its bars, periods, labels, costs and metric."""

    task: str
    metric: str
    runs: list[OpenRun]
    group: int | None  # numbers the contests of a task from 1; None when there is only one run

    def ranked(self) -> list[Entry]:
        return sorted(
            (standing, place)
            for place, run in enumerate(self.runs)
            for standing in standings(run.connection, self.task)
        )

    def trials(self, entries: Sequence[Entry]) -> pd.DataFrame:
        """The rows of `entries`, in that order."""
        frames = []
        for place, run in enumerate(self.runs):
            order = {standing.trial: at for at, (standing, of) in enumerate(entries) if of == place}
            frame = read_frame(
                run.connection,
                "trials",
                "WHERE trial IN (SELECT value FROM json_each(?)) ORDER BY trial",
                (json.dumps(list(order)),),
            )
            frames.append(self.labelled(frame, run).set_axis([order[trial] for trial in sorted(order)]))
        return pd.concat(frames).sort_index().reset_index(drop=True)

    def labelled(self, frame: pd.DataFrame, run: OpenRun) -> pd.DataFrame:
        """`frame` with the columns that say which ranking its rows belong to."""
        if self.group is not None:
            frame.insert(0, "run", run.name)
            frame.insert(0, "group", self.group)
        frame["metric"] = self.metric
        return frame


def contests(runs: Sequence[OpenRun], task: str | None = None) -> Iterator[Contest]:
    """Task by task; `task` may name several, with commas."""
    found: dict[str, dict[tuple[str, str], list[OpenRun]]] = {}
    for run in runs:
        terms = _terms(run.connection)
        for name, metric in metrics(run.connection).items():
            found.setdefault(name, {}).setdefault((metric, terms), []).append(run)
    if not found:
        raise InputError(f"{runs[0].name}: the search has not begun. Try again once it has a trial.")
    for name in chosen("task", task, sorted(found)):
        for group, ((metric, _), members) in enumerate(found[name].items(), 1):
            yield Contest(name, metric, members, group if len(runs) > 1 else None)


def chosen(kind: str, wanted: str | None, known: list[str]) -> list[str]:
    """Those of `known` that the comma-separated `wanted` names, or all of them."""
    names = known if wanted is None else [name.strip() for name in wanted.split(",")]
    for name in names:
        if name not in known:
            raise InputError(f'No trial has the {kind} "{name}". {suggest(name, known)}')
    return [name for name in known if name in names]


def _terms(connection: sqlite3.Connection) -> str:
    spec, data = read_meta(connection, "spec") or {}, read_meta(connection, "data") or {}
    bars = data.get("fingerprints", {}).get("bars")
    return json.dumps([bars, data.get("periods"), spec.get("labels"), spec.get("trading")], sort_keys=True)
