"""The feature sets, as formulas on each stock's own history."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stocktune.market.history import (
    History,
    change,
    correlation,
    deviation,
    highest,
    lowest,
    mean,
    ratio,
)

LONGEST_MEMORY = 370  # no formula reaches further back than this many rows

Formula = Callable[[History], np.ndarray]


@dataclass(frozen=True)
class FeatureSet:
    scaled: dict[str, Formula]  # standardised on the training rows
    ranked: dict[str, Formula] = field(default_factory=dict)  # ranked among the day's stocks
    takes_options: bool = False
    raw_levels: bool = False  # adjusted levels carry later splits and dividends
    history_days: int = 30  # the longest span that a formula averages over


def _over(name: str, horizons: tuple[int, ...], formula: Callable[[History, int], np.ndarray]) -> dict[str, Formula]:
    def at(days: int) -> Formula:
        return lambda stock: formula(stock, days)

    return {f"{name}_{days}": at(days) for days in horizons}


def _log_size(moves: np.ndarray) -> np.ndarray:
    return np.log(moves + 0.002)


_DAY: dict[str, Formula] = {
    "overnight": lambda stock: stock.overnight,
    "high_over_close": lambda stock: stock.above_close,
    "low_over_close": lambda stock: stock.below_close,
    "intraday": lambda stock: stock.intraday,
    "move": lambda stock: stock.move,
    "volume_over_mean": lambda stock: np.log(stock.volume / mean(stock.volume, 20)),
    "volume_change": lambda stock: change(stock.log_volume, 1),
    **_over("mean_over_close", (5, 10, 20), History.mean_over_close),
}

_RICH = FeatureSet(
    scaled={
        **_DAY,
        **_over("log_span", (3, 20), lambda stock, days: _log_size(mean(stock.span, days))),
        "limit": lambda stock: stock.limit,
        "days_away": lambda stock: np.log(np.maximum(change(stock.day, 1), 1)),
        "youth": lambda stock: np.log(np.minimum(np.arange(1, stock.day.shape[1] + 1), 120) / 120),
        **_over("market_move", (1, 5), lambda stock, days: mean(stock.market, days)),
    },
    ranked={
        **_over("return", (1, 2, 5, 20, 60), lambda stock, days: change(stock.log_close, days)),
        "excess_in_deviations": lambda stock: ratio(mean(stock.excess, 5), stock.volatility),
        # Momentum lasts where it was earned in small, quiet steps; loud moves reverse.
        "steady_momentum": lambda stock: mean(np.clip(stock.excess, -0.015, 0.015), 240),
        "quiet_momentum": lambda stock: mean(stock.excess * stock.is_quiet, 120),
        "loud_move": lambda stock: mean(stock.excess * ~stock.is_quiet, 20),
        # Dividends and earnings come round by the calendar.
        "quarters_ago": lambda stock: stock.excess_in_season(91, 6) + stock.excess_in_season(182, 6),
        "year_ago": lambda stock: stock.excess_in_season(364, 7),
        **_over("overnight", (1, 5, 20, 120), lambda stock, days: mean(stock.overnight, days)),
        **_over("intraday", (1, 5), lambda stock, days: mean(stock.intraday, days)),
        **_over("span", (1, 60), lambda stock, days: mean(stock.span, days)),
        **_over("span_trend", (1, 5), lambda stock, days: ratio(mean(stock.span, days), stock.usual_span)),
        "own_volatility": lambda stock: deviation(stock.excess, 20),
        "best_day": lambda stock: highest(stock.excess, 20),
        "overnight_size": lambda stock: mean(np.abs(stock.overnight), 20),
        "limit_up_share": lambda stock: mean((stock.limit > 0).astype(float), 120),
        **_over("with_market", (10, 60), lambda stock, days: correlation(stock.move, stock.market, days)),
        "upper_shadow": lambda stock: mean(stock.upper_shadow, 20),
        **_over("lower_shadow", (1, 5, 20), lambda stock, days: mean(stock.lower_shadow, days)),
        **_over("close_position", (1, 5, 240), lambda stock, days: mean(stock.close_position, days)),
        **_over("below_high", (5, 240), lambda stock, days: np.log(stock.close / highest(stock.high, days))),
        **_over("above_low", (5, 60), lambda stock, days: np.log(stock.close / lowest(stock.low, days))),
        "volume_1_over_5": lambda stock: stock.volume_trend(1, 5),
        "volume_1_over_120": lambda stock: stock.volume_trend(1, 120),
        "volume_5_over_20": lambda stock: stock.volume_trend(5, 20),
        "volume_20_over_240": lambda stock: stock.volume_trend(20, 240),
        "volume_volatility": lambda stock: deviation(stock.log_volume, 10),
        "high_with_volume": lambda stock: correlation(stock.log_close + stock.above_close, stock.log_volume, 10),
        "move_on_volume": lambda stock: mean(stock.excess * stock.volume_trend(1, 60), 60),
        "unchanged_share": lambda stock: mean((np.abs(stock.move) < 1e-9).astype(float), 60),
        **_over("over_sector", (1, 5), lambda stock, days: mean(stock.move - stock.sector, days)),
        **_over("sector_move", (1, 5, 20), lambda stock, days: mean(stock.sector - stock.market, days)),
    },
    history_days=240,
)

_LEVELS: dict[str, Formula] = {
    "open": lambda stock: stock.open,
    "high": lambda stock: stock.high,
    "low": lambda stock: stock.low,
    "close": lambda stock: stock.close,
    "volume": lambda stock: stock.volume,
}

FEATURE_SETS = {
    "paper": FeatureSet(_DAY),
    "post": FeatureSet(
        {"move": _DAY["move"], **_over("mean_over_close", (5, 10, 20, 30), History.mean_over_close)},
        takes_options=True,
    ),
    "rich": _RICH,
    "paper-raw": FeatureSet(
        {
            **_LEVELS,
            "change": lambda stock: np.expm1(stock.move),
            **_over("mean", (5, 10, 20), lambda stock, days: mean(stock.close, days)),
        },
        raw_levels=True,
    ),
    "post-raw": FeatureSet(_LEVELS, raw_levels=True),
}
