"""Sectors, options, scores, and the key of a market's content."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest

from stocktune.errors import InputError
from stocktune.market.reading import content_key, read_market, read_scores
from stocktune.market.reading import market as reading
from stocktune.spec import DataSpec
from tests.market.reading.samples import assert_same, market, panel, written

PANEL = panel(["000001", "000651", "600033"])


def groups(found):
    return {header: column.fillna("none").tolist() for header, column in found.sectors.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_sectors_meet_the_bars_under_any_spelling(tmp_path, encoding):
    text = "证券代码,名称,所属行业\nsh.000001,上证,指数\n651,格力,家用电器\n600033.SH,高速, 交通运输\n"
    found = market(PANEL, sectors=written(tmp_path / "sectors.csv", text, encoding))
    assert groups(found) == {"所属行业": ["none", "家用电器", "交通运输"]}
    assert "Noted stocks in no sector: 1 (000001)." in found.summary


def test_the_jpx_list_gives_its_industry_unless_more_is_asked_for(tmp_path):
    text = "SecuritiesCode,NewMarketSegment,17SectorCode,33SectorCode\n"
    text += "1301,Prime,1,50\n1305,,-,-\n1332,Prime,1,50.0\n"
    bars, path = panel(["1301", "1305", "1332"]), written(tmp_path / "list.csv", text)
    assert groups(market(bars, sectors=path)) == {"33SectorCode": ["50", "none", "50"]}
    found = market(bars, sectors=path, sector_columns="17SectorCode,NewMarketSegment")
    assert list(groups(found).items()) == [
        ("17SectorCode", ["1", "none", "1"]),
        ("NewMarketSegment", ["Prime", "none", "Prime"]),
    ]


def test_sectors_from_a_frame_with_codes_in_its_index():
    sectors = pd.DataFrame({"sector": ["a", None, "b"]}, index=["600033", "1", "651"])
    assert groups(read_market(DataSpec(), frames={"bars": PANEL, "sectors": sectors})) == {"sector": ["none", "b", "a"]}


def test_the_sector_file_may_lie_among_the_bars(tmp_path):
    written(tmp_path / "bars.csv", PANEL.to_csv())
    path = written(tmp_path / "list.csv", "code,sector,open,close\n651,a,1,1\n")
    assert groups(market(tmp_path, sectors=path)) == {"sector": ["none", "a", "none"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code,sector\n7203,cars\n", 'none of the stocks. Its codes look like "7203"'),
        ("code,name\n651,x\n", 'no column for "sector"'),
        (
            "code,sector\n651,a\n000651,a\nsz.000651,b\n",
            'line 4: 000651 is in "b", but .*line 2 has it in "a"',
        ),
    ],
)
def test_bad_sector_files(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        market(PANEL, sectors=written(tmp_path / "sectors.csv", text))


@pytest.mark.parametrize("session", ["WholeDayVolume", "DaySessionVolume"])
def test_options_by_contract(tmp_path, session):
    rows = [
        "2019-01-07,1,30,1,1,20",
        "2019-01-07,2,10,1,2,22",
        "2019-01-07,3,10,1,2,24",
        "2019-01-09,1,5,1,1,18",
    ]
    text = "\n".join([f"Date,OptionsCode,TradingVolume,{session},Putcall,BaseVolatility", *rows, rows[0]])
    options = market(PANEL, options=written(tmp_path / "options.csv", text)).options
    assert options.shape == (8, 3)
    np.testing.assert_allclose(options[:3], [[22, np.log(50), 1.5], [np.nan] * 3, [18, np.log(5), np.nan]])


def test_options_by_day():
    def options(*days):
        frame = pd.DataFrame({"date": days, "volatility": 20.0, "log_volume": 9.0, "put_call_ratio": range(len(days))})
        return read_market(DataSpec(), frames={"bars": PANEL, "options": frame}).options

    np.testing.assert_equal(options("2019-01-06", "2019-01-08")[:2], [[np.nan] * 3, [20, 9, 1]])
    with pytest.raises(InputError, match="has none of the bars' days"):
        options("2010-01-04")
    with pytest.raises(InputError, match="row 2: disagrees with an earlier row for 2019-01-08"):
        options("2019-01-08", "2019-01-08")


def test_daily_options_may_overlap_across_files(tmp_path):
    header = "date,volatility,log_volume,put_call_ratio\n"
    written(tmp_path / "first.csv", header + "2019-01-07,20,9,1\n2019-01-08,21,9,1\n")
    written(tmp_path / "second.csv", header + "2019-01-08,21,9,1\n2019-01-09,22,9,1\n")
    assert market(PANEL, options=tmp_path).options[:3, 0].tolist() == [20, 21, 22]


def test_scores(tmp_path):
    text = "date,code,score,rank\n08/01/2019,651,-0.5,1\n07/01/2019,600033,,\n07/01/2019,651,2,0\n"
    scores = read_scores(written(tmp_path / "scores.csv", text), "day-first")
    assert scores.astype({"date": str}).to_numpy().tolist() == [
        ["2019-01-07", "000651", 2],
        ["2019-01-08", "000651", -0.5],
    ]
    ranks = pd.DataFrame({"Date": "2021-12-06", "SecuritiesCode": [1301, 1332], "Rank": [1, 0]})
    assert read_scores(ranks).sort_values("score")["code"].tolist() == ["1301", "1332"]
    with pytest.raises(InputError, match=r'row 2: 1301 on 2021-12-06 has "Rank" 0, but .*row 1 has 1'):
        read_scores(ranks.assign(SecuritiesCode=1301))
    with pytest.raises(InputError, match='no column for "score"'):
        read_scores(ranks.drop(columns="Rank"))


def test_the_key_follows_content_and_settings_but_not_place(tmp_path):
    path = written(tmp_path / "here" / "600033.csv", PANEL.to_csv())
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    written(tmp_path / "there" / ".DS_Store", "x")
    here = DataSpec(bars=tmp_path / "here")
    keys = [content_key(here)]
    assert content_key(DataSpec(bars=tmp_path / "there")) == keys[0]
    keys += [
        content_key(here, date(2019, 1, 9)),
        content_key(here.model_copy(update={"date_order": "day-first"})),
    ]
    path.write_text(PANEL[1:].to_csv())
    keys.append(content_key(here))
    path.rename(path.with_name("600034.csv"))
    keys.append(content_key(here))
    for frame in (PANEL, PANEL.assign(volume=1), PANEL.rename(columns={"high": "low", "low": "high"})):
        keys.append(content_key(DataSpec(), frames={"bars": frame}))
    assert len(set(keys)) == len(keys)


def test_a_second_reading_comes_from_the_cache_until_the_file_changes(tmp_path, monkeypatch):
    path = written(tmp_path / "bars.csv", PANEL.to_csv())
    first = market(path)
    with monkeypatch.context() as patch:
        patch.delattr(reading, "_build")
        second = market(path)
    assert_same(second.bars, first.bars)
    assert second.summary == first.summary
    path.write_text(PANEL[1:].to_csv())
    assert len(market(path).bars.day) == len(PANEL) - 1
