"""One stock's past, with the arithmetic that features are written in. Nothing here can look ahead."""

from collections.abc import Callable
from functools import cached_property

import bottleneck
import numpy as np

from stocktune.market.bars import Bars

_FLAT = 1e-6  # a deviation this small is rounding, not movement


class History:
    """Some rows of one stock. Moves are log ratios; every array has one value per traded day."""

    def __init__(self, bars: Bars, rows: slice, mean_moves: Callable[[], np.ndarray], sector: int) -> None:
        """`mean_moves` gives each sector's mean move by day, and last the whole market's."""
        self._mean_moves, self._sector = mean_moves, sector
        self.day, self.limit = bars.day[rows], bars.limit[rows]
        self.date = bars.calendar[self.day]
        self.open, self.high, self.low = bars.open[rows], bars.high[rows], bars.low[rows]
        self.close, self.volume = bars.close[rows], bars.volume[rows]
        self.log_close = np.log(self.close / self.close[0])
        self.move = change(self.log_close, 1)

    @cached_property
    def market(self) -> np.ndarray:
        return self._mean_moves()[-1, self.day]

    @cached_property
    def sector(self) -> np.ndarray:
        return self._mean_moves()[self._sector, self.day]

    @cached_property
    def intraday(self) -> np.ndarray:
        return np.log(self.close / self.open)

    @cached_property
    def overnight(self) -> np.ndarray:
        return np.log(self.open / lag(self.close, 1))

    @cached_property
    def above_close(self) -> np.ndarray:
        return np.log(self.high / self.close)

    @cached_property
    def below_close(self) -> np.ndarray:
        return np.log(self.low / self.close)

    @cached_property
    def span(self) -> np.ndarray:
        return self.above_close - self.below_close

    @cached_property
    def upper_shadow(self) -> np.ndarray:
        return self.above_close + np.minimum(self.intraday, 0)

    @cached_property
    def lower_shadow(self) -> np.ndarray:
        return -self.below_close - np.maximum(self.intraday, 0)

    @cached_property
    def close_position(self) -> np.ndarray:
        """From -1 for a close at the day's low to 1 for one at its high."""
        return ratio(-self.below_close - self.above_close, self.span)

    @cached_property
    def log_volume(self) -> np.ndarray:
        return np.log(self.volume / self.volume[0])

    @cached_property
    def excess(self) -> np.ndarray:
        return self.move - self.market

    @cached_property
    def volatility(self) -> np.ndarray:
        return deviation(self.excess, 60)

    @cached_property
    def usual_span(self) -> np.ndarray:
        return mean(self.span, 60)

    @cached_property
    def is_quiet(self) -> np.ndarray:
        return self.span < self.usual_span - _FLAT

    def excess_in_season(self, days_ago: int, days: int) -> np.ndarray:
        """The move against the market over the calendar `days` that began `days_ago`, which is more."""
        total = np.r_[0, np.cumsum(np.clip(self.excess, -0.05, 0.05))]
        start, end = (np.searchsorted(self.date, self.date - ago, "right") for ago in (days_ago, days_ago - days))
        return total[end] - total[start]

    def mean_over_close(self, days: int) -> np.ndarray:
        return np.log(mean(self.close, days) / self.close)

    def volume_trend(self, recent: int, usual: int) -> np.ndarray:
        return mean(self.log_volume, recent) - mean(self.log_volume, usual)


# Each of these uses as many of its `days` as the stock has had so far.


def lag(values: np.ndarray, days: int) -> np.ndarray:
    return np.concatenate([np.full(min(days, len(values)), values[0]), values[:-days]])


def change(values: np.ndarray, days: int) -> np.ndarray:
    return values - lag(values, days)


def mean(values: np.ndarray, days: int) -> np.ndarray:
    return bottleneck.move_mean(values, min(days, len(values)), min_count=1)


def deviation(values: np.ndarray, days: int) -> np.ndarray:
    moving = bottleneck.move_std(values, min(days, len(values)), min_count=1)
    return np.where(moving > _FLAT, moving, 0)


def highest(values: np.ndarray, days: int) -> np.ndarray:
    return bottleneck.move_max(values, min(days, len(values)), min_count=1)


def lowest(values: np.ndarray, days: int) -> np.ndarray:
    return bottleneck.move_min(values, min(days, len(values)), min_count=1)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """0 where `bottom`, which is never negative, is next to nothing."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > _FLAT**2)


def covariance(first: np.ndarray, second: np.ndarray, days: int) -> np.ndarray:
    return mean(first * second, days) - mean(first, days) * mean(second, days)


def correlation(first: np.ndarray, second: np.ndarray, days: int) -> np.ndarray:
    spread = deviation(first, days) * deviation(second, days)
    return np.clip(ratio(covariance(first, second, days), spread), -1, 1)
