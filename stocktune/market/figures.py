"""A scored forecast: its daily series, and the figures that sum them up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

BASIS_POINT = 1e-4

# Returns are fractions of one leg's capital. NaN where a figure does not apply on that day.
DAILY = np.dtype(
    [
        ("date", "datetime64[D]"),
        ("rank_ic", "f8"),
        ("long", "f8"),
        ("short", "f8"),  # what the short leg earned; spread = long + short
        ("spread", "f8"),
        ("feasible", "f8"),  # the spread without the entries that could not have been made
        ("turnover", "f8"),  # weight bought and sold in both legs; 4 replaces everything
        ("net", "f8"),  # feasible, less costs
        ("labelled", "f8"),  # classifiers: how many rows had a label
        ("log_loss", "f8"),
        ("accuracy", "f8"),
        ("majority", "f8"),  # that day's accuracy of the class that is commonest over the whole period
    ]
)

FIGURES = (
    "stocks",
    "days",
    "log_loss",
    "accuracy",
    "majority",
    "rank_ic",
    "sharpe",
    "net_sharpe",
    "turnover",
    "break_even_bp",
    "drawdown",
    "long_sharpe",
    "short_sharpe",
)


@dataclass(frozen=True, eq=False)
class Evaluation:
    stocks: int
    daily: np.ndarray  # (days,) of DAILY
    confusion: np.ndarray | None = None  # classifiers: (actual class, forecast class) counts

    @cached_property
    def figures(self) -> dict[str, float | None]:
        """Each of FIGURES, None where it does not apply."""
        return {"stocks": self.stocks, **summarise(self.daily)}


def summarise(daily: np.ndarray) -> dict[str, float | None]:
    """The figures of any stretch of days. Sharpe ratios are daily; drawdown is of the summed net returns."""
    traded = daily[~np.isnan(daily["spread"])]
    wealth = np.cumsum(np.r_[0, traded["net"]])
    turnover = _mean(traded["turnover"])
    return {
        "days": len(daily),
        **{name: _mean(daily[name], daily["labelled"]) for name in ("log_loss", "accuracy", "majority")},
        "rank_ic": _mean(daily["rank_ic"]),
        "sharpe": sharpe(traded["spread"]),
        "net_sharpe": sharpe(traded["net"]),
        "turnover": turnover,
        "break_even_bp": float(traded["feasible"].mean() / turnover / BASIS_POINT) if turnover else None,
        "drawdown": float((np.maximum.accumulate(wealth) - wealth).max()) if len(traded) else None,
        "long_sharpe": sharpe(traded["long"]),
        "short_sharpe": sharpe(traded["short"]),
    }


def sharpe(returns: np.ndarray) -> float | None:
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0
    return float(returns.mean() / deviation) if deviation > 0 else None


def _mean(values: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    known = ~np.isnan(values)
    if not known.any():
        return None
    return float(np.average(values[known], weights=None if weights is None else weights[known]))
