"""A simulated market with an edge of known size."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stocktune.errors import InputError

_STOCKS_PER_SECTOR = 20
_MOST_ROWS = 50_000_000
_MARKET_SHARE, _SECTOR_SHARE = 0.1, 0.15  # of a return's variance


@dataclass(frozen=True, eq=False)
class Simulation:
    bars: pd.DataFrame  # date, code, open, high, low, close, volume; suspended days have volume 0
    sectors: pd.DataFrame  # code, sector
    options: pd.DataFrame  # the JPX layout, one put and one call a day
    edge: pd.DataFrame  # date, code, score: the forecast that the edge was made from


def simulate(stocks: int = 200, days: int = 1000, signal: float = 0.1, seed: int = 0) -> Simulation:
    """`signal` is about the rank IC of the true edge: each day's edge adds that share of a deviation to the
    next two days' returns. It is 50% reversal of the day's own move, 25% its size, 25% the sector's move.
    """
    if stocks < 1 or days < 2 or stocks * days > _MOST_ROWS or days > 50_000:
        raise InputError(f"A simulation needs a stock or more, 2 to 50,000 days, and at most {_MOST_ROWS:,} rows.")
    if not 0 <= signal <= 0.5 or seed < 0:
        raise InputError(f"The signal should be from 0 to 0.5 and the seed 0 or more, got {signal} and {seed}.")
    rng = np.random.default_rng(seed)
    sector = rng.permutation(stocks) % max(2, stocks // _STOCKS_PER_SECTOR)
    moves, edge = _moves(rng, sector, days, signal)
    turbulence = np.exp(0.2 * _slow_noise(rng, days))
    volatility = rng.uniform(0.012, 0.028, stocks) * turbulence[:, None]

    listed = np.arange(days)[:, None] >= np.where(rng.random(stocks) < 0.1, rng.integers(0, days, stocks), 0)
    listed &= np.arange(days)[:, None] <= np.where(rng.random(stocks) < 0.03, rng.integers(0, days, stocks), days)
    halts = np.cumsum(rng.random((days + 5, stocks)) < 0.002, axis=0)
    traded = halts[5:] == halts[:-5]
    returns = np.where(traded, moves * volatility, 0)
    close = rng.uniform(50, 500, stocks) * np.cumprod(1 + returns, axis=0)
    open_ = close / (1 + 0.7 * returns + traded * 0.3 * volatility * rng.standard_normal(close.shape))
    reach = 1 + traded * 0.4 * volatility * np.abs(rng.standard_normal((2, days, stocks)))
    volume = rng.lognormal(12, 1, stocks) * rng.lognormal(0.2 * np.abs(moves), 0.3) + 1

    dates = pd.bdate_range("2015-01-05", periods=days)
    codes = np.array([f"S{number:05}" for number in range(1, stocks + 1)])
    day, stock = np.nonzero(listed)
    keys = {"date": dates[day], "code": codes[stock]}
    prices = {
        "open": open_,
        "high": np.maximum(open_, close) * reach[0],
        "low": np.minimum(open_, close) / reach[1],
        "close": close,
    }
    columns = {name: values[listed].round(4) for name, values in prices.items()}
    return Simulation(
        bars=pd.DataFrame({**keys, **columns, "volume": (volume * traded)[listed].astype(np.int64)}),
        sectors=pd.DataFrame({"code": codes, "sector": [f"Sector {number + 1}" for number in sector]}),
        options=pd.DataFrame(
            {
                "Date": dates.repeat(2),
                "Putcall": np.tile([1, 2], days),
                "BaseVolatility": (20 * turbulence).repeat(2).round(4),
                "TradingVolume": rng.lognormal(10, 0.3, 2 * days).astype(np.int64),
            }
        ),
        edge=pd.DataFrame({**keys, "score": edge[listed]})[traded[listed]],
    )


def _moves(rng: np.random.Generator, sector: np.ndarray, days: int, signal: float) -> tuple[np.ndarray, np.ndarray]:
    """(days, stocks) returns in units of their deviation, and each day's edge."""
    moves = (
        np.sqrt(_MARKET_SHARE) * rng.standard_normal((days, 1))
        + np.sqrt(_SECTOR_SHARE) * rng.standard_normal((days, sector.max() + 1))[:, sector]
        + np.sqrt(1 - _MARKET_SHARE - _SECTOR_SHARE) * rng.standard_normal((days, len(sector)))
    )
    edge = np.zeros_like(moves)
    for day, today in enumerate(moves):
        today += signal * edge[max(day - 2, 0) : day].sum(axis=0)
        of_sector = np.bincount(sector, today)[sector] / np.bincount(sector)[sector]
        linear, nonlinear = _standard(of_sector - today), _standard(np.minimum(np.abs(today), 2))
        edge[day] = np.sqrt(0.5) * linear + 0.5 * nonlinear + 0.5 * _standard(of_sector)
    return moves, edge


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(values.std(), 1e-9)


def _slow_noise(rng: np.random.Generator, days: int) -> np.ndarray:
    return np.convolve(rng.standard_normal(days + 39), np.ones(40) / np.sqrt(40), mode="valid")
