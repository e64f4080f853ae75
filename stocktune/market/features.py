"""Computing a feature set for every row, and scaling it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from stocktune.market.bars import OPTION_COLUMNS, Bars, Market
from stocktune.market.days import by_day, centred_ranks
from stocktune.market.feature_sets import FEATURE_SETS, LONGEST_MEMORY
from stocktune.market.history import History
from stocktune.market.threads import in_parallel

_CLIP = 5.0
_LARGEST_MOVE_IN_A_MEAN = 0.2
_SCALER_ROWS = 200_000
_BLOCK_ROWS = 32_768  # enough to spare Python's overhead, and few enough for the CPU's cache
_BLOCK_STOCKS = 128


@dataclass(frozen=True)
class Scaler:
    """A feature set's columns: the standardised ones, each with a mean and deviation, then the ranked."""

    names: list[str]
    mean: list[float]
    deviation: list[float]


def fit_features(name: str, market: Market, sector: np.ndarray, training_rows: np.ndarray) -> tuple[np.ndarray, Scaler]:
    """(rows, width) features, scaled by the training rows alone. `sector` numbers each stock's; -1 is none."""
    values, names, scaled = _unscaled(name, market, sector, first_day=0)
    sample = values[training_rows[:: -(-len(training_rows) // _SCALER_ROWS)], :scaled]
    columns = pd.DataFrame(sample.astype(np.float64))
    deviation = columns.std().where(lambda spread: spread > 0, 1.0)
    scaler = Scaler(names, columns.mean().fillna(0.0).tolist(), deviation.tolist())
    return _scale(name, values, market.bars, scaler, first_day=0), scaler


def apply_features(name: str, market: Market, sector: np.ndarray, scaler: Scaler, first_day: int) -> np.ndarray:
    """The same with a stored scaler. Rows before `first_day` are left as zeros."""
    return _scale(name, _unscaled(name, market, sector, first_day)[0], market.bars, scaler, first_day)


def _unscaled(name: str, market: Market, sector: np.ndarray, first_day: int) -> tuple[np.ndarray, list[str], int]:
    """The values, their names, and how many of the columns are to be standardised."""
    bars, chosen = market.bars, FEATURE_SETS[name]
    daily: dict[str, np.ndarray] = {}
    if chosen.takes_options and market.options is not None:
        daily = dict(zip(OPTION_COLUMNS, pd.DataFrame(market.options).ffill().to_numpy().T, strict=True))
    ranked = [f"{column}_rank" for column in (*chosen.ranked, *bars.extras)]
    names = [*chosen.scaled, *daily, *bars.extras, *ranked]

    # Half precision holds ratios well enough, but not levels or a user's own units.
    values = np.zeros((len(bars.day), len(names)), np.float32 if chosen.raw_levels or bars.extras else np.float16)
    mean_moves = cache(lambda: _mean_moves(bars, sector))  # only some sets need them

    def compute(block: list[_Span]) -> None:
        start, _, stop = np.array(block).T
        # A shorter history repeats its last row, which no earlier value can see.
        rows = np.minimum(start[:, None] + np.arange((stop - start).max()), stop[:, None] - 1)
        stocks = History(bars, rows, mean_moves, sector[bars.stock[start]])
        extras = [extra.take(rows) for extra in bars.extras.values()]
        columns = chain(
            (formula(stocks) for formula in chosen.scaled.values()),
            (figure.take(stocks.day) for figure in daily.values()),
            extras,
            (formula(stocks) for formula in chosen.ranked.values()),
            extras,
        )
        computed = np.empty((len(names), *rows.shape), values.dtype)
        for place, column in enumerate(columns):
            computed[place] = column
        for place, span in enumerate(block):
            values[span.first : span.stop] = computed[:, place, span.first - span.start : span.stop - span.start].T

    in_parallel(compute, _blocks(bars, first_day), len(values))
    return values, names, len(names) - len(ranked)


class _Span(NamedTuple):
    """Rows of one stock."""

    start: int  # of those that the formulas read
    first: int  # of those that get features
    stop: int


def _blocks(bars: Bars, first_day: int) -> Iterator[list[_Span]]:
    """The stocks with rows from `first_day` on, those of like length together."""
    spans = []
    for listed, stop in bars.spans():
        first = listed + int(bars.day[listed:stop].searchsorted(np.int32(first_day)))
        if first < stop:
            spans.append(_Span(max(listed, first - LONGEST_MEMORY), first, stop))
    spans.sort(key=lambda span: span.start - span.stop)
    while spans:
        count = max(1, min(_BLOCK_ROWS // (spans[0].stop - spans[0].start), _BLOCK_STOCKS))
        yield spans[:count]
        del spans[:count]


def _mean_moves(bars: Bars, sector: np.ndarray) -> np.ndarray:
    """(sectors + 1, days): each sector's mean move, and last the whole market's."""
    totals = np.zeros((sector.max() + 2, len(bars.calendar)))
    counts = np.zeros_like(totals)
    for first, stop in bars.spans():
        moves = np.log(bars.close[first + 1 : stop] / bars.close[first : stop - 1])
        moves = np.clip(moves, -_LARGEST_MOVE_IN_A_MEAN, _LARGEST_MOVE_IN_A_MEAN)
        for group in {sector[bars.stock[first]], -1}:
            totals[group, bars.day[first + 1 : stop]] += moves
            counts[group, bars.day[first + 1 : stop]] += 1
    return totals / np.maximum(counts, 1)


def _scale(name: str, values: np.ndarray, bars: Bars, scaler: Scaler, first_day: int) -> np.ndarray:
    """Scales `values` in place. A missing value becomes the middle one, 0."""
    scaled = len(scaler.mean)
    standardised = _standardiser(scaler, np.inf if FEATURE_SETS[name].raw_levels else _CLIP, values.dtype)

    def standardise(block: list[_Span]) -> None:
        for _, first, stop in block:
            values[first:stop, :scaled] = standardised(values[first:stop, :scaled])

    def rank(rows: np.ndarray) -> None:
        today = np.ascontiguousarray(values[rows, scaled:].T)
        for extra in today[len(today) - len(bars.extras) :]:
            known = ~np.isnan(extra)
            extra[~known] = np.median(extra[known]) if known.any() else 0
        values[rows, scaled:] = centred_ranks(today, np.sqrt(12), values.dtype).T

    in_parallel(standardise, _blocks(bars, first_day), len(values))
    if scaled < values.shape[1]:
        in_parallel(rank, (rows for rows in by_day(bars.day) if bars.day[rows[0]] >= first_day), len(values))
    return values


def _standardiser(scaler: Scaler, clip: float, dtype: np.dtype) -> Callable[[np.ndarray], np.ndarray]:
    """A function of (rows, standardised columns)."""
    mean, deviation = np.array([scaler.mean, scaler.deviation], np.float32)

    def calculate(values: np.ndarray) -> np.ndarray:
        standard = np.clip((values.astype(np.float32) - mean) / deviation, -clip, clip)
        standard[np.isnan(standard)] = 0
        return standard

    if dtype != np.float16:
        return calculate
    # There are few enough halves to work out every answer, and looking one up is quicker than converting it.
    with np.errstate(invalid="ignore"):
        answers = calculate(np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None]).T.astype(dtype, order="C")
    column_starts = np.arange(len(mean)) << 16
    return lambda values: answers.take(values.view(np.uint16) + column_starts)
