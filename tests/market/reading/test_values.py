from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pytest

from stocktune.errors import InputError
from stocktune.market.reading import match_codes
from stocktune.market.reading.codes import code_from_path
from tests.market.reading.samples import PRICES, assert_holds, panel, read, stock, written

PANEL = panel()


def dated(frame, spelling):
    return frame.assign(date=frame["date"].dt.strftime(spelling))


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "%Y%m%d",
            "%Y%m%d.0",
            "%Y/%-m/%-d",
            "%Y.%m.%d",
            "%Y年%-m月%-d日",
            "%Y/%m/%d(月)",
            " %Y-%m-%d ",
            "'%Y-%m-%d",
        ),
        *("%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%m-%y", "%y/%m/%d", "%m/%d/%Y 12:00:00 AM"),
        *("%d-%b-%y", "%b %d, %Y", "%-d %B %Y", "%A, %B %-d, %Y", "%d%b%Y", "%Y%m%d150000"),
        *("%Y-%m-%d 0:00:00", "%Y-%m-%dT00:00:00+09:00", "%Y-%m-%d 23:30:00-05:00", "%Y-%m-%dT15:00:00.000Z"),
    ],
)
def test_date_spellings(tmp_path, spelling):
    assert_holds(read(written(tmp_path / "bars.csv", dated(PANEL, spelling).to_csv(index=False))), PANEL)


def test_dates_as_numbers():
    days = PANEL["date"].to_numpy("datetime64[D]").astype(int)
    for numbers in (
        days + 25569,
        days + 25569.625,
        days * 86_400,
        days * 86_400_000,
        dated(PANEL, "%Y%m%d")["date"].astype(int),
    ):
        assert_holds(read(PANEL.assign(date=numbers)), PANEL)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Asia/Shanghai", "Asia/Kolkata", "America/New_York"])
def test_local_midnight_written_in_utc_keeps_its_day(zone):
    utc = PANEL["date"].dt.tz_localize(zone).dt.tz_convert("UTC")
    for dates in (utc, utc.dt.tz_localize(None), utc.astype(str), utc.dt.as_unit("ms").astype("int64")):
        assert_holds(read(PANEL.assign(date=dates)), PANEL)


def test_local_date_spellings():
    for spelling in ("108/01/%d", "%Y-%m-%d,一"):
        assert_holds(read(dated(PANEL, spelling)), PANEL)
    assert str(read(stock([1], date="01. Mrz 19")).calendar[0]) == "2019-03-01"


def test_day_and_month_are_never_guessed():
    early = panel(days=4)
    with pytest.raises(InputError, match=r'row 1: "07/01/2019" could have the day or the month first.*date_order'):
        read(dated(early, "%d/%m/%Y"))
    assert_holds(read(dated(early, "%d/%m/%Y"), date_order="day-first"), early)
    assert_holds(read(dated(early, "%m/%d/%Y"), date_order="month-first"), early)
    with pytest.raises(InputError, match='row 6: "date" should be a month-first date, got "14/01/2019"'):
        read(dated(PANEL, "%d/%m/%Y"), date_order="month-first")
    with pytest.raises(InputError, match=r"has the day first, but .* has the month first"):
        read(pd.concat([dated(PANEL[:8], "%d/%m/%Y"), dated(PANEL[8:], "%m/%d/%Y")]))
    with pytest.raises(InputError, match='got "2019-02-30"'):
        read(stock([1, 1], date=["2019-02-28", "2019-02-30"]))


def test_one_file_proves_the_order_for_a_folder(tmp_path):
    written(tmp_path / "a.csv", dated(PANEL[:4], "%d/%m/%Y").to_csv(index=False))
    written(tmp_path / "b.csv", dated(PANEL[4:], "%d/%m/%Y").to_csv(index=False))
    assert_holds(read(tmp_path), PANEL)


def test_dates_half_swapped_by_a_spreadsheet_are_refused():
    frame = stock(np.full(30, 10.0))
    swapped = [day.strftime("%Y-%d-%m" if day.day <= 12 else "%d/%m/%Y") for day in frame["date"]]
    with pytest.raises(InputError, match="swapped their day and month"):
        read(frame.assign(date=swapped))


def european(number):
    return number.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("price", "volume"),
    [
        ("{:,.2f}".format, "{:,}".format),
        ("${:,.2f}".format, lambda shares: f"{shares / 1e6:g}M"),
        ("HK$ {:.2f}".format, lambda shares: f"{shares / 1e3:,g}K"),
        ("{:.2f}元".format, lambda shares: f"{shares / 1e4:g}万"),
        ("¥{:.3f}".format, "{:.2E}".format),
        ('="{:.2f}"'.format, lambda shares: f"{shares:,}".replace(",", "'")),
        (lambda price: european(f"{price:,.2f} €"), lambda shares: european(f"{shares:,}")),
        (lambda price: european(f"{price:.3f}"), str),
        (
            lambda price: european(f"{price:,.2f}".replace(",", "\u00a0")),
            lambda shares: european(f"{shares / 1e6:g}M"),
        ),
        (lambda price: f"{price:.2f}".translate(str.maketrans("0123456789.", "０１２３４５６７８９．")), str),
    ],
)
@pytest.mark.parametrize("separator", [",", ";"])
def test_number_spellings(tmp_path, price, volume, separator):
    frame = PANEL.assign(**{name: PANEL[name].map(price) for name in PRICES}, volume=PANEL["volume"].map(volume))
    assert_holds(read(written(tmp_path / "bars.csv", frame.to_csv(index=False, sep=separator))), PANEL)


def test_a_mark_before_three_digits_is_read_by_the_rest_of_the_file(tmp_path):
    header = "date;open;high;low;close;volume\n2019-01-07;"
    assert read(written(tmp_path / "a.csv", header + "2,5;2,5;2,5;2,5;31.400")).volume.tolist() == [31_400]
    quoted = header.replace(";", ",") + '"2,734",' * 4 + '"31,400"'
    assert read(written(tmp_path / "a.csv", quoted)).close.tolist() == [2734]
    with pytest.raises(InputError, match=r'line 2: "open" should be a number with one reading, got "2,734"'):
        read(written(tmp_path / "a.csv", header + "2,734;" * 4 + "400"))


@pytest.mark.parametrize("blank", ["", "null", "None", "-", "--", "NaN", "N/A", "#VALUE!", "0", "-1", "inf"])
def test_a_blank_close_loses_the_row_and_a_blank_open_does_not(blank):
    frame = stock([10, 10.1, 10.2]).astype(str)
    frame.loc[0, "open"] = frame.loc[1, "close"] = blank
    bars = read(frame)
    assert (bars.close.tolist(), bars.open[0]) == ([10, 10.2], 10)


@pytest.mark.parametrize("cell", ["about 10", "10%", "10,5", "1.2.3", "####"])
def test_other_text_is_refused(cell):
    with pytest.raises(InputError, match=f'row 2: "close" should be a price, got "{cell}"'):
        read(stock([10, 10, 10]).assign(close=["10.25", cell, "10.5"]))


@pytest.mark.parametrize(
    ("spellings", "codes"),
    [
        (["651", "600033.0", "'002415", '="000001"'], ["000001", "000651", "002415", "600033"]),
        (["600033", "sh.600033", "600033.SH", "SH600033"], ["sh.600033"]),
        (["sh.000001", "sz.000001", "000001"], ["sh.000001", "sz.000001"]),
        (["sh.000001", "000001"], ["000001", "sh.000001"]),
        (["1301", "130A", "25935", "7203.T", "7203"], ["1301", "130A", "25935", "7203.T"]),
        (["NA", "NULL", "TRUE", "BRK.B", "T", "1E5"], ["1E5", "BRK.B", "NA", "NULL", "T", "TRUE"]),
    ],
)
def test_one_spelling_for_each_stock(tmp_path, spellings, codes):
    frame = stock(np.full(len(spellings), 10.0), spellings)
    assert read(written(tmp_path / "bars.csv", frame.to_csv(index=False))).codes.tolist() == codes


def test_the_file_name_restores_lost_zeros(tmp_path):
    assert read(written(tmp_path / "000651.csv", stock([1], 651).to_csv())).codes.tolist() == ["000651"]


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        (
            ["600033", "600033.SH", "SH#600033", "600033.XSHG", "sz.600033", "600034"],
            ["sh.600033"],
            [0, 0, 0, 0, -1, -1],
        ),
        (["000001", "1", "000001.SS", "000001.SZ"], ["sh.000001", "sz.000001"], [1, 1, 0, 1]),
        (["sh.000001", "sz.000001", "651.0"], ["000001", "000651"], [-1, 0, 1]),
        (["72030", "130A0", "6758.T"], ["130A", "6758", "7203"], [2, 0, 1]),
        (["7203", "2593"], ["25935", "72030"], [1, -1]),
        (["aapl", "BRK-B", "700", "BRK"], ["0700.HK", "AAPL", "BRK.B"], [1, 2, 0, -1]),
        (["TCS", "AAPL.O", "7203 JT Equity"], ["7203.T", "AAPL", "TCS.NS"], [2, 1, 0]),
        (["RIO", "VOD.L", "BHP.L", "BHP.AX"], ["BHP", "RIO.AX", "RIO.L", "VOD"], [-1, 3, -1, -1]),
        (["1001", "10010"], ["1001"], [0, -1]),
    ],
)
def test_match_codes(theirs, ours, expected):
    assert match_codes(theirs, np.array(ours)).tolist() == expected


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("SH#600036.txt", "SH#600036"),
        ("daily_600033.SH_20200101.csv.gz", "600033.SH"),
        ("600519贵州茅台.xlsx", "600519"),
        ("sh/000001.csv", "sh000001"),
        ("7203_2019.csv", "7203"),
        ("2002_2019.csv", "2002"),
        ("stock_2001.csv", "2001"),
        ("7203.T.csv", "7203.T"),
        ("AAPL (1).csv", "AAPL"),
        ("AAPL_2019-01-01_2020-01-01.csv", "AAPL"),
        ("AAPL_202103.csv", "AAPL"),
        ("AAPL_Daily_202103010000_202104230000.csv", "AAPL"),
        ("AAPL - Sheet1.csv", "AAPL"),
        ("NASDAQ_AAPL, 1D.csv", "NASDAQ_AAPL"),
        ("Quote-Equity-TCS-EQ-01-03-2021-to-23-04-2021.csv", "TCS"),
        ("STOCK_DAY_2330_202103.csv", "2330"),
        ("202103_600036.csv", "600036"),
        ("200012_QFQ.csv", "200012"),
        ("AAPL/daily.csv", "AAPL"),
        ("us/DAY.csv", "DAY"),
        ("DAY_daily.csv", "DAY"),
        ("BRK-B.csv", "BRK-B"),
        ("BRK_B.csv", "BRK_B"),
        ("BAJAJ-AUTO.csv", "BAJAJ-AUTO"),
        ("Some Bank Stock Price History.csv", "Some Bank"),
    ],
)
def test_code_from_path(path, code):
    assert code_from_path(PurePosixPath(path)) == code
