"""Ranked trials."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from stocktune.errors import InputError, suggest
from stocktune.results.columns import higher_is_better
from stocktune.results.pool import Contest, Entry, OpenRun, chosen, contests
from stocktune.results.sql import column_names, matching_trials, parameter_names, parameter_path


def top(
    runs: Sequence[OpenRun],
    task: str | None,
    family: str | None,
    where: str | None,
    by: str | None,
    n: int | None,
) -> pd.DataFrame:
    if n is not None and n < 1:
        raise InputError(f"-n should be at least 1, got {n}.")
    columns = column_names(runs[0].connection, "trials")
    by_parameter = by is not None and by not in columns
    needed = runs if where is not None or by_parameter else ()
    parameters = sorted({name for run in needed for name in parameter_names(run.connection)})
    if by is not None and by_parameter and by not in parameters:
        raise InputError(f'--by: there is no column or parameter "{by}". {suggest(by, columns + parameters)}')

    allowed: list[dict[str, set[int]]] = []
    if where is not None:
        allowed.append({run.name: matching_trials(run.connection, where, parameters) for run in runs})
    if family is not None:
        allowed.append(_of_families(runs, family))

    frames = []
    for contest in contests(runs, task):
        entries = contest.ranked()
        for kept in allowed:
            entries = [entry for entry in entries if entry[0].trial in kept[contest.runs[entry[1]].name]]
        if by not in (None, "objective"):
            entries = _sorted_by(contest, entries, by, by_parameter)
        frames.append(contest.trials(entries[:n]))
    frame = pd.concat(frames, ignore_index=True)
    if by_parameter:
        frame[by] = [params.get(by) for params in frame["params"]]
    return frame


def _of_families(runs: Sequence[OpenRun], wanted: str) -> dict[str, set[int]]:
    rows = {run.name: run.connection.execute("SELECT trial, family FROM trials").fetchall() for run in runs}
    families = chosen("family", wanted, sorted({family for each in rows.values() for _, family in each}))
    return {name: {trial for trial, family in each if family in families} for name, each in rows.items()}


def _sorted_by(contest: Contest, entries: list[Entry], by: Any, is_parameter: bool) -> list[Entry]:
    """Best first where the column has a better end, otherwise rising. Ties keep the ranking's order."""
    selected, path = ("json_extract(params, ?)", [parameter_path(by)]) if is_parameter else (by, [])
    values = [
        dict(run.connection.execute(f"SELECT trial, {selected} FROM trials", path).fetchall()) for run in contest.runs
    ]

    def key(entry: Entry) -> tuple[Any, ...]:
        standing, place = entry
        value = values[place][standing.trial]
        if value is None:
            return (True,)
        # An incomplete trial's validation figures cover only a part of the period.
        partial = standing.incomplete and by.startswith("val_")
        is_text = isinstance(value, str)
        falling = higher_is_better(contest.metric if by == "rung_objective" else by) and not is_text
        return (False, partial, is_text, -value if falling else value)

    return sorted(entries, key=key)
