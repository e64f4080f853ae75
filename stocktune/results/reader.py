"""Opening a run without changing it: while it is written, after a crash, or from a read-only copy."""

import json
import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from os import PathLike, fspath
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from stocktune.errors import InputError
from stocktune.market.figures import DAILY, Evaluation
from stocktune.results.schema import APPLICATION_ID, FILE_NAME, FORMAT, from_blob

Location = str | PathLike[str]

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_IOERR)
_NO_ACCESS = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)


def error_code(error: sqlite3.Error) -> int:
    """SQLite's primary result code, or 0 for an error that Python raised."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def damaged(connection: sqlite3.Connection, cause: object) -> InputError:
    name = connection.source.name if isinstance(connection, _Connection) else FILE_NAME
    return InputError(
        f"{name}: this is not a readable run ({cause}). If it is damaged, restore a copy or search again."
    )


def _explaining_damage(method: Callable[..., Any]) -> Callable[..., Any]:
    def explained(cursor: sqlite3.Cursor, *arguments: Any) -> Any:
        try:
            return method(cursor, *arguments)
        except sqlite3.DatabaseError as error:
            if error_code(error) in _DAMAGE:
                raise damaged(cursor.connection, error) from None
            error.connection = cursor.connection  # type: ignore[attr-defined]
            raise

    return explained


class _Cursor(sqlite3.Cursor):
    """SQLite meets a damaged page only when a statement reads it."""

    execute = _explaining_damage(sqlite3.Cursor.execute)
    fetchone = _explaining_damage(sqlite3.Cursor.fetchone)
    fetchmany = _explaining_damage(sqlite3.Cursor.fetchmany)
    fetchall = _explaining_damage(sqlite3.Cursor.fetchall)
    __next__ = _explaining_damage(sqlite3.Cursor.__next__)


class _Connection(sqlite3.Connection):
    source: "Source"  # keeps a temporary copy alive

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        return self.cursor(_Cursor).execute(sql, parameters)


class Source:
    """Where a run's file is. One at a URI is downloaded once, and deleted with this object."""

    def __init__(self, location: Location) -> None:
        self.name = fspath(location)
        path = Path(os.path.expanduser(location))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        try:
            copy = None if path.exists() else self._downloaded(self.name)
            path = copy or path
            self._file = (path / FILE_NAME if path.is_dir() else path).resolve()
            found = self._file.is_file()
        except OSError as error:
            raise InputError(f"{self.name}: cannot read the run: {error.strerror}.") from None
        if not found:
            cause = f"it holds no {FILE_NAME}" if path.is_dir() else "there is no such run"
            raise InputError(f"{self.name}: {cause}. Give the folder that a search's --out named.")
        is_usable = copy is None and os.access(self._file.parent, os.W_OK)
        self.folder = self._file.parent if is_usable else Path()  # where files made from the run go

    def connect(self) -> sqlite3.Connection:
        try:
            return self._checked()
        except sqlite3.DatabaseError as error:
            if error_code(error) not in _NO_ACCESS or not self._log.exists():
                raise InputError(f"{self.name}: cannot read the run: {error}.") from None
        # A crash's log needs an index beside it, which a read-only folder cannot take.
        try:
            folder = self._scratch()
            shutil.copyfile(self._log, folder / f"{FILE_NAME}-wal")
            self._file = shutil.copyfile(self._file, folder / FILE_NAME)
        except OSError as error:
            raise InputError(f"{self.name}: cannot read the run: {error.strerror}.") from None
        return self._checked()

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """A connection that sees one moment of the run, however long it is used."""
        with closing(self.connect()) as connection:
            try:
                connection.execute("BEGIN")
                yield connection
            except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
                # Several runs may be open at once.
                raise damaged(getattr(error, "connection", connection), error) from None

    @property
    def _log(self) -> Path:
        return Path(f"{self._file}-wal")

    def _checked(self) -> sqlite3.Connection:
        # With no log nobody is writing, and "immutable" stops SQLite from creating one.
        mode = "mode=ro" if self._log.exists() else "mode=ro&immutable=1"
        connection = sqlite3.connect(f"{self._file.as_uri()}?{mode}", uri=True, factory=_Connection)
        connection.source = self
        try:
            if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise damaged(connection, "stocktune did not write it")
            if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise InputError(
                    f"{self.name}: the run has format {found}, newer than the format {FORMAT} that this "
                    "version reads. Upgrade stocktune."
                )
            connection.execute("SELECT count(*) FROM sqlite_master")
        except BaseException:
            connection.close()
            raise
        return connection

    def _downloaded(self, location: str) -> Path | None:
        from stocktune.spec import is_uri  # building the spec's models would slow every local command

        if not is_uri(location):
            return None
        from stocktune.locations import redacted
        from stocktune.results.remote import download

        self.name, folder = redacted(location), self._scratch()
        download(location.removesuffix(f"/{FILE_NAME}"), folder)
        return folder

    def _scratch(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="stocktune-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder


def open_run(location: Location) -> sqlite3.Connection:
    """A read-only connection to a run: its folder, its run.sqlite or its URI."""
    return Source(location).connect()


def read_meta(connection: sqlite3.Connection, key: str) -> Any:
    """The stored value, or None if there is none yet."""
    row = connection.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    try:
        return None if row is None else json.loads(row[0])
    except ValueError as error:
        raise damaged(connection, f"its {key} record: {error}") from None


def read_evaluations(connection: sqlite3.Connection, period: str, trials: list[int]) -> dict[int, Evaluation]:
    """The daily series of those `trials` that were scored on `period`: rung, val or test."""
    rows = connection.execute(
        "SELECT trial, stocks, daily, confusion FROM evaluations "
        "WHERE period = ? AND trial IN (SELECT value FROM json_each(?))",
        (period, json.dumps(trials)),
    )
    found = {}
    for trial, stocks, blob, confusion in rows:
        try:
            daily = from_blob(blob)
            if daily.dtype != DAILY:
                raise ValueError("unknown columns")
            counts = json.loads(confusion or "null")
        except (ValueError, EOFError, TypeError, SyntaxError, TokenError):
            # NumPy's own message would advise unpickling the bytes.
            raise damaged(connection, f"the daily series of trial {trial} cannot be decoded") from None
        found[trial] = Evaluation(stocks, daily, None if counts is None else np.array(counts))
    return {trial: found[trial] for trial in trials if trial in found}
