"""The Python API: every question that a run can answer, as a DataFrame."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from operator import index
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from stocktune.errors import InputError
from stocktune.results import compare, detail, sql, top
from stocktune.results.pool import OpenRun
from stocktune.results.reader import Location, Source, read_meta

if TYPE_CHECKING:
    import optuna

    from stocktune.spec import Spec


class Run:
    """Holds no connection: each call reads the run as it is then, so a running search can be followed."""

    def __init__(self, *locations: Location) -> None:
        self._sources = list({source.name: source for source in map(Source, locations)}.values())
        for source in self._sources:
            source.connect().close()

    def __repr__(self) -> str:
        return f"Run({', '.join(repr(source.name) for source in self._sources)})"

    @property
    def location(self) -> str:
        return self._only("location").name

    @property
    def spec(self) -> "Spec":
        from stocktune.spec import load_spec

        with self._one("spec") as connection:
            return load_spec(read_meta(connection, "spec"))

    def top(
        self,
        n: int | None = 10,
        *,
        task: str | None = None,
        family: str | None = None,
        where: str | None = None,
        by: str | None = None,
    ) -> pd.DataFrame:
        """The best `n` trials of each task, or all of them for None.

        `where` is a SQL expression, and `by` a name, over trial columns and parameters.
        """
        with self._all() as runs:
            return top.top(runs, task, family, where, by, n)

    def compare(self, by: str = "family", *, task: str | None = None) -> pd.DataFrame:
        """Every comparison table, told apart by `section`. `by` is "family" or a parameter."""
        with self._all() as runs:
            return compare.compare(runs, by, task)

    def outcome(self) -> pd.DataFrame:
        """The table that ends a search: each task's finalists, best first, and its baselines."""
        with self._all() as runs:
            return compare.outcome(runs)

    def baselines(self) -> pd.DataFrame:
        with self._all() as runs:
            return compare.baselines(runs)

    def verdict(self) -> pd.DataFrame:
        """A row for each task. Until the search ends, `skill` is empty and `sentence` says why."""
        with self._all() as runs:
            return compare.verdicts(runs)

    def show(self, trial: int) -> pd.DataFrame:
        """One row, with the learning curve and the figures by year nested in it."""
        with self._one("show") as connection:
            return detail.show(connection, index(trial))

    def curve(self, trial: int) -> pd.DataFrame:
        with self._one("curve") as connection:
            return detail.curve(connection, index(trial))

    def daily(self, trial: int, period: str = "val") -> pd.DataFrame:
        """`period` is rung, val or test."""
        with self._one("daily") as connection:
            return detail.daily(connection, index(trial), period)

    def by_year(self, trial: int) -> pd.DataFrame:
        with self._one("by_year") as connection:
            return detail.by_year(connection, index(trial))

    def studies(self) -> "dict[str, optuna.Study]":
        """Copies in memory: changing one does not change the run."""
        from stocktune.results.studies import rebuild_studies

        with self._one("studies") as connection:
            return rebuild_studies(connection)

    def report(self, out: Location | None = None) -> Path:
        """Writes one HTML page that works offline, and returns its path.

        By default that is report.html in the run's folder, or in the working folder if the run's is not
        local and writable.
        """
        from stocktune.results.report import write_report

        source = self._only("report")
        with source.snapshot() as connection:
            return write_report(OpenRun(source.name, connection), out or source.folder / "report.html")

    def query(self, statement: str) -> pd.DataFrame:
        """One SELECT on the store."""
        with self._one("query") as connection:
            return sql.query(connection, statement)

    def _only(self, asked: str) -> Source:
        if len(self._sources) > 1:
            raise InputError(f'"{asked}" is about one run, and {len(self._sources)} were loaded. Load it alone.')
        return self._sources[0]

    def _one(self, asked: str) -> AbstractContextManager[sqlite3.Connection]:
        return self._only(asked).snapshot()

    @contextmanager
    def _all(self) -> Iterator[list[OpenRun]]:
        with ExitStack() as stack:
            yield [OpenRun(each.name, stack.enter_context(each.snapshot())) for each in self._sources]
