import bz2
import gzip
import lzma
import re
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stocktune.errors import InputError
from stocktune.market.reading import capacity, delimited
from tests.market.reading.samples import COLUMNS, PRICES, assert_holds, market, panel, read, written

PANEL = panel()
CSV = PANEL.to_csv(index=False)
HEADER, *LINES = CSV.splitlines()
CHINESE = "交易日期,股票代码,开盘价(元),最高价(元),最低价(元),收盘价(元),成交量"
JAPANESE = "日付,銘柄コード,始値,高値,安値,終値,出来高"


def joined(*lines):
    return "\n".join(lines) + "\n"


TEXTS = {
    "plain": CSV,
    "tabs": CSV.replace(",", "\t"),
    "semicolons": "sep=;\n" + CSV.replace(",", ";"),
    "pipes": CSV.replace(",", "|"),
    "aligned with spaces": CSV.replace(",", "   "),
    "space after commas": CSV.replace(",", ", "),
    "space before quotes": re.sub(r",([^,\n]+)", r', "\1"', CSV),
    "tabs in the header alone": joined("600033 title", HEADER.replace(",", "\t  "), *LINES, "source: vendor"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "titles and footers": joined("Daily prices, 2019", "", HEADER, *LINES, "", "Total,,1,2,3,4,5", "2019-02-01 by me"),
    "total under the code": joined(HEADER, *LINES, ",Total,1,2,3,4,5"),
    "units under the header": joined(HEADER, CHINESE, "none,none,yuan,yuan,yuan,yuan,shares", *LINES),
    "empty rows": joined(HEADER, *LINES[:3], "", ",,,,,,", *LINES[3:], ",,,,,,"),
    "exports end to end": joined(HEADER, *LINES[:10], HEADER, *LINES[6:]),
    "trailing separators": joined(HEADER, *(line + "," for line in LINES)),
    "some trailing cells": joined(HEADER + ",note", *LINES[:11], *(line + ",x" for line in LINES[11:])),
    "a note over two lines": joined(HEADER + ",note", LINES[0] + ',"a\nb"', *(line + "," for line in LINES[1:])),
    "newest first": joined(HEADER, *LINES[::-1]),
    "junk index": PANEL.to_csv(),
    "unnamed date index": PANEL.set_index("date").rename_axis(None).to_csv(),
    "any order and case": PANEL[COLUMNS[::-1]].rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False),
    "vendor's names": joined("Trddt,Stkcd,Opnprc,Hiprc,Loprc,Clsprc,Dnshrtrd", *LINES),
    "Refinitiv": joined("Exchange Date,RIC,Price Open,Price High,Price Low,Price Close,Volume", *LINES),
    "NSE": joined("TradDt,TckrSymb,OpnPric,HghPric,LwPric,ClsPric,TtlTradgVol", *LINES),
    "Korean": joined("일자,종목코드,시가,고가,저가,종가,거래량", *LINES),
    "two languages": joined("日期_Date,代码_Cd,开盘价(元)_Oppr,最高_H,最低_L,收盘价_Clpr,成交量_Trdvol", *LINES),
    "a row for a dividend": joined(HEADER, *LINES, "2019-01-08,000651,0.22 Dividend,,,,"),
    "each line one cell": joined(*(f'"{line}"' for line in (HEADER, *LINES))),
    "adjusted prices alone": joined("date,ticker,adj_open,adj_high,adj_low,adj_close,adj_volume", *LINES),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_text_layouts(tmp_path, kind):
    assert_holds(read(written(tmp_path / "bars.csv", TEXTS[kind])), PANEL)


@pytest.mark.parametrize("rows", [1, 16, 2000])
@pytest.mark.parametrize(
    ("header", "name", "encoding"),
    [
        *((CHINESE, "福建高速", encoding) for encoding in ("utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le")),
        ("日期,代码,开盘,最高,最低,收盘,成交量", "", "gbk"),
        (JAPANESE, "トヨタ自動車", "cp932"),
        (JAPANESE, "", "cp932"),
        (JAPANESE, "ﾄﾖﾀ", "utf-16-be"),
        (HEADER, "Société", "cp1252"),
    ],
)
def test_encodings(tmp_path, header, name, encoding, rows):
    frame = panel(["600033"], rows)
    lines = [f"{line},{name}" for line in frame.to_csv(index=False).splitlines()[1:]]
    assert_holds(read(written(tmp_path / "bars.csv", joined(header + ",name", *lines), encoding)), frame)


def test_blocks_join_up_and_keep_counting_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 150)
    assert_holds(read(written(tmp_path / "bars.csv", CSV)), PANEL)
    bad = joined("title", HEADER, *LINES[:5], "", "note", *LINES[5:], "2019-02-01,1,1,1,1,n/a%,1")
    with pytest.raises(InputError, match=r'bad.csv, line 21: "close" should be a price, got "n/a%"'):
        read(written(tmp_path / "bad.csv", bad))


@pytest.mark.parametrize(
    "compress",
    [gzip.compress, bz2.compress, lzma.compress, lambda text: pa.compress(text, "zstd", asbytes=True)],
)
def test_compressed(tmp_path, compress):
    (tmp_path / "bars.csv.x").write_bytes(compress(CSV.encode()))
    assert_holds(read(tmp_path / "bars.csv.x"), PANEL)


def test_binary_formats(tmp_path):
    PANEL.set_index(["date", "code"]).to_parquet(tmp_path / "indexed.parquet")
    PANEL.to_feather(tmp_path / "bars.feather")
    PANEL.to_excel(tmp_path / "bars.xlsx", startrow=2, startcol=1, index=False)
    decimals = {name: pa.array(PANEL[name].astype(str)).cast(pa.decimal128(9, 2)) for name in PRICES}
    pq.write_table(
        pa.table({name: PANEL[name] for name in COLUMNS} | decimals),
        tmp_path / "decimal.parquet",
        row_group_size=5,
    )
    written(tmp_path / "really_text.xls", TEXTS["tabs"])
    for path in sorted(tmp_path.iterdir()):
        assert_holds(read(path), PANEL)
    assert_holds(read((tmp_path / "decimal.parquet").as_uri()), PANEL)


def test_a_sheet_for_each_stock(tmp_path):
    with pd.ExcelWriter(tmp_path / "bars.xlsx") as workbook:
        pd.DataFrame({"about": ["prices"]}).to_excel(workbook, sheet_name="Notes")
        for code, rows in PANEL.groupby("code"):
            rows.drop(columns="code").to_excel(workbook, sheet_name=code, index=False)
    assert_holds(read(tmp_path / "bars.xlsx"), PANEL)


def test_a_workbook_with_text_among_its_numbers_and_dates(tmp_path):
    workbook = openpyxl.Workbook()
    rows = [list(row) for row in PANEL.itertuples(index=False)]
    rows[0][0], rows[1][0], rows[2][1], rows[3][5] = "2019/1/7", 43473, 651, f" {rows[3][5]:,} "
    for row in (COLUMNS, *rows, [], ["Source: vendor"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "bars.xlsx")
    assert_holds(read(tmp_path / "bars.xlsx"), PANEL)


@pytest.fixture
def folder(tmp_path):
    for code, rows in PANEL.groupby("code"):
        written(tmp_path / "bars" / f"{code}.csv", rows.drop(columns="code").to_csv(index=False))
    return tmp_path / "bars"


def test_a_folder_names_what_it_skips(folder):
    for name in ("README.md", ".DS_Store", "~$600033.xlsx"):
        written(folder / name, "not bars")
    written(folder / "industries.csv", "code,industry\n600033,roads\n")
    written(folder / "600034.csv", "")
    written(folder / "600035.csv", "date,open,high,low,close,volume\n")
    found = market(folder)
    assert_holds(found.bars, PANEL)
    assert "Skipped empty files: 2 (600034.csv; 600035.csv)." in found.summary
    assert "Skipped files that hold no bars: 4 (.DS_Store; README.md; industries.csv)." in found.summary


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("600036.csv", "Error: too many requests\n"),
        ("Some Bank.csv", "date,open,high,low,volume\n2019-01-07,1,1,1,1\n"),
        ("Some Bank.csv", "2019-01-07,1,1,1,1,100\n"),
    ],
)
def test_a_folder_never_loses_a_stock(folder, name, text):
    written(folder / name, text)
    with pytest.raises(InputError, match=f"{name}: no column for"):
        read(folder)


def test_archives_uris_and_partitions(folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "bars.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in folder.iterdir():
            archive.write(path, f"export/{path.name}")
    PANEL.to_parquet(tmp_path / "by_code", partition_cols=["code"])
    PANEL.assign(date=PANEL["date"].dt.strftime("%Y-%m-%d")).to_parquet(tmp_path / "by_day", partition_cols=["date"])
    for source in (tmp_path / "bars.zip", folder.as_uri(), tmp_path / "by_code", tmp_path / "by_day"):
        assert_holds(read(source), PANEL)


def test_a_file_for_each_day(tmp_path):
    for day, rows in PANEL.groupby("date"):
        written(tmp_path / "days" / f"all_{day:%Y%m%d}.csv", rows.drop(columns="date").to_csv(index=False))
    assert_holds(read(tmp_path / "days"), PANEL)
    with pytest.raises(InputError, match='no column for "date"'):
        read(written(tmp_path / "export_20190131.csv", CSV.replace("date", "Tag")))


def test_data_frames(tmp_path):
    wide = PANEL.pivot(index="date", columns="code").rename_axis(columns=["Price", "Ticker"]).rename(columns=str.title)
    for frame in (
        PANEL.set_index(["date", "code"]),
        PANEL.set_index(["code", "date"]).rename_axis([None, None]),
        PANEL.set_index("date", drop=False).astype({"code": "category"}),
        PANEL.set_index("date").tz_localize("Asia/Tokyo").rename_axis(None),
        PANEL.assign(date=PANEL["date"].dt.to_period("D")).sample(frac=1, random_state=0),
        PANEL.assign(date=PANEL["date"].dt.date, code=[651] * 8 + ["600033"] * 8),
        PANEL.astype(str),
        PANEL.convert_dtypes(),
        wide,
        wide.swaplevel(axis=1),
    ):
        before = frame.copy()
        assert_holds(read(frame), PANEL)
        pd.testing.assert_frame_equal(frame, before)
    for frame in (wide, wide.swaplevel(axis=1)):
        assert_holds(read(written(tmp_path / "wide.csv", frame.to_csv())), PANEL)
        frame.to_parquet(tmp_path / "wide.parquet")
        assert_holds(read(tmp_path / "wide.parquet"), PANEL)


def test_mapped_columns_and_extra_features():
    frame = PANEL.rename(columns={"close": "Schluss", "code": "Papier"}).assign(close=1, pe=[None, *["1.5"] * 15])
    bars = read(frame, columns={"close": "schluss", "code": "Papier"}, extra_features="pe,volume")
    assert_holds(bars, PANEL)
    assert str(bars.extras["pe"][:2]) == "[nan 1.5]"
    assert bars.extras["volume"].tolist() == PANEL["volume"].tolist()
    with pytest.raises(InputError, match='no column for "pb"'):
        read(PANEL, extra_features="pb")
    with pytest.raises(InputError, match='Did you mean "close"'):
        read(PANEL, columns={"clos": "x"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no rows of bars"),
        (joined(*LINES), "It has no header. Add a first line"),
        (joined("A title", "Tag,Anfang,Ende"), "Its header is: Tag, Anfang, Ende"),
        ("Stkcd,Trddt,Dsmvosd\n1,2019-01-07,3\n", 'no column for "open", "high", "low", "close", "volume"'),
        (joined(HEADER + ",Close", LINES[0] + ",1"), r'columns 6 \("close"\) and 8 \("Close"\)'),
        (joined(HEADER, *LINES, "2019-02-01,1,1,1,1,1,1,234"), "line 18: more cells than the header's 7"),
        (joined(HEADER, *(line + ",5" for line in LINES)), "line 2: more cells"),
        (joined(HEADER + ",name", LINES[0] + ',"x', *(line + ",y" for line in LINES[1:])), "line 2: a quote"),
        (
            joined(HEADER, *LINES[:2], ",1,1,1,1,1,1", *LINES[2:]),
            'line 4: "date" should be a date, got an empty',
        ),
        (joined(HEADER, *LINES, "########,1,1,1,1,1,1"), 'line 18: "date" should be a date'),
        (joined(HEADER, *LINES, "2019-02-01,,1,1,1,1,1"), 'line 18: "code" should be a stock'),
        (
            joined(HEADER, *LINES, LINES[1] + "0"),
            r'line 18: 000651 on 2019-01-08 has "volume" \d+, but .*line 3 has \d+',
        ),
    ],
)
def test_refusals_name_the_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path / "bars.csv", text))


@pytest.mark.parametrize("name", ["cut.parquet", "cut.xlsx", "cut.csv.gz", "cut.zip"])
def test_damaged_files(tmp_path, name):
    path = tmp_path / name
    {".parquet": PANEL.to_parquet, ".xlsx": PANEL.to_excel}.get(path.suffix, PANEL.to_csv)(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{name}: cannot be read"):
        read(path)


def test_missing_input(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="No bars were given"):
        read(None)


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ("rows", "a.csv"),
        ("rows", "a.parquet"),
        ("columns", "a.csv"),
        ("columns", "a.parquet"),
        ("bytes unpacked", "a.csv.gz"),
        ("bytes unpacked", "a.zip"),
        ("bytes unpacked", "a.parquet"),
        ("characters in a line", "a.csv"),
        ("bytes in a workbook or a nested archive", "a.xlsx"),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, name):
    path, frame = tmp_path / name, PANEL if name == "a.xlsx" else panel(days=400)
    {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}.get(path.suffix, frame.to_csv)(path)
    monkeypatch.setitem(capacity.LIMITS, limit, 5)
    with pytest.raises(InputError, match=f"limit of 5 {limit}"):
        read(path)


def test_a_far_cell_is_refused_before_the_sheet_is_loaded(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["ZZ30000"] = "x"
    workbook.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="cells in a sheet"):
        read(tmp_path / "far.xlsx")
