"""Three daily figures from index options: from one row for each contract, or given as they are."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from stocktune.errors import InputError
from stocktune.market.bars import OPTION_COLUMNS
from stocktune.market.reading.findings import Findings
from stocktune.market.reading.headers import Schema
from stocktune.market.reading.inputs import Input, input_tables, name_of
from stocktune.market.reading.numbers import as_text
from stocktune.market.reading.rows import Rows, gather
from stocktune.market.reading.table import Table

_CURE = "Give Date, BaseVolatility, TradingVolume and Putcall for each contract, or " + ", ".join(
    ("date", *OPTION_COLUMNS)
)
_SCHEMA = Schema(("date", "volatility"), ("volume", "put_call", "contract", *OPTION_COLUMNS[1:]), cure=_CURE + ".")


def read_options(given: Input, date_order: str | None, calendar: np.ndarray, findings: Findings) -> np.ndarray:
    """(days, 3): OPTION_COLUMNS on `calendar`, NaN on days without options."""
    rows = gather(_checked(input_tables(given, "options", _SCHEMA, findings)), ["volatility"], date_order, findings)
    daily = _daily(rows).reindex(calendar.astype(int)).to_numpy(float, copy=True)
    daily[np.isinf(daily)] = np.nan
    covered = ~np.isnan(daily).all(axis=1)
    if not covered.any():
        raise InputError(
            f"{name_of(given, 'options')}: has none of the bars' days, {calendar[0]} to {calendar[-1]}. "
            "Give options for that period, or leave them out."
        )
    findings.add("read", "days with options", covered.sum())
    findings.add("noted", "days without options", (~covered).sum(), map(str, calendar[~covered]))
    return daily


def _checked(tables: Iterable[Table]) -> Iterator[Table]:
    for table in tables:
        columns = table.columns
        if not (columns.keys() >= {"volume", "put_call"} or columns.keys() >= set(OPTION_COLUMNS)):
            raise InputError(f"{table.origin.name}: has too few columns for options. {_SCHEMA.cure}")
        if "put_call" in columns:
            kind = pc.replace_substring_regex(as_text(columns["put_call"]), r"(?i)^\s*p(ut)?\s*$", "1")
            columns["put_call"] = pc.replace_substring_regex(kind, r"(?i)^\s*c(all)?\s*$", "2")
        if "contract" in columns:
            columns["code"], table.headers["code"] = columns.pop("contract"), table.headers["contract"]
        yield table


def _daily(rows: Rows) -> pd.DataFrame:
    named = all("code" in table.headers for table in rows.places.tables)
    frame = pd.DataFrame({"day": rows.day, "contract": rows.stock * named, **rows.values}, copy=False)
    per_contract = "put_call" in frame
    if not per_contract or named:  # overlapping exports must not count twice
        frame = frame.drop_duplicates()
        if (clashes := frame.duplicated(["day", "contract"] if per_contract else "day")).any():
            row = clashes.idxmax()
            day = np.datetime64(int(rows.day[row]), "D")
            raise InputError(f"{rows.places(row)}: disagrees with an earlier row for {day}. Keep one of the two.")
    if not per_contract:
        return frame.set_index("day").reindex(columns=list(OPTION_COLUMNS))
    if (unknown := frame["put_call"].notna() & ~frame["put_call"].isin((1, 2))).any():
        raise InputError(f'{rows.places(unknown.idxmax())}: "Putcall" should be 1 for a put or 2 for a call.')
    volume, day = frame["volume"], frame["day"]
    puts, calls = (volume.where(frame["put_call"] == kind).groupby(day).sum() for kind in (1, 2))
    total = volume.groupby(day).sum()
    figures = (
        frame["volatility"].groupby(day).mean(),
        np.log(total.where(total > 0)),
        puts / calls.where(calls > 0),
    )
    return pd.DataFrame(dict(zip(OPTION_COLUMNS, figures, strict=True)))
