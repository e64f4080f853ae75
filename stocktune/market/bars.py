"""A market once it has been read and cleaned."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Bars:
    """Days on which a stock really traded, sorted by stock and then by day.

    Prices and volume are adjusted, finite and positive, so that `close[i] / close[i - 1] - 1` is a true
    return within a stock. Where no true return is known the series is spliced to a return of 0, and the
    row is marked `broken`. Whether a row is kept, broken or at a limit depends on no later day.
    """

    codes: np.ndarray  # (stocks,) str, sorted
    calendar: np.ndarray  # (days,) datetime64[D], the market's trading days
    stock: np.ndarray  # (rows,) int32, index into codes
    day: np.ndarray  # (rows,) int32, index into calendar
    open: np.ndarray  # (rows,) float64, as are the next four
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    volume: np.ndarray
    broken: np.ndarray  # (rows,) bool: the move from the stock's previous row is not a return
    limit: np.ndarray  # (rows,) int8: 1 closed limit-up, -1 closed limit-down, else 0
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # header -> (rows,) float32, NaN where empty

    @property
    def bounds(self) -> np.ndarray:
        """(stocks + 1,): stock `s` owns rows `bounds[s]:bounds[s + 1]`."""
        return stock_bounds(self.stock, len(self.codes))

    def rows_on(self, days: range) -> np.ndarray:
        return np.flatnonzero((self.day >= days.start) & (self.day < days.stop))

    def spans(self) -> list[tuple[int, int]]:
        """The first row and the end of each stock that has rows."""
        return [(first, stop) for first, stop in pairwise(self.bounds.tolist()) if stop > first]


def stock_bounds(stock: np.ndarray, stocks: int) -> np.ndarray:
    """`Bars.bounds` for any rows that are sorted by `stock`."""
    return np.searchsorted(stock, np.arange(stocks + 1, dtype=stock.dtype))


def ages(bounds: np.ndarray) -> np.ndarray:
    """int32: for each row between `bounds`, its place among its stock's."""
    return np.arange(bounds[0], bounds[-1], dtype=np.int32) - bounds[:-1].astype(np.int32).repeat(np.diff(bounds))


OPTION_COLUMNS = ("volatility", "log_volume", "put_call_ratio")


@dataclass(frozen=True, eq=False)
class Market:
    bars: Bars
    # One row for each of `bars.codes`, in that order; one text column per way of grouping stocks, the
    # industry first; missing where a stock is in no group.
    sectors: pd.DataFrame | None = None
    # (days, 3) float64 on `bars.calendar`: OPTION_COLUMNS, NaN on days without options.
    options: np.ndarray | None = None
    # What was read, dropped and repaired, as short sentences.
    summary: tuple[str, ...] = ()
