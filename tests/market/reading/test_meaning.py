from datetime import date

import numpy as np
import pandas as pd
import pytest

from stocktune.errors import InputError
from stocktune.market.reading import check_market
from tests.market.reading.samples import PRICES, market, panel, read, returns, stock

# A two-for-one split on the third day and a dividend of 1 on the fifth, on which the price did not move.
CLOSES = [100, 102, 52.02, 50, 49, 49]
TRUE_RETURNS = [0.02, 0.02, 50 / 52.02 - 1, 0, 0]
CUMULATIVE = np.array([1, 1, 2, 2, 2 / 0.98, 2 / 0.98])


@pytest.mark.parametrize(
    ("code_header", "columns"),
    [
        ("code", {"Adj Close": CLOSES * CUMULATIVE / 7}),
        ("code", {"pre_close": [90, 100, 51, 52.02, 49, 49]}),
        ("code", {"adj_factor": CUMULATIVE}),
        ("code", {"AdjustmentFactor": CUMULATIVE * 3}),
        ("SecuritiesCode", {"AdjustmentFactor": [1, 0.5, 1, 0.98, 1, 1]}),
        ("Code", {"AdjustmentFactor": [1, 1, 0.5, 1, 0.98, 1]}),
        ("Code", {"AdjustmentFactor": [1, 1, 0.5, 1, 0.98, 1], "AdjustmentClose": CLOSES * CUMULATIVE}),
        ("code", {"splitFactor": [1, 1, 2, 1, 1, 1], "divCash": [0, 0, 0, 0, 1, 0]}),
        ("tic", {"ajexdi": [2, 2, 1, 1, 1, 1], "trfd": [1, 1, 1, 1, 1 / 0.98, 1 / 0.98]}),
        ("PERMNO", {"RET": ["C", *map(str, TRUE_RETURNS)], "CFACPR": [2, 2, 1, 1, 1, 1]}),
        ("code", {"涨跌额": ["--", 2, 1.02, -2.02, 0, 0], "splitFactor": [1, 1, 2, 1, 1, 1]}),
        ("code", {"adj_factor": 1 / CUMULATIVE}),
    ],
)
def test_returns_across_splits_and_dividends(code_header, columns):
    frame = stock(CLOSES, volume=[1000, 1000, 2000, 2000, 2000, 2000], **columns)
    bars = read(frame.rename(columns={"code": code_header}))
    np.testing.assert_allclose(returns(bars), TRUE_RETURNS, rtol=1e-12, atol=0)
    np.testing.assert_allclose(bars.high / bars.close, 1.01)
    assert bars.close[:2].tolist() == CLOSES[:2]
    assert bars.volume[:4] == pytest.approx(1000)
    assert not bars.broken.any()


def test_a_large_factor_shows_which_side_it_is_on():
    for factors in ([1, 0.5, 1, 1], [1, 1, 0.5, 1]):
        assert returns(read(stock(CLOSES[:4], AdjustmentFactor=factors))) == pytest.approx(TRUE_RETURNS[:3])


def test_a_factor_on_a_day_without_trading_still_counts():
    frame = stock([100, np.nan, 51], AdjustmentFactor=[1, 0.5, 1]).rename(columns={"code": "SecuritiesCode"})
    assert returns(read(frame)) == pytest.approx([0.02])


def test_prices_that_are_adjusted_already_are_not_adjusted_again():
    assert returns(read(stock([50, 51, 51], adj_factor=[1, 2, 2]))) == pytest.approx([0.02, 0])


def test_one_split_shows_that_the_dividends_are_in_the_prices_too():
    found = market(stock(CLOSES * CUMULATIVE, adj_factor=CUMULATIVE))
    assert returns(found.bars) == pytest.approx(TRUE_RETURNS)
    assert "Noted factor columns that the prices include already: 1." in found.summary


def test_check_says_when_prices_are_taken_as_adjusted():
    for columns, taken in (({}, True), ({"adj_factor": CUMULATIVE}, False)):
        report = check_market(frames={"bars": stock(CLOSES, **columns)}).report.set_index("action")
        assert ("taken as adjusted already" in report.loc["adjusted", "detail"]) == taken


def test_an_adjusted_close_fetched_day_by_day_hides_no_split():
    frame = stock([110, 110, 101], AdjustmentFactor=[1, 1, 1 / 1.1], AdjustmentClose=[110, 110, 101])
    assert returns(read(frame)) == pytest.approx([0, 0.01])


@pytest.mark.parametrize(
    "columns",
    [
        {"Dividends": [0, 0, 1], "Stock Splits": [0, 0, 1.1]},
        {"ret": [0.02, -0.02, 0.5]},
        {"涨跌(%)": [0, 2, -1.96]},
        {"涨跌额": [0, 0.1, -0.1]},
        {"涨跌": ["↑0", "↑1", "↓1"]},
    ],
)
def test_columns_that_only_look_like_adjustments_change_nothing(columns):
    assert read(stock([50, 51, 50], **columns)).close.tolist() == [50, 51, 50]


def test_adjusted_prices_alone_take_no_dividend():
    frame = stock([50, 51, 46], divCash=[0, 0, 5]).rename(columns={name: f"adj_{name}" for name in PRICES})
    assert read(frame).close.tolist() == [50, 51, 46]


def test_rounding_in_an_adjusted_close_adds_no_noise():
    close = (10 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, 300)))).round(2)
    factor = np.where(np.arange(300) < 200, 0.3137, 0.3237)
    found = returns(read(stock(close, adj_close=(close * factor).round(2))))
    raw = close[1:] / close[:-1] - 1
    assert np.flatnonzero(np.abs(found - raw) > 1e-12).tolist() == [199]
    assert found[199] == pytest.approx((1 + raw[199]) * 0.3237 / 0.3137 - 1, abs=0.004)


def test_suspensions_and_filler_days_are_not_trading_days():
    frame = panel([f"S{number:02}" for number in range(30)]).assign(tradestatus=1)
    day = frame.groupby("code").cumcount()
    frame.loc[(day == 1) & (frame["code"] != "S00"), "volume"] = 0  # a holiday with one stray row
    frame.loc[day == 4, [*PRICES, "volume"]] = frame.loc[day == 3, [*PRICES, "volume"]].to_numpy()
    frame.loc[(day == 6) & (frame["code"] == "S01"), "tradestatus"] = 0
    frame.loc[frame["code"] == "S29", "volume"] = 0
    found = market(frame)
    assert [str(day)[-2:] for day in found.bars.calendar] == ["07", "09", "10", "14", "15", "16"]
    assert np.bincount(found.bars.stock).tolist() == [6, 5, *[6] * 27]
    assert "Dropped stocks that never traded: 1 (S29)." in found.summary


def test_a_bar_may_repeat_once_but_a_filled_suspension_goes():
    frame = stock([10, 10, 11, 11, 11, 11, 12], volume=500)
    assert read(frame).close.tolist() == [10, 10, 11, 11, 12]


def test_a_bad_open_high_or_low_is_repaired_and_a_stray_close_dropped():
    frame = stock([10.0] * 7)
    frame.loc[1, "open"], frame.loc[2, "high"], frame.loc[3, "low"], frame.loc[4, "close"] = (
        0,
        1010,
        10.05,
        17,
    )
    frame.loc[5, ["open", "high", "low"]] *= 3
    bars = read(frame)
    assert bars.close.tolist() == [10] * 6
    assert bars.open[1] == bars.high[2] == bars.high[4] == bars.low[4] == 10
    assert bars.low[3] == pytest.approx(9.98)


def jump(move, code="AAA", start="2019-01-07", surge=1.0, spread=0.01, pause=0, close_at=None):
    """A stock that moves once on its 26th row, beside another that never pauses."""
    frame = stock([10.0] * 25 + [10 * (1 + move)] * 3, code, start)
    close = frame.loc[25, "close"]
    frame.loc[25, ["open", "high", "low"]] = close, close * (1 + spread), close * (1 - spread)
    if close_at:
        frame.loc[25, close_at] = close
    frame.loc[25, "volume"] *= surge
    frame.loc[25:, "date"] += pd.offsets.BDay(pause)
    return read(pd.concat([frame, stock([5.0] * (28 + pause), "~", start)]))


@pytest.mark.parametrize(
    "case",
    [
        {"move": -0.49, "surge": 2},
        {"move": -0.665, "surge": 3},
        {"move": -1 / 3, "surge": 1.5},
        {"move": -0.9, "surge": 10, "pause": 2},
        {"move": 1.02, "surge": 0.5},
        {"move": -0.5, "surge": 12},
        {"move": 1.0, "surge": 5},
        {"move": -0.8, "surge": 9, "pause": 15},
        {"move": 9, "surge": 0.3, "pause": 15},
        {"move": 11.6},
        {"move": 1.5},
        {"move": 99, "pause": 300},
        {"move": -0.23, "code": "sh.600033"},
        {"move": -0.13, "code": "000651.SZ"},
        {"move": -0.16, "code": "sz.300001"},
    ],
)
def test_unexplained_splits_make_no_return(case):
    bars = jump(**case)
    assert np.flatnonzero(bars.broken).tolist() == [25]
    assert bars.close[:28].tolist() == [10] * 28


@pytest.mark.parametrize(
    "case",
    [
        {"move": -0.5, "surge": 40},
        {"move": -0.5, "spread": 0.15},
        {"move": -0.5, "spread": 0.06, "pause": 15},
        {"move": 1.0, "surge": 40},
        {"move": -0.42},
        {"move": -0.58},
        {"move": -0.85, "surge": 60, "spread": 0.2},
        {"move": 4, "surge": 300},
        {"move": 0.6, "spread": 0, "surge": 0.1, "code": "8103"},
        {"move": -1 / 3, "spread": 0, "code": "4592"},
        {"move": 5, "pause": 250, "code": "sh.600033"},
        {"move": -0.19, "pause": 1, "code": "sh.600033"},
        {"move": -0.125, "close_at": "low", "code": "sh.600033"},
        {"move": 0.3, "spread": 0.15, "code": "sh.600033"},
        {"move": -0.25, "start": "1995-01-02", "code": "sh.600033"},
        {"move": -0.19, "start": "2021-01-04", "code": "sz.300001"},
        {"move": -0.19, "code": "sh.688001"},
        {"move": 0.29, "code": "830799.BJ"},
        {"move": -0.25, "code": "000660"},
    ],
)
def test_real_moves_stay(case):
    bars = jump(**case)
    assert not bars.broken.any()
    assert returns(bars)[24] == pytest.approx(case["move"])


def test_a_bad_tick_makes_no_return_either_way():
    for tick in (1000, 20.5):
        bars = read(stock([10, 10, tick, 11.2, 11.2 * 1.05]))
        assert bars.broken.tolist() == [False, False, True, True, False]
        assert returns(bars) == pytest.approx([0, 0, 0, 0.05])


@pytest.mark.parametrize(("times", "extreme"), [(2, "high"), (0.5, "low")])
def test_a_wrong_close_that_stretches_the_range_is_told_by_its_volume(times, extreme):
    frame = stock([10.0] * 4)
    frame.loc[2, ["close", extreme]] *= times
    assert returns(read(frame)).tolist() == [0, 0, 0]
    frame.loc[2, "volume"] *= 10
    assert returns(read(frame))[1] == times - 1


@pytest.mark.parametrize(
    ("case", "limit"),
    [
        ({"move": 0.1, "close_at": "high", "code": "sh.600033"}, 1),
        ({"move": -0.098, "close_at": "low", "code": "sh.600033"}, -1),
        ({"move": 0.1, "code": "sh.600033"}, 0),
        ({"move": 0.05, "spread": 0, "code": "sh.600033"}, 1),
        ({"move": 0.05, "close_at": "high", "code": "sh.600033"}, 0),
        ({"move": 0.1, "close_at": "high", "code": "sz.300001"}, 1),
        ({"move": 0.1, "close_at": "high", "code": "sz.300001", "start": "2021-01-04"}, 0),
        ({"move": 0.2, "close_at": "high", "code": "sh.688001"}, 1),
        ({"move": 0.1, "close_at": "high", "code": "6001"}, 0),
        ({"move": 0.1, "close_at": "high"}, 0),
        ({"move": -0.2, "spread": 0, "code": "130A"}, -1),
        ({"move": 0.03, "spread": 0}, 0),
    ],
)
def test_limit_days(case, limit):
    bars = jump(**case)
    assert (bars.limit[25], np.count_nonzero(bars.limit)) == (limit, abs(limit))


def test_st_shares_stop_at_five_percent():
    frame = stock([10, 10.5, 11.025], "sh.600033", isST=[0, 1, 0])
    assert read(frame.assign(high=frame["close"])).limit.tolist() == [0, 1, 0]


def test_bare_codes_are_chinese_once_prices_or_headers_show_it():
    def rises(*moves):
        frame = stock(10 * np.cumprod([1, *moves, 0.77]), "000651")
        return frame.assign(high=frame["close"])

    assert read(rises(*[1.1] * 6)).broken[-1]
    assert not read(rises(1.12, 1.13, *[1.1] * 6)).broken.any()
    assert read(rises(1.01).rename(columns={"close": "收盘"})).broken[-1]


def test_prices_adjusted_by_subtraction_are_refused_with_the_cure():
    frame = stock([10, 9.7, 9.8, 10, 10.4, 11], "600033")
    frame[PRICES] -= 10
    with pytest.raises(InputError, match=r"600033.*no true returns.*another adjustment mode"):
        read(frame)
    report = check_market(frames={"bars": frame}).report.set_index("action")
    assert "another adjustment mode" in report.loc["unusable", "detail"]
    assert len(read(stock([-5, -5.1, -5.2, 10, 10.1])).day) == 2


def test_a_stock_that_keeps_passing_its_limit_is_named():
    summary = market(stock([1, 1.3] * 6, "sh.600033")).summary
    assert "Noted stocks with too many such jumps to trust their adjustment: 1 (sh.600033)." in summary


def test_the_plain_counts_make_one_sentence(tmp_path):
    for code in ("AAA", "BBB"):
        stock([10, 11, 12], code, volume=[5, 0, 7]).to_csv(tmp_path / f"{code}.csv")
    (tmp_path / "list.csv").write_text("code,sector\nAAA,x\nBBB,x\n")
    assert market(tmp_path, sectors=tmp_path / "list.csv").summary[0] == (
        "Read 6 rows from 2 files and kept 4: 2 stocks, 2 trading days (2019-01-07 to 2019-01-09) "
        'and 1 group in "sector".'
    )


def test_rows_after_the_end_are_not_looked_at():
    frame = pd.concat([stock([10, 11, 12]), stock([13], start="2019-01-09"), stock([1], "LATE", "2019-01-09")])
    bars = read(frame, date(2019, 1, 8))
    assert (bars.codes.tolist(), bars.close.tolist()) == (["AAA"], [10, 11])
    with pytest.raises(InputError, match="no dated rows up to 2018-01-01"):
        read(frame, date(2018, 1, 1))
