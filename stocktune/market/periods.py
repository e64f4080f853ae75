"""The rows that a forecast is scored on, with what happened to them."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stocktune.market.bars import Bars
from stocktune.market.days import by_day, centred_ranks
from stocktune.market.labels import classes, forward_returns
from stocktune.spec import LabelSpec, Task

# Rungs are scored on about this much of the validation period.
_CLASSIFIER_RUNG_ROWS = 50_000
_FEWEST_RUNG_STOCKS = 50
_RANKER_RUNG_ROWS = 220_000
_FEWEST_RUNG_DAYS = 60
_BLOCK_DAYS = 10


@dataclass(frozen=True, eq=False)
class Period:
    """A forecast made on day t is bought at the close of t+1. Stocks are in order of their codes."""

    labels: LabelSpec
    rows: np.ndarray  # (rows,) rising indices into the bars or the panel
    day: np.ndarray  # (rows,) index into dates
    stock: np.ndarray  # (rows,) column of the matrices below
    target: np.ndarray  # (rows,) the return from t+1 to t+1+horizon, NaN where missing
    classes: dict[Task, np.ndarray]  # (rows,) the class of the return from t to t+horizon, or -1
    dates: np.ndarray  # (days,) datetime64[D]
    follows: np.ndarray  # (days,) bool: the market's previous day is in the period too
    earned: np.ndarray  # (days, stocks) the return from t+1 to t+2, 0 where missing
    can_buy: np.ndarray  # (days, stocks) bool, at the close of t+1
    can_sell: np.ndarray

    @cached_property
    def cross_sections(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each day: its positions in `rows`, those of them with a target, and the ranks of these."""
        sections = []
        for positions in by_day(self.day):
            known = positions[~np.isnan(self.target[positions])]
            sections.append((positions, known, centred_ranks(self.target[known]) if len(known) else known))
        return sections


class Outcomes:
    """Everything that happened after each row of the bars."""

    def __init__(self, bars: Bars, labels: LabelSpec) -> None:
        self._bars, self._labels = bars, labels
        self.target = forward_returns(bars, 1, 1 + labels.horizon).astype(np.float32)
        ahead = forward_returns(bars, 0, labels.horizon)
        self.classes: dict[Task, np.ndarray] = {
            "binary": classes(ahead, "binary", labels),
            "eight-class": classes(ahead, "eight-class", labels),
        }
        self._next_return = (ahead if labels.horizon == 1 else forward_returns(bars, 0, 1)).astype(np.float32)

    def period(self, rows: np.ndarray) -> Period:
        bars = self._bars
        days, day = np.unique(bars.day[rows], return_inverse=True)
        stocks, stock = np.unique(bars.stock[rows], return_inverse=True)

        line = np.full(len(bars.calendar) + 1, -1, np.int32)
        line[days + 1] = np.arange(len(days))
        column = np.full(len(bars.codes), -1, np.int32)
        column[stocks] = np.arange(len(stocks))
        entries = np.flatnonzero(line[bars.day] >= 0)
        entries = entries[column[bars.stock[entries]] >= 0]

        def on_entry_day(values: np.ndarray) -> np.ndarray:
            matrix = np.zeros((len(days), len(stocks)), values.dtype)
            matrix[line[bars.day[entries]], column[bars.stock[entries]]] = values
            return matrix

        return Period(
            labels=self._labels,
            rows=rows,
            day=day.astype(np.int32),
            stock=stock.astype(np.int32),
            target=self.target[rows],
            classes={task: found[rows] for task, found in self.classes.items()},
            dates=bars.calendar[days],
            follows=np.diff(days, prepend=-2) == 1,
            earned=on_entry_day(np.nan_to_num(self._next_return[entries])),
            can_buy=on_entry_day(bars.limit[entries] < 1),
            can_sell=on_entry_day(bars.limit[entries] > -1),
        )


def fewer_stocks(bars: Bars, rows: np.ndarray) -> np.ndarray:
    """Every day of some stocks, picked by a hash of the code so that no other stock affects the pick."""
    counts = np.bincount(bars.stock[rows], minlength=len(bars.codes))
    order = sorted(np.flatnonzero(counts), key=lambda stock: zlib.crc32(bars.codes[stock].encode()))
    enough = int(np.searchsorted(np.cumsum(counts[order]), _CLASSIFIER_RUNG_ROWS)) + 1
    return rows[np.isin(bars.stock[rows], order[: max(enough, _FEWEST_RUNG_STOCKS)])]


def fewer_days(bars: Bars, rows: np.ndarray) -> np.ndarray:
    """Whole cross-sections, in evenly spread blocks of consecutive days so that turnover can be measured."""
    days = np.unique(bars.day[rows])
    wanted = max(_FEWEST_RUNG_DAYS, len(days) * _RANKER_RUNG_ROWS // len(rows))
    if wanted >= len(days) - _BLOCK_DAYS:
        return rows
    firsts = np.linspace(0, len(days) - _BLOCK_DAYS, wanted // _BLOCK_DAYS).astype(int)
    return rows[np.isin(bars.day[rows], days[firsts[:, None] + np.arange(_BLOCK_DAYS)])]
