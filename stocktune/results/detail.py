"""One trial: its row, its learning curve, and its days and years."""

import sqlite3

import pandas as pd

from stocktune.errors import InputError, suggest
from stocktune.market.figures import FIGURES, summarise
from stocktune.results.columns import read_frame
from stocktune.results.export import cells
from stocktune.results.ranking import metrics, ranked_trials
from stocktune.results.reader import read_evaluations

_WHO_HAS = {"rung": "trials that have made a step", "val": "complete trials", "test": "finalists"}


def show(connection: sqlite3.Connection, trial: int) -> pd.DataFrame:
    """One row, with the rows of `curve` and `by_year` nested in it."""
    task = _task_of(connection, trial)
    frame = read_frame(connection, "trials", "WHERE trial = ?", (trial,))
    ladder = connection.execute("SELECT unit FROM trials JOIN studies USING (study) WHERE trial = ?", (trial,))
    lost = connection.execute("SELECT cause FROM incidents WHERE trial = ? ORDER BY happened_at", (trial,))
    return frame.assign(
        metric=metrics(connection).get(task),
        place=ranked_trials(connection, task).index(trial) + 1,
        unit=(ladder.fetchone() or [None])[0],
        curve=[_records(curve(connection, trial))],
        years=[_records(by_year(connection, trial))],
        incidents=[[cause for (cause,) in lost]],
    )


def curve(connection: sqlite3.Connection, trial: int) -> pd.DataFrame:
    _task_of(connection, trial)
    return read_frame(connection, "steps", "WHERE trial = ? ORDER BY step", (trial,))


def daily(connection: sqlite3.Connection, trial: int, period: str) -> pd.DataFrame:
    _task_of(connection, trial)
    if period not in _WHO_HAS:
        raise InputError(f'There is no period "{period}". {suggest(period, _WHO_HAS)}')
    found = read_evaluations(connection, period, [trial])
    if not found:
        raise InputError(f'Trial {trial} was not scored on the period "{period}": only {_WHO_HAS[period]} are.')
    return pd.DataFrame(found[trial].daily).astype({"labelled": "Int64"})


def by_year(connection: sqlite3.Connection, trial: int) -> pd.DataFrame:
    """Validation, or for an incomplete trial the rungs' part of it, then the test period."""
    _task_of(connection, trial)
    found = {period: read_evaluations(connection, period, [trial]).get(trial) for period in _WHO_HAS}
    if found["val"]:
        del found["rung"]
    rows = []
    for period, evaluation in found.items():
        if evaluation:
            years = evaluation.daily["date"].astype("datetime64[Y]").astype(int) + 1970
            for year in sorted(set(years.tolist())):
                rows.append({"period": period, "year": year, **summarise(evaluation.daily[years == year])})
    figures = [name for name in FIGURES if name not in ("stocks", "days")]
    return pd.DataFrame(rows, columns=["period", "year", "days", *figures]).astype(dict.fromkeys(figures, float))


def _task_of(connection: sqlite3.Connection, trial: int) -> str:
    (last,) = connection.execute("SELECT max(trial) FROM trials").fetchone()
    if last is None:
        raise InputError(f"There is no trial {trial}: the run has no trials yet.")
    if 0 <= trial <= last:
        row = connection.execute("SELECT task FROM trials WHERE trial = ?", (trial,)).fetchone()
        if row:
            return row[0]
    raise InputError(f'There is no trial {trial}: they are numbered 0 to {last}. "stocktune top" lists them.')


def _records(frame: pd.DataFrame) -> list[dict[str, object]]:
    rows = zip(*(cells(column) for _, column in frame.items()), strict=True)
    return [dict(zip(frame.columns, row, strict=True)) for row in rows]
