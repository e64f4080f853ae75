import json

import numpy as np
import pandas as pd
import pytest
from typer import Typer
from typer.testing import CliRunner

from stocktune.cli.check import check
from stocktune.errors import InputError
from stocktune.market.reading import check_market
from tests.market.reading.samples import COLUMNS, panel, read, stock, written

app = Typer()
app.command()(check)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def bars(tmp_path, monkeypatch):
    monkeypatch.setenv("STOCKTUNE_CACHE", str(tmp_path / "cache"))
    frames = [stock([10, 10.3, 1030, 10.2, 10.1], "000651"), stock([7, 7, np.nan, 7.7, 7.1], "=1+1")]
    return written(tmp_path / "data" / "bars.csv", pd.concat(frames).to_csv(index=False))


def test_the_report_counts_what_was_done_and_the_classes(bars):
    report = {row["what"]: row for row in json.loads(run("--bars", bars, "--format", "json"))}
    counts = {what: row["count"] for what, row in report.items()}
    assert (counts["dated rows"], counts["rows kept"], counts["rows whose close is no price"]) == (10, 9, 1)
    assert report["jumps that are no returns"]["detail"].startswith("000651 on 2019-01-09: +9,900%")
    assert report["binary: above 0%"]["share"] == 0.25
    assert [counts[f"eight-class: {band}"] for band in ("below -7.5%", "0% to 2.5%", "2.5% to 5%")] == [
        1,
        1,
        1,
    ]
    assert "000651 on 2019-01-09: +9,900%" in run("--bars", bars)


def test_a_spec_sets_the_data_and_the_labels(bars):
    spec = written(bars.parent / "search.toml", '[data]\nbars = "bars.csv"\n[labels]\nthreshold = 0.05\n')
    assert "| labels | binary: above 5% | 0 | 0 |" in run(spec, "--format", "markdown")


@pytest.mark.parametrize("name", ["clean.csv", "clean.parquet"])
def test_a_clean_file_reads_back_the_same(bars, tmp_path, name):
    run("--bars", bars, "--clean", tmp_path / name)
    assert list((pd.read_csv if name.endswith("csv") else pd.read_parquet)(tmp_path / name)) == COLUMNS
    first, again = read(bars), read(tmp_path / name)
    for field in ("codes", "calendar", "stock", "day", *COLUMNS[2:]):
        np.testing.assert_array_equal(getattr(again, field), getattr(first, field))
    assert again.close[:4].tolist() == [10, 10.3, 10.3, 10.3]


def test_inputs_are_never_overwritten(bars, tmp_path):
    sectors = written(tmp_path / "sectors.csv", "code,sector\n651,a\n")
    (tmp_path / "link.csv").symlink_to(bars)
    before = bars.read_bytes(), sectors.read_bytes()
    for source, target in (
        (bars, bars),
        (bars.as_uri(), bars),
        (tmp_path / "link.csv", bars),
        (bars, tmp_path / "link.csv"),
        (bars, sectors),
        (bars.parent, bars.parent / "clean.csv"),
    ):
        with pytest.raises(InputError, match="this is an input"):
            run("--bars", source, "--sectors", sectors, "--clean", target)
    assert (bars.read_bytes(), sectors.read_bytes()) == before


def test_a_market_that_no_stock_leaves_is_suspected(bars):
    def warning(frame):
        return check_market(frames={"bars": frame}).report.set_index("what").loc["stocks that end early", "detail"]

    survivors = panel([f"S{number}" for number in range(60)], days=1000)
    assert "delisted stocks are probably missing" in warning(survivors)
    assert warning(survivors[(survivors["code"] > "S2") | (survivors["date"] < "2021")]) == ""
