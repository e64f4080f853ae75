"""Properties of cleaning, on random markets full of every kind of dirt."""

import numpy as np
import pandas as pd
import pytest

from stocktune.market.reading import check_market
from tests.market.reading.samples import PRICES, assert_same, read, stock

CODES = ["000651", "600033", "300001", "sh.688001", "sz.000001", "7203", "AAPL"]
DAYS = pd.bdate_range("2020-06-01", periods=120)
SOURCES = ["none", "adj_close", "pre_close", "adj_factor", "AdjustmentFactor", "splitFactor", "DlyRet"]


def dirty_stock(code, source, rng):
    def sometimes(share):
        return rng.random(len(DAYS)) < share

    move = np.where(sometimes(0.15), rng.choice([0.9, 1.1], len(DAYS)), rng.normal(1, 0.02, len(DAYS)))
    move = np.where(sometimes(0.04), rng.choice([0.1, 0.5, 0.6, 0.8, 2, 3], len(DAYS)), move)
    event = np.where(sometimes(0.04), rng.choice([0.5, 0.97], len(DAYS)), 1)
    close = 100 * np.cumprod(move * event)
    frame = stock(close, code, DAYS[0], volume=rng.lognormal(9, 1, len(DAYS)))
    frame["high"] = np.where(move == 1.1, close, frame["high"])
    frame["low"] = np.where(move == 0.9, close, frame["low"])
    frame[source] = {
        "none": 0,
        "adj_close": close / np.cumprod(event),
        "pre_close": close / move,
        "adj_factor": 3 / np.cumprod(event),
        "AdjustmentFactor": event,
        "splitFactor": 1 / event,
        "DlyRet": move - 1,
    }[source]
    frame.loc[sometimes(0.02), PRICES] *= 100
    frame.loc[sometimes(0.02), "close"] *= 3
    frame.loc[sometimes(0.02), "open"] = 0
    frame.loc[sometimes(0.05), "volume"] = 0
    frame.loc[sometimes(0.03), [*PRICES, "volume"]] = np.nan
    pause = rng.integers(len(DAYS))
    return frame.drop(index=range(pause, pause + rng.integers(25)), errors="ignore")[rng.integers(30) :]


def dirty_market(source, seed):
    rng = np.random.default_rng(seed)
    return pd.concat([dirty_stock(code, source, rng) for code in CODES], ignore_index=True)


def as_frame(bars):
    columns = {name: getattr(bars, name) for name in (*PRICES, "volume", "broken", "limit")}
    return pd.DataFrame({"code": bars.codes[bars.stock], "date": bars.calendar[bars.day], **columns})


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("seed", range(4))
def test_later_days_change_nothing(source, seed):
    frame, other = dirty_market(source, seed), dirty_market(source, seed + 100)
    whole = as_frame(read(frame))
    assert whole["broken"].any() and whole["limit"].any()
    # A day on which a break falls is the hardest place to cut.
    for last in (DAYS[20 + 20 * seed], *whole.loc[whole["broken"], "date"].sample(2, random_state=seed)):
        past = frame[frame["date"] <= last]
        expected = whole[whole["date"] <= last].reset_index(drop=True)
        for future in (frame[:0], other[other["date"] > last]):
            found = as_frame(read(pd.concat([past, future])))
            pd.testing.assert_frame_equal(
                found[found["date"] <= last].reset_index(drop=True), expected, check_exact=True
            )
        assert_same(read(frame, last.date()), read(past))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("seed", range(2))
def test_rescaling_a_stock_changes_no_decision(source, seed):
    frame = dirty_market(source, seed)
    rng = np.random.default_rng(seed)
    price, volume = (dict(zip(CODES, rng.lognormal(0, 3, len(CODES)), strict=True)) for _ in range(2))

    def rescaled(rows):
        columns = {
            name: rows[name] * rows["code"].map(price) for name in (*PRICES, "adj_close", "pre_close") if name in rows
        }
        return rows.assign(**columns, volume=rows["volume"] * rows["code"].map(volume))

    pd.testing.assert_frame_equal(as_frame(read(rescaled(frame))), rescaled(as_frame(read(frame))), rtol=1e-9, atol=0)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("seed", range(4))
def test_clean_bars_are_sound_and_stay_as_they_are(source, seed):
    checked = check_market(frames={"bars": dirty_market(source, seed)})
    bars = checked.market.bars
    assert (bars.low > 0).all() and np.isfinite(bars.high).all() and (bars.volume > 0).all()
    assert (bars.low <= np.minimum(bars.open, bars.close)).all()
    assert (bars.high >= np.maximum(bars.open, bars.close)).all()
    breaks = np.flatnonzero(bars.broken)
    assert (bars.close[breaks] == bars.close[breaks - 1]).all()
    again = check_market(frames={"bars": checked.clean_bars()})
    pd.testing.assert_frame_equal(again.clean_bars(), checked.clean_bars(), check_exact=True)
