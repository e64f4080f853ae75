"""Anyone's forecasts."""

from collections.abc import Iterable, Iterator
from os import PathLike, fspath

import numpy as np
import pandas as pd

from stocktune.errors import InputError
from stocktune.market.reading.findings import Findings
from stocktune.market.reading.headers import Schema
from stocktune.market.reading.inputs import input_tables, name_of
from stocktune.market.reading.rows import gather
from stocktune.market.reading.table import Table
from stocktune.market.reading.trading_days import sort_rows

_CURE = "Give the columns date, code and score (higher is better) or rank (0 is best)."
_SCHEMA = Schema(("date", "code"), ("score", "rank"), cure=_CURE)


def read_scores(source: str | PathLike[str] | pd.DataFrame, date_order: str | None = None) -> pd.DataFrame:
    """`date, code, score`, sorted by date and code, without rows whose score is blank. Higher is better."""
    given = source if isinstance(source, pd.DataFrame) else fspath(source)
    findings = Findings()
    tables = _with_one_measure(input_tables(given, "scores", _SCHEMA, findings))
    rows = gather(tables, ["score", "rank"], date_order, findings)
    if len(rows.values) > 1:
        raise InputError(f"{name_of(given, 'scores')}: some files give scores and others ranks. Use one kind.")
    for values in rows.values.values():
        if (infinite := np.isinf(values)).any():
            raise InputError(
                f"{rows.places(infinite.argmax())}: the score is infinite. Fix the cell or remove the row."
            )
    sort_rows(rows, None, findings)
    score = -rows.values["rank"] if "rank" in rows.values else rows.values.get("score", np.empty(0))
    order = np.argsort(rows.day, kind="stable")
    order = order[~np.isnan(score[order])]
    if not len(order):
        raise InputError(f"{name_of(given, 'scores')}: holds no scores. {_CURE}")
    codes = pd.array(rows.codes, dtype="str").take(rows.stock[order])
    return pd.DataFrame({"date": rows.day[order].astype("datetime64[D]"), "code": codes, "score": score[order]})


def _with_one_measure(tables: Iterable[Table]) -> Iterator[Table]:
    for table in tables:
        if "score" in table.columns:
            table.columns.pop("rank", None)
        elif "rank" not in table.columns:
            raise InputError(f'{table.origin.name}: no column for "score". {_CURE}')
        yield table
