"""Stocks' pasts, with the arithmetic that features are written in. Nothing here can look ahead."""

from collections.abc import Callable
from functools import cached_property

import bottleneck
import numpy as np

from stocktune.market.bars import Bars

_FLAT = 1e-6  # a deviation this small is rounding, not movement


class History:
    """Every array is (stocks, traded days), each stock on its own days. Moves are log ratios."""

    def __init__(self, bars: Bars, rows: np.ndarray, mean_moves: Callable[[], np.ndarray], sector: np.ndarray) -> None:
        """`mean_moves` gives each sector's mean move by day, and last the whole market's."""
        self._mean_moves, self._sector, self._calendar = mean_moves, sector[:, None], bars.calendar
        self.day, self.limit = bars.day.take(rows), bars.limit.take(rows)
        self.open, self.high, self.low = bars.open.take(rows), bars.high.take(rows), bars.low.take(rows)
        self.close, self.volume = bars.close.take(rows), bars.volume.take(rows)
        self.log_close = np.log(self.close / self.close[:, :1])
        self.move = change(self.log_close, 1)

    @cached_property
    def market(self) -> np.ndarray:
        return self._mean_moves()[-1].take(self.day)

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
        return np.log(self.volume / self.volume[:, :1])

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
        start, end = (
            self._excess_before.take(self._stock_starts + self._first_day_after(ago).take(self.day))
            for ago in (days_ago, days_ago - days)
        )
        return end - start

    def _first_day_after(self, days_ago: int) -> np.ndarray:
        """For each market day, the first that is less than `days_ago` calendar days before it."""
        return self._calendar.searchsorted(self._calendar - days_ago, "right")

    @cached_property
    def _stock_starts(self) -> np.ndarray:
        return np.arange(len(self.day))[:, None] * (len(self._calendar) + 1)

    @cached_property
    def _excess_before(self) -> np.ndarray:
        """(stocks, market days + 1): the sum of clipped excess moves before each day."""
        moves = np.zeros((len(self.day), len(self._calendar) + 1))
        moves.ravel()[self._stock_starts + self.day + 1] = np.clip(self.excess, -0.05, 0.05)
        return moves.cumsum(axis=1, out=moves)

    def mean_over_close(self, days: int) -> np.ndarray:
        return np.log(mean(self.close, days) / self.close)

    def volume_trend(self, recent: int, usual: int) -> np.ndarray:
        return mean(self.log_volume, recent) - mean(self.log_volume, usual)


# Each of these uses as many of its `days` as the stock has had so far.


def lag(values: np.ndarray, days: int) -> np.ndarray:
    return np.concatenate([values[:, :1].repeat(min(days, values.shape[1]), axis=1), values[:, :-days]], axis=1)


def change(values: np.ndarray, days: int) -> np.ndarray:
    return values - lag(values, days)


def mean(values: np.ndarray, days: int) -> np.ndarray:
    return bottleneck.move_mean(values, min(days, values.shape[1]), min_count=1)


def deviation(values: np.ndarray, days: int) -> np.ndarray:
    moving = bottleneck.move_std(values, min(days, values.shape[1]), min_count=1)
    return np.where(moving > _FLAT, moving, 0)


def highest(values: np.ndarray, days: int) -> np.ndarray:
    return bottleneck.move_max(values, min(days, values.shape[1]), min_count=1)


def lowest(values: np.ndarray, days: int) -> np.ndarray:
    return bottleneck.move_min(values, min(days, values.shape[1]), min_count=1)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """0 where `bottom`, which is never negative, is next to nothing."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > _FLAT**2)


def covariance(first: np.ndarray, second: np.ndarray, days: int) -> np.ndarray:
    return mean(first * second, days) - mean(first, days) * mean(second, days)


def correlation(first: np.ndarray, second: np.ndarray, days: int) -> np.ndarray:
    spread = deviation(first, days) * deviation(second, days)
    return np.clip(ratio(covariance(first, second, days), spread), -1, 1)
