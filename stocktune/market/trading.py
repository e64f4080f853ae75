"""The long-short portfolio of the JPX competition, before and after the costs of trading it."""

from dataclasses import dataclass

import numpy as np

from stocktune.market.days import stable_sort
from stocktune.market.periods import Period


@dataclass(frozen=True)
class Trades:
    """(days,) each, as fractions of one leg's capital. NaN on days without a ranking."""

    long: np.ndarray  # the top stocks' weighted return
    short: np.ndarray  # minus that of the bottom stocks
    feasible: np.ndarray  # both legs, less the entries that could not have been made
    turnover: np.ndarray  # weight bought and sold in both legs; 4 replaces everything


def leg_size(stocks: int) -> int:
    return 200 if stocks >= 1900 else max(1, stocks // 10)


def trade(scores: np.ndarray, period: Period) -> Trades:
    wanted = _over_horizon(_weights(scores, period), period)
    ranked = wanted.any(axis=(1, 2))
    long, short = (wanted * period.earned[:, None]).sum(axis=2, dtype=np.float64).T

    held = np.zeros_like(wanted[0, 0])
    feasible, turnover = np.zeros((2, len(wanted)))
    for day, position in enumerate(wanted[:, 0] - wanted[:, 1]):
        if not period.follows[day]:
            held = np.zeros_like(held)
        # A stock that cannot be bought can still be kept, and likewise for a short.
        most = np.where(period.can_buy[day], np.inf, np.maximum(held, 0))
        least = np.where(period.can_sell[day], -np.inf, np.minimum(held, 0))
        position = np.clip(position, least, most)
        feasible[day] = (position * period.earned[day]).sum(dtype=np.float64)
        turnover[day] = np.abs(position - held).sum(dtype=np.float64)
        held = position
    # After a gap, the trade from the unseen day before is unknown: it costs the usual amount.
    after_gap = ~period.follows
    after_gap[0] = False
    if period.follows.any():
        turnover[after_gap] = turnover[period.follows].mean()
    return Trades(*(np.where(ranked, series, np.nan) for series in (long, -short, feasible, turnover)))


def _weights(scores: np.ndarray, period: Period) -> np.ndarray:
    """(days, 2, stocks): the long and the short leg, each summing to 1, or empty on a day of equal scores."""
    weights = np.zeros((len(period.dates), 2, period.earned.shape[1]), np.float32)
    for day, (positions, _, _) in enumerate(period.cross_sections):
        today = scores[positions]
        if today.min() < today.max():
            best_first = period.stock[positions[stable_sort(-today)[0]]]
            size = leg_size(len(positions))
            falling = 2 - np.arange(size) / max(size - 1, 1)
            falling /= falling.sum()
            weights[day, 0, best_first[:size]] = falling
            weights[day, 1, best_first[: -size - 1 : -1]] = falling
    return weights


def _over_horizon(weights: np.ndarray, period: Period) -> np.ndarray:
    """Each day's choice gets 1/horizon of the capital for `horizon` days, so daily returns never overlap."""
    if period.labels.horizon == 1:
        return weights
    blended, first = np.empty_like(weights), 0
    for day in range(len(weights)):
        first = max(first, day + 1 - period.labels.horizon) if period.follows[day] else day
        blended[day] = weights[first : day + 1].mean(axis=0)
    return blended
