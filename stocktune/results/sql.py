"""Users' SQL: whole queries, and conditions on trials. Neither can do anything but read."""

import re
import sqlite3
from collections.abc import Iterable
from typing import Any

import pandas as pd

from stocktune.errors import InputError, suggest
from stocktune.results.reader import error_code

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_DESCRIBING = ("table_info", "table_xinfo", "table_list", "index_list")
_CONDITION_TOKEN = re.compile(r"""'(?:[^']|'')*'|`[^`]*`|"((?:[^"]|"")*)"|&&?|\|\|?|[\[\]]""")
# As pandas users write them. SQLite would read & and | as arithmetic, and give wrong rows without a word.
_AS_SQL = {"&": " AND ", "&&": " AND ", "|": " OR ", "||": " OR ", "[": "(", "]": ")"}


def query(connection: sqlite3.Connection, sql: str) -> pd.DataFrame:
    tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    named = [table for table in tables if table in sql.lower()] or tables
    known = [name for table in named for name in column_names(connection, table)]
    names, rows = _read_only(connection, sql, (), "The query", known, tables)
    if not names:
        raise InputError('The query is empty. Try "SELECT * FROM trials".')
    columns: dict[str, Any] = {}
    for name, values in zip(names, zip(*rows, strict=True) if rows else [()] * len(names), strict=True):
        while name in columns:  # a join repeats names
            name += "_"
        whole = {type(value) for value in values} == {int, type(None)}
        columns[name] = pd.Series(values, dtype="Int64" if whole else None)
    return pd.DataFrame(columns)


def matching_trials(connection: sqlite3.Connection, condition: str, parameters: list[str]) -> set[int]:
    """The trials that meet `condition`, an expression over their columns and `parameters`."""

    def as_sql(token: re.Match[str]) -> str:
        if token[1] is None:
            return _AS_SQL.get(token[0], token[0])
        return "'" + token[1].replace('""', '"').replace("'", "''") + "'"

    columns = column_names(connection, "trials")
    used = [name for name in parameters if name not in columns and name.lower() in condition.lower()]
    extracted = "".join(f", json_extract(params, ?) AS `{name.replace('`', '``')}`" for name in used)
    expression = _CONDITION_TOKEN.sub(as_sql, condition)
    sql = f"SELECT trial FROM (SELECT *{extracted} FROM trials) WHERE (\n{expression}\n)"
    paths = [parameter_path(name) for name in used]
    _, rows = _read_only(connection, sql, paths, f"--where {condition!r}", [*columns, *parameters], ["trials"])
    return {row[0] for row in rows}


def column_names(connection: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def parameter_names(connection: sqlite3.Connection) -> list[str]:
    rows = connection.execute("SELECT DISTINCT key FROM trials, json_each(trials.params) ORDER BY key")
    return [name for (name,) in rows]


def parameter_path(name: str) -> str:
    return f'$."{name}"'


def _read_only(
    connection: sqlite3.Connection,
    sql: str,
    values: Any,
    place: str,
    columns: Iterable[str],
    tables: list[str],
) -> tuple[list[str], list[Any]]:
    refused = []

    def authorise(action: int, subject: str | None, *_: str | None) -> int:
        describing = action == sqlite3.SQLITE_PRAGMA and subject in _DESCRIBING
        # SQLite asks for this when it first sets up a table-valued function such as json_each.
        setting_up = action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master"
        if action in _READING or describing or setting_up:
            return sqlite3.SQLITE_OK
        refused.append(action)
        return sqlite3.SQLITE_DENY

    connection.set_authorizer(authorise)
    connection.set_progress_handler(lambda: None, 100_000)  # lets Ctrl-C into an endless query
    try:
        cursor = connection.execute(sql, values)
        return [column[0] for column in cursor.description or ()], cursor.fetchall()
    except (sqlite3.Error, UnicodeError) as error:
        if isinstance(error, sqlite3.Error) and error_code(error) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        if refused:
            raise InputError(f"{place} would do more than read the run. Only SELECT is allowed.") from None
        raise InputError(f"{place}: {_explained(str(error), columns, tables)}") from None
    finally:
        connection.set_authorizer(None)
        connection.set_progress_handler(None, 0)


def _explained(message: str, columns: Iterable[str], tables: list[str]) -> str:
    unknown = re.fullmatch(r"no such (column|table): (?:\w+\.)?(.*)", message)
    if unknown is None:
        return f"{message.rstrip('.')}. It should be SQLite's SQL."
    if unknown[1] == "table":
        return f'there is no table "{unknown[2]}". {suggest(unknown[2], tables)}'
    nearest = suggest(unknown[2], dict.fromkeys(columns))
    return f"there is no column \"{unknown[2]}\" (text needs 'quotes'). {nearest}"
