"""Comparison tables. They come as one frame, whose `section` column names each row's table."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from stocktune.results.columns import read_frame
from stocktune.results.parameters import by_parameter, require_parameter
from stocktune.results.pool import Contest, Entry, OpenRun, contests
from stocktune.results.reader import read_meta

_EXTREMES = 3
_NO_VERDICT = {
    "running": "the search is still running, or was killed",
    "interrupted": 'the search was interrupted; "stocktune resume" finishes it',
    "failed": "the search failed",
    "finished": "no trial was trained to the end",
}


class _Trial(NamedTuple):
    family: str
    status: str
    finalist: int
    cpu_seconds: float | None
    cpu_seconds_per_epoch: float | None
    score: float | None


def compare(runs: Sequence[OpenRun], by: str, task: str | None) -> pd.DataFrame:
    if by == "family":
        return _stacked(runs, task, _families, _baselines, _verdicts)
    require_parameter(runs, by)
    return _stacked(runs, task, lambda contest: by_parameter(contest, by), _baselines, _verdicts)


def outcome(runs: Sequence[OpenRun]) -> pd.DataFrame:
    return _stacked(runs, None, _finalists, _baselines)


def baselines(runs: Sequence[OpenRun]) -> pd.DataFrame:
    return _stacked(runs, None, _baselines).drop(columns="section").rename(columns={"family": "baseline"})


def verdicts(runs: Sequence[OpenRun]) -> pd.DataFrame:
    return _stacked(runs, None, _verdicts).drop(columns="section")


def pareto_score(task: str) -> str:
    return "val_rank_ic" if task == "rank" else "val_accuracy"


def _stacked(runs: Sequence[OpenRun], task: str | None, *tables: Callable[[Contest], pd.DataFrame]) -> pd.DataFrame:
    frame = pd.concat([table(contest) for contest in contests(runs, task) for table in tables], ignore_index=True)
    frame.insert(0, "section", frame.pop("section"))
    return frame


def _families(contest: Contest) -> pd.DataFrame:
    """Each family's best trial in each run, the extremes of speed, and the Pareto front."""
    ranked = _outline(contest)
    cells = _cells(ranked)
    # A trial that broke may have been timed on a handful of batches.
    timed = [
        entry
        for entry, trial in ranked.items()
        if trial.cpu_seconds_per_epoch is not None and trial.status in ("complete", "stopped")
    ]
    timed.sort(key=lambda entry: ranked[entry].cpu_seconds_per_epoch or 0)
    frame = _sections(
        contest,
        family=[cell[0] for cell in cells],
        fastest=timed[:_EXTREMES],
        slowest=timed[::-1][:_EXTREMES],
        pareto=_pareto_front(ranked),
    )
    complete = [sum(ranked[entry].status == "complete" for entry in cell) for cell in cells]
    return frame.assign(trials=pd.Series(map(len, cells), dtype="Int64"), complete=pd.Series(complete, dtype="Int64"))


def _finalists(contest: Contest) -> pd.DataFrame:
    """Or each family's best so far, until the search has named its finalists."""
    ranked = _outline(contest)
    if finalists := [entry for entry, trial in ranked.items() if trial.finalist]:
        return _sections(contest, finalist=finalists)
    return _sections(contest, family=[cell[0] for cell in _cells(ranked)])


def _baselines(contest: Contest) -> pd.DataFrame:
    """A contest's runs share their bars and periods, so one set serves: one with test figures, if any has."""
    found = [
        contest.labelled(read_frame(run.connection, "baselines", "WHERE task = ? ORDER BY rowid", (contest.task,)), run)
        for run in contest.runs
    ]
    frame = max(found, key=lambda each: (each["test_days"].count(), len(each)))
    return frame.rename(columns={"baseline": "family"}).assign(
        section="baseline", objective=frame[f"val_{contest.metric}"]
    )


def _verdicts(contest: Contest) -> pd.DataFrame:
    frames = []
    for run in contest.runs:
        records = [each for each in read_meta(run.connection, "verdict") or [] if each["task"] == contest.task]
        if not records:
            status = (read_meta(run.connection, "state") or {}).get("status", "running")
            sentence = f"{contest.task}: there is no verdict, because {_NO_VERDICT[status]}."
            records = [{"task": contest.task, "skill": None, "sentence": sentence}]
        columns = {name: _column(name, value) for name, value in records[0].items()}
        frames.append(contest.labelled(pd.DataFrame(columns), run))
    return pd.concat(frames).assign(section="verdict")


def _column(name: str, value: object) -> pd.Series:
    """Typed so that it stays what it is beside rows that lack it."""
    if name in ("skill", "survives_costs"):
        return pd.Series([value], dtype="boolean")
    if isinstance(value, int):
        return pd.Series([int(value)], dtype="Int64")
    return pd.Series([value], dtype=float if value is None else None)


def _outline(contest: Contest) -> dict[Entry, _Trial]:
    """Every trial, best first, with only what picks the few rows that are read in full."""
    columns = ", ".join((*_Trial._fields[:-1], pareto_score(contest.task)))
    rows = [
        {
            row[0]: _Trial._make(row[1:])
            for row in run.connection.execute(
                f"SELECT trial, {columns} FROM trials WHERE task = ?", (contest.task,)
            ).fetchall()
        }
        for run in contest.runs
    ]
    return {(standing, place): rows[place][standing.trial] for standing, place in contest.ranked()}


def _cells(ranked: dict[Entry, _Trial]) -> list[list[Entry]]:
    cells: dict[tuple[int, str], list[Entry]] = {}
    for entry, trial in ranked.items():
        cells.setdefault((entry[1], trial.family), []).append(entry)
    return list(cells.values())


def _pareto_front(ranked: dict[Entry, _Trial]) -> list[Entry]:
    """Cheapest first: complete trials that score higher than every cheaper one."""
    candidates = sorted(
        (trial.cpu_seconds, -trial.score, entry)
        for entry, trial in ranked.items()
        if trial.status == "complete" and trial.cpu_seconds is not None and trial.score is not None
    )
    front, least = [], float("inf")
    for _, loss, entry in candidates:
        if loss < least:
            front.append(entry)
            least = loss
    return front


def _sections(contest: Contest, **sections: list[Entry]) -> pd.DataFrame:
    listed = [entry for entries in sections.values() for entry in entries]
    places = {entry: place for place, entry in enumerate(dict.fromkeys(listed))}
    frame = contest.trials(list(places)).take([places[entry] for entry in listed]).reset_index(drop=True)
    return frame.assign(section=pd.array([name for name, entries in sections.items() for _ in entries], dtype="str"))
