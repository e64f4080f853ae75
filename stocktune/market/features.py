"""Computing a feature set for every row, and scaling it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stocktune.market.bars import OPTION_COLUMNS, Bars, Market
from stocktune.market.days import by_day, centred_ranks
from stocktune.market.feature_sets import FEATURE_SETS
from stocktune.market.history import History

_CLIP = 5.0
_LARGEST_MOVE_IN_A_MEAN = 0.2
_SCALER_ROWS = 500_000
_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Scaler:
    """A feature set's columns: the standardised ones, each with a mean and deviation, then the ranked."""

    names: list[str]
    mean: list[float]
    deviation: list[float]


def fit_features(
    name: str, market: Market, sector: np.ndarray, training_rows: np.ndarray
) -> tuple[np.ndarray, Scaler]:
    """(rows, width) features, scaled by the training rows alone. `sector` numbers each stock's; -1 is none."""
    values, names, scaled = _unscaled(name, market, sector)
    sample = values[training_rows[:: -(-len(training_rows) // _SCALER_ROWS)], :scaled]
    columns = pd.DataFrame(sample.astype(np.float64))
    deviation = columns.std().where(lambda spread: spread > 0, 1.0)
    scaler = Scaler(names, columns.mean().fillna(0.0).tolist(), deviation.tolist())
    return _scale(name, values, market.bars.day, scaler), scaler


def apply_features(name: str, market: Market, sector: np.ndarray, scaler: Scaler) -> np.ndarray:
    return _scale(name, _unscaled(name, market, sector)[0], market.bars.day, scaler)


def _unscaled(name: str, market: Market, sector: np.ndarray) -> tuple[np.ndarray, list[str], int]:
    """The values, their names, and how many of the columns are to be standardised."""
    bars, chosen = market.bars, FEATURE_SETS[name]
    daily: dict[str, np.ndarray] = {}
    if chosen.takes_options and market.options is not None:
        daily = dict(zip(OPTION_COLUMNS, pd.DataFrame(market.options).ffill().to_numpy().T, strict=True))
    ranked = [f"{column}_rank" for column in (*chosen.ranked, *bars.extras)]
    names = [*chosen.scaled, *daily, *bars.extras, *ranked]

    # Half precision holds ratios well enough, but not levels or a user's own units.
    values = np.empty(
        (len(bars.day), len(names)), np.float32 if chosen.raw_levels or bars.extras else np.float16
    )
    market_moves, sector_moves = _mean_moves(bars, sector)
    for first, stop in bars.spans():
        day = bars.day[first:stop]
        stock = History(bars, first, stop, market_moves[day], sector_moves[sector[bars.stock[first]], day])
        extras = [extra[first:stop] for extra in bars.extras.values()]
        columns = [
            *(formula(stock) for formula in chosen.scaled.values()),
            *(figure[day] for figure in daily.values()),
            *extras,
            *(formula(stock) for formula in chosen.ranked.values()),
            *extras,
        ]
        values[first:stop] = np.array(columns, np.float32).T
    return values, names, len(names) - len(ranked)


def _mean_moves(bars: Bars, sector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean move of all stocks (days,) and of each sector (sectors + 1, days), the market's last."""
    totals = np.zeros((sector.max() + 2, len(bars.calendar)))
    counts = np.zeros_like(totals)
    for first, stop in bars.spans():
        moves = np.log(bars.close[first + 1 : stop] / bars.close[first : stop - 1])
        moves = np.clip(moves, -_LARGEST_MOVE_IN_A_MEAN, _LARGEST_MOVE_IN_A_MEAN)
        for group in {sector[bars.stock[first]], -1}:
            totals[group, bars.day[first + 1 : stop]] += moves
            counts[group, bars.day[first + 1 : stop]] += 1
    means = totals / np.maximum(counts, 1)
    return means[-1], means


def _scale(name: str, values: np.ndarray, day: np.ndarray, scaler: Scaler) -> np.ndarray:
    """Scales `values` in place. A missing value becomes the middle one, 0."""
    scaled = len(scaler.mean)
    mean, deviation = np.float32(scaler.mean), np.float32(scaler.deviation)
    clip = np.inf if FEATURE_SETS[name].raw_levels else _CLIP
    for first in range(0, len(values), _ROWS_AT_ONCE):
        block = values[first : first + _ROWS_AT_ONCE, :scaled]
        standard = np.clip((block.astype(np.float32) - mean) / deviation, -clip, clip)
        standard[np.isnan(standard)] = 0
        block[:] = standard
    if scaled < values.shape[1]:
        for rows in by_day(day):
            today = np.ascontiguousarray(values[rows, scaled:].T, np.float32)
            for column in np.flatnonzero(np.isnan(today).any(axis=1)):
                known = ~np.isnan(today[column])
                today[column, ~known] = np.median(today[column, known]) if known.any() else 0
            values[rows, scaled:] = (centred_ranks(today) * np.float32(np.sqrt(12))).T
    return values
