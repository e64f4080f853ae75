"""A path or a DataFrame as tables. In a folder, what is plainly something else is skipped."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from stocktune.errors import InputError
from stocktune.locations import redacted
from stocktune.market.reading.codes import code_from_path, is_code_like
from stocktune.market.reading.findings import Findings
from stocktune.market.reading.formats import frame_tables, read_tables
from stocktune.market.reading.headers import MissingColumns, Schema
from stocktune.market.reading.sources import Source, list_sources, unpacked
from stocktune.market.reading.table import Table

Input: TypeAlias = str | pd.DataFrame


def name_of(given: Input, role: str) -> str:
    return redacted(given) if isinstance(given, str) else f"the {role} DataFrame"


def input_tables(
    given: Input, role: str, schema: Schema, findings: Findings, others: Collection[str | None] = ()
) -> Iterator[Table]:
    """The tables of `given`. `others` are the paths of inputs in other roles, which may lie in its folder."""
    if isinstance(given, pd.DataFrame):
        for table in frame_tables(given, schema, name_of(given, role)):
            yield replace(table, code=table.code or "stock")
        return
    files = 0
    failures = []
    for source in (member for packed in list_sources(given) for member in unpacked(packed)):
        rows = 0
        if source.is_table and (source.alone or source.name not in others):
            code = code_from_path(source.relative)
            try:
                for table in read_tables(source, schema):
                    rows += len(table)
                    yield table if table.code else replace(table, code=code)
            except MissingColumns as failure:
                if source.alone or (role == "bars" and _meant_as_bars(source, code, failure)):
                    raise
                failures.append(failure)
            else:
                findings.add("skipped", "empty files", not rows, [str(source.relative)])
                files += bool(rows)
                continue
        findings.add("skipped", f"files that hold no {role}", 1, [str(source.relative)])
    if failures and not files:
        raise max(failures, key=lambda failure: len(failure.found))
    if not files:
        raise InputError(f"{redacted(given)}: holds no rows of {role}. Give a CSV, Parquet or Excel file or a folder.")
    findings.add("read", f"files of {role}", files if files > 1 else 0)


def _meant_as_bars(source: Source, code: str, failure: MissingColumns) -> bool:
    prices = failure.found & {"open", "high", "low", "close"}
    return len(prices) > 1 or failure.headerless or (is_code_like(code) and bool(source.relative.suffix))
