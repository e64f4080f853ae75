"""Small markets for tests."""

import numpy as np
import pandas as pd

from stocktune.market.bars import Bars
from stocktune.market.dataset import prepare
from stocktune.market.periods import Outcomes
from stocktune.market.reading import read_market
from stocktune.spec import TASKS, DataSpec, LabelSpec, load_spec


def bars_of(closes, broken=(), limits=None):
    """Bars from (days, stocks) closes, NaN where a stock did not trade. Marks are given by (day, stock)."""
    closes = np.array(closes, float).reshape(len(closes), -1)
    stock, day = np.nonzero(~np.isnan(closes.T))
    close, cells = closes[day, stock], list(zip(day, stock, strict=True))
    return Bars(
        np.array([f"S{number:04}" for number in range(closes.shape[1])]),
        np.datetime64("2020-01-01") + np.arange(len(closes)),
        stock.astype(np.int32),
        day.astype(np.int32),
        *(4 * [close]),
        np.ones(len(close)),
        np.array([cell in broken for cell in cells]),
        np.array([(limits or {}).get(cell, 0) for cell in cells], np.int8),
    )


def period_of(bars, days, **labels):
    return Outcomes(bars, LabelSpec(**labels)).period(np.flatnonzero(np.isin(bars.day, days)))


def market_of(simulation, bars=None, sectors=True, **data):
    frames = {"bars": simulation.bars if bars is None else bars, "options": simulation.options}
    return read_market(DataSpec(**data), None, frames | ({"sectors": simulation.sectors} if sectors else {}))


def prepared_of(market, feature_sets=("rich",), **flags):
    return prepare(market, load_spec(**flags), TASKS, feature_sets)


def with_another_future(bars, last_kept_day, seed=0):
    """Other prices and volumes after that day, some rows and one stock gone, and a new stock that sorts first."""
    random = np.random.default_rng(seed)
    past, future = bars[bars.date <= last_kept_day], bars[bars.date > last_kept_day].copy()
    future[["open", "high", "low", "close"]] *= random.uniform(0.97, 1.03, (len(future), 1))
    future["volume"] = future.volume * random.integers(1, 4, len(future))
    listing = future[future.code == future.code.iloc[0]].assign(code="A00000")
    future = future[(random.random(len(future)) < 0.95) & (future.code != future.code.iloc[1])]
    return pd.concat([past, future, listing], ignore_index=True)
