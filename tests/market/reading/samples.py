"""Small made-up markets, and short ways to read them."""

from dataclasses import fields

import numpy as np
import pandas as pd

from stocktune.market.bars import Bars
from stocktune.market.reading import read_market
from stocktune.spec import DataSpec

PRICES = ["open", "high", "low", "close"]
COLUMNS = ["date", "code", *PRICES, "volume"]


def stock(closes, code="AAA", start="2019-01-07", **columns):
    """A quiet stock: each day trades within 1% of its close, on steady volume."""
    close = np.array(closes, float)
    frame = pd.DataFrame({"date": pd.bdate_range(start, periods=len(close)), "code": code})
    frame = frame.assign(open=close * 0.998, high=close * 1.01, low=close * 0.99, close=close)
    return frame.assign(**{"volume": 1000.0 + np.arange(len(close)), **columns})


def panel(codes=("000651", "600033"), days=8, seed=0):
    """Two decimals, prices on both sides of 1,000, and days on both sides of the 12th."""
    rng = np.random.default_rng(seed)
    walks = 990 * np.exp(np.cumsum(rng.normal(0.004, 0.01, (len(codes), days)), axis=1))
    frames = [
        stock(walk, code, volume=rng.integers(1, 900, days) * 10_000) for code, walk in zip(codes, walks, strict=True)
    ]
    return pd.concat(frames, ignore_index=True).round(dict.fromkeys(PRICES, 2))


def market(source, end=None, **settings):
    if isinstance(source, pd.DataFrame):
        return read_market(DataSpec(**settings), end, {"bars": source})
    return read_market(DataSpec(bars=source, **settings), end)


def read(source, end=None, **settings):
    return market(source, end, **settings).bars


def written(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def returns(bars, code=None):
    close = bars.close if code is None else bars.close[bars.codes[bars.stock] == code]
    return close[1:] / close[:-1] - 1


def assert_holds(bars, frame):
    """`bars` are exactly the rows of a frame that is sorted by code and date."""
    assert bars.codes[bars.stock].tolist() == frame["code"].tolist()
    np.testing.assert_array_equal(bars.calendar[bars.day], frame["date"].to_numpy("datetime64[D]"))
    for name in (*PRICES, "volume"):
        np.testing.assert_allclose(getattr(bars, name), frame[name], rtol=1e-14)


def assert_same(bars, other):
    for field in fields(Bars):
        np.testing.assert_equal(getattr(bars, field.name), getattr(other, field.name), err_msg=field.name)
