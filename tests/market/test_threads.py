"""Stocks are cleaned and given features in blocks, on threads. No stock may notice its neighbours."""

import numpy as np
import pandas as pd
import pytest

from stocktune.market.encoding import fit_panel
from stocktune.market.reading import read_market
from stocktune.market.simulator import simulate
from stocktune.market.threads import in_parallel, one_ahead
from stocktune.spec import DataSpec


@pytest.fixture(autouse=True)
def threads_for_any_size(monkeypatch):
    monkeypatch.setattr("stocktune.market.threads._ROWS_WORTH_A_THREAD", 1)
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 3)


def ragged_bars(seed):
    """Histories of every length, with bad ticks anywhere in them, and both Chinese and other codes."""
    random, stocks = np.random.default_rng(seed), []
    for number, (_, bars) in enumerate(simulate(stocks=16, days=400, seed=seed).bars.groupby("code")):
        bars = bars.iloc[-random.integers(1, 400) :].copy() if number > 5 else bars.copy()
        ticks = np.unique([0, 1, -1, *random.integers(len(bars), size=2)]) % len(bars)
        bars.loc[bars.index[np.unique(ticks)], ["open", "high", "low", "close"]] *= random.choice([0.5, 100])
        stocks.append(bars.assign(code=f"sh.6000{number:02}" if number % 2 else f"X{number}"))
    return pd.concat(stocks, ignore_index=True)


@pytest.mark.parametrize("seed", range(3))
def test_blocks_give_what_single_stocks_do(seed, monkeypatch, tmp_path):
    ragged_bars(seed).to_parquet(tmp_path / "bars.parquet")
    monkeypatch.setattr("stocktune.market.reading.formats._BATCH_ROWS", 1000)

    def prepared(block_rows):
        monkeypatch.setenv("STOCKTUNE_CACHE", str(tmp_path / f"cache-{block_rows}"))
        monkeypatch.setattr("stocktune.market.reading.cleaning._BLOCK_ROWS", block_rows)
        monkeypatch.setattr("stocktune.market.features._BLOCK_ROWS", block_rows)
        market = read_market(DataSpec(bars=str(tmp_path / "bars.parquet")))
        bars, features = market.bars, fit_panel(market, range(250), ["rich", "post-raw"])[0].features
        assert bars.broken.sum() > 16
        return {"summary": market.summary, "close": bars.close, "broken": bars.broken, "limit": bars.limit, **features}

    np.testing.assert_equal(prepared(2000), prepared(1))


def test_results_keep_their_order_and_errors_reach_the_caller():
    assert in_parallel(lambda number: 12 // number, [1, 2, 3, 4], rows=4) == [12, 6, 4, 3]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda number: 12 // number, [1, 0, 3], rows=3)
    quotients = one_ahead(12 // number for number in [1, 2, 0])
    assert [next(quotients), next(quotients)] == [12, 6]
    with pytest.raises(ZeroDivisionError):
        next(quotients)
