"""What the tables' columns hold, which way is better, and how each is shown to people."""

import json
import math
import sqlite3
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stocktune.results.export import as_text, cells, printable
from stocktune.results.reader import damaged

_HIGHER_IS_BETTER = ("accuracy", "rank_ic", "sharpe", "break_even_bp", "per_cpu_second")
_FORMATS = {
    ("accuracy", "majority", "edge", "edge_low", "edge_high"): ".2%",
    ("rank_ic", "log_loss", "objective", "train_loss", "rank_ic_low", "rank_ic_high"): ".4f",
    ("sharpe", "sharpe_low", "sharpe_high"): ".3f",
    ("turnover", "drawdown", "pbo"): ".2f",
    ("break_even_bp",): ".1f",
}
_COUNTS = ("parameter_count", "samples", "work")


def higher_is_better(column: str) -> bool:
    return column.endswith(_HIGHER_IS_BETTER)


def read_frame(connection: sqlite3.Connection, table: str, rest: str = "", values: Any = ()) -> pd.DataFrame:
    """`SELECT * FROM table rest`, with each column of its declared type even when it is empty."""
    declared = {row[1]: row[2] for row in connection.execute(f"PRAGMA table_info({table})")}
    rows = connection.execute(f"SELECT * FROM {table} {rest}", values).fetchall()
    columns = zip(*rows, strict=True) if rows else [()] * len(declared)
    try:
        return pd.DataFrame(
            {name: _typed(name, kind, each) for (name, kind), each in zip(declared.items(), columns, strict=True)}
        )
    except (TypeError, ValueError) as error:
        raise damaged(connection, f"its {table} table: {error}") from None


def _typed(name: str, kind: str, values: Sequence[Any]) -> Any:
    if name == "params":
        return pd.Series(json.loads(f"[{','.join(values)}]"), dtype=object)
    if kind == "TEXT":
        return pd.array(values, dtype="str")
    numbers = np.array(values, float)
    if kind == "REAL":
        return numbers
    return pd.arrays.IntegerArray(np.nan_to_num(numbers).astype(np.int64), np.isnan(numbers))


def formatted(name: str, column: pd.Series) -> list[str]:
    """Each value as people read it; "" where there is none."""
    pattern = next((pattern for endings, pattern in _FORMATS.items() if name.endswith(endings)), None)

    def shown(value: Any) -> str:
        if isinstance(value, float):
            return format(value, pattern) if pattern else _rounded(value)
        if isinstance(value, int) and name in _COUNTS:
            return f"{value:,}"
        if isinstance(value, bytes):
            return f"<{len(value):,} bytes>"
        return "" if value is None else printable(as_text(value) or "")

    return [shown(value) for value in cells(column)]


def _rounded(value: float) -> str:
    """Four significant digits, or all those before the point."""
    if value == 0 or not 1e-4 <= abs(value) < 1e15:
        return f"{value:.4g}"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"
