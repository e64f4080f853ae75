import pytest

from stocktune.errors import InputError
from stocktune.market.reading.sources import is_within, pattern_matches
from tests.market.reading.samples import assert_holds, panel, read, written

PANEL = panel()


@pytest.fixture
def parts(tmp_path):
    written(tmp_path / "[x]/a_files/prices.csv", PANEL[:9].to_csv())
    written(tmp_path / "[x]/b_files/prices.csv", PANEL[9:].to_csv())
    written(tmp_path / "[x]/b_files/other.csv", PANEL.assign(volume=1).to_csv())
    return tmp_path / "[x]"


def test_a_pattern_reads_the_files_that_it_matches(parts):
    matched = [parts / "a_files/prices.csv", parts / "b_files/prices.csv"]
    for pattern in ("*_files/prices.csv", "**/p*.csv", "[ab]_files/price?.csv"):
        assert pattern_matches(parts / pattern) == (parts, matched)
        assert_holds(read(parts / pattern), PANEL)
    with pytest.raises(InputError, match="no such file"):
        read(parts / "*_files")


@pytest.mark.parametrize("pattern", ["*_files/prices.csv", "*/*.csv", "**/*.csv", "**", "*.csv", "a_files/**/c*.csv"])
@pytest.mark.parametrize(
    "name", ["a_files/prices.csv", "c_files/prices.csv", "clean.csv", "a_files/x/clean.csv", "clean.parquet"]
)
def test_a_path_is_within_a_pattern_if_the_next_run_would_read_it(parts, pattern, name):
    within = is_within(parts / name, str(parts / pattern))
    assert within == (written(parts / name, "") in pattern_matches(parts / pattern)[1])
