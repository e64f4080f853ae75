"""Intervals for the figures of a daily series, by a studentised circular block bootstrap.

Percentile intervals are too narrow on a few hundred autocorrelated days, and so claim skill too often.
"""

from dataclasses import dataclass

import numpy as np

from stocktune.market.figures import sharpe

FEWEST_DAYS = 20
FEWEST_HORIZONS = 8

_RESAMPLES = 4000
_FEWEST_BLOCKS = 5
_ROUNDING = 1e-12

RETURNS = {"sharpe": "spread", "net_sharpe": "net"}  # figure -> the daily returns behind it


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    influence: np.ndarray  # (days,) with mean 0: to first order, the estimate's error is their mean
    span: int  # days that one day's outcome covers; neighbours closer than this share returns

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference, for two series of the same days."""
        return Estimate(self.value - other.value, self.influence - other.influence, max(self.span, other.span))


def estimate(daily: np.ndarray, figure: str, horizon: int) -> Estimate | None:
    """`figure` as `summarise` gives it, or None where it does not apply."""
    values = daily[RETURNS.get(figure, figure)]
    known = np.isfinite(values)
    if not known.any():
        return None
    influence = np.zeros(len(values))
    if figure in RETURNS:
        value = sharpe(values[known])
        if value is None or np.ptp(values[known]) == 0:
            return None
        scores = (values[known] - values[known].mean()) / values[known].std()
        influence[known] = (scores - value * (scores**2 - 1) / 2) / known.mean()
        return Estimate(value, influence, span=1)
    weights = np.ones(known.sum()) if figure == "rank_ic" else daily["labelled"][known]
    value = float(np.average(values[known], weights=weights))
    influence[known] = (values[known] - value) * weights * len(values) / weights.sum()
    return Estimate(value, influence, span=horizon)


def interval(found: Estimate | None, confidence: float) -> tuple[float, float] | None:
    """None when too few days vary to say anything."""
    if found is None:
        return None
    influence, days = found.influence, len(found.influence)
    if np.count_nonzero(np.abs(influence) > _ROUNDING) < max(FEWEST_DAYS, FEWEST_HORIZONS * found.span):
        return None
    length = block_length(influence, found.span)
    sums = np.cumsum(np.r_[0, influence, influence[: length - 1]])
    block_means = (sums[length:] - sums[:-length]) / length
    # Blocks of a centred series vary less than those of the process, by the share of it that each covers.
    error = np.sqrt(np.mean(block_means**2) * length / (days - length))
    if error < _ROUNDING:
        return None
    drawn = np.random.default_rng(0).choice(block_means, (_RESAMPLES, days // length))
    drawn_errors = drawn.std(axis=1, ddof=1) / np.sqrt(drawn.shape[1])
    pivots = drawn.mean(axis=1) / np.maximum(drawn_errors, _ROUNDING)
    # Each end is the wider of the equal-tailed and the symmetric one: a sample shows only part of its skew.
    lowest, highest = np.quantile(pivots, [(1 - confidence) / 2, (1 + confidence) / 2])
    either = np.quantile(np.abs(pivots), confidence)
    return float(found.value - error * max(highest, either)), float(found.value + error * max(-lowest, either))


def block_length(influence: np.ndarray, span: int) -> int:
    """Three horizons at least, and longer for a series that remembers: twice Andrews's (1991) AR(1) rule."""
    days = len(influence)
    memory = np.clip(influence[1:] @ influence[:-1] / (influence @ influence), 0, 0.95)
    adaptive = 2 * 1.1447 * (days * (2 * memory / (1 - memory**2)) ** 2) ** (1 / 3)
    return int(min(max(days ** (1 / 3), 3 * span, adaptive), days // _FEWEST_BLOCKS))
