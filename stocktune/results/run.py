"""The Python API: every question that a run can answer, as a DataFrame."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

import pandas as pd

from stocktune.errors import InputError
from stocktune.results import sql, top
from stocktune.results.pool import OpenRun
from stocktune.results.reader import Location, Source, read_meta

if TYPE_CHECKING:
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

    def query(self, statement: str) -> pd.DataFrame:
        """One SELECT on the store."""
        with self._one("query") as connection:
            return sql.query(connection, statement)

    def _only(self, asked: str) -> Source:
        if len(self._sources) > 1:
            raise InputError(
                f'"{asked}" is about one run, and {len(self._sources)} were loaded. Load it alone.'
            )
        return self._sources[0]

    def _one(self, asked: str) -> AbstractContextManager[sqlite3.Connection]:
        return self._only(asked).snapshot()

    @contextmanager
    def _all(self) -> Iterator[list[OpenRun]]:
        with ExitStack() as stack:
            yield [OpenRun(each.name, stack.enter_context(each.snapshot())) for each in self._sources]
