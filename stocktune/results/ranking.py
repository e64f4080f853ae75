"""The order of a task's trials."""

import sqlite3
from typing import NamedTuple


class Standing(NamedTuple):
    """Sorts best first. Only complete trials are scored on all of the validation period."""

    unscored: bool
    incomplete: bool
    steps_short: int  # minus the steps of an incomplete trial: rungs compare only at equal depth
    loss: float
    trial: int


def standings(connection: sqlite3.Connection, task: str) -> list[Standing]:
    """Best first."""
    sign = 1 if is_minimized(connection, task) else -1
    rows = connection.execute(
        "SELECT trial, status != 'complete', steps, objective FROM trials WHERE task = ?", (task,)
    )
    return sorted(
        Standing(objective is None, incomplete, -steps * incomplete, sign * (objective or 0), trial)
        for trial, incomplete, steps, objective in rows.fetchall()
    )


def ranked_trials(connection: sqlite3.Connection, task: str) -> list[int]:
    """Complete trials by objective, then the others by steps reached and objective, then the unscored."""
    return [standing.trial for standing in standings(connection, task)]


def is_minimized(connection: sqlite3.Connection, task: str) -> bool:
    row = connection.execute("SELECT direction FROM studies WHERE task = ?", (task,)).fetchone()
    return row is not None and row[0] == "minimize"


def metrics(connection: sqlite3.Connection) -> dict[str, str]:
    """Each task of the run, by name, and the figure that its objective holds."""
    return dict(connection.execute("SELECT DISTINCT task, metric FROM studies ORDER BY task").fetchall())
