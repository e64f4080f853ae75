import csv
import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from stocktune.errors import InputError
from stocktune.results.export import WRITERS, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=A1", " =A1", '=HYPERLINK("x","y")']
HARMLESS = ["000001", "平安银行", 'a,"b"\nc', "-0.5", "cnn-rnn"]


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "date": pd.to_datetime(["2020-01-02", "2020-01-03"]),
            "code": pd.Categorical(["000001", "0700"]),
            "score": np.float32([-0.1, np.nan]),
            "sharpe": [np.inf, -1e-7],
            "count": pd.array([None, 2**60 + 1], dtype="Int64"),
            "params": [{"units": 3, "name": "é"}, np.nan],
        }
    )


def csv_rows(frame, path):
    write_table(frame, path)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_csv_keeps_codes_dates_and_numbers(frame, tmp_path):
    assert csv_rows(frame, tmp_path / "t.csv") == [
        list(frame),
        ["2020-01-02", "000001", "-0.1", "inf", "", '{"units": 3, "name": "é"}'],
        ["2020-01-03", "0700", "", "-1e-7", str(2**60 + 1), ""],
    ]


@pytest.mark.parametrize("kind", ["str", object, "category"])
def test_csv_never_holds_a_formula(kind, tmp_path):
    frame = pd.DataFrame({"=name": pd.Series([*FORMULAS, *HARMLESS, None], dtype=kind), "n": -1})
    header, *rows = csv_rows(frame, tmp_path / "t.csv")
    assert header == ["'=name", "n"]
    assert rows == [[text, "-1"] for text in (*(f"'{each}" for each in FORMULAS), *HARMLESS, "")]


def test_a_column_of_mixed_values_keeps_its_negative_numbers(tmp_path):
    frame = pd.DataFrame({"value": [-1.5, "-A1", b"\x01", -2]})
    assert csv_rows(frame, tmp_path / "t.csv")[1:] == [["-1.5"], ["'-A1"], ["01"], ["-2"]]


def test_json_is_strict_and_params_are_objects(frame, tmp_path):
    write_table(frame, tmp_path / "t.json")
    first, second = json.loads((tmp_path / "t.json").read_bytes(), parse_constant=pytest.fail)
    assert list(first.values()) == ["2020-01-02", "000001", -0.1, None, None, {"units": 3, "name": "é"}]
    assert list(second.values()) == ["2020-01-03", "0700", None, -1e-7, 2**60 + 1, None]


def test_long_json_is_one_list(tmp_path, monkeypatch):
    monkeypatch.setattr("stocktune.results.export._JSON_CHUNK_ROWS", 2)
    write_table(pd.DataFrame({"params": ['{"a": 1}'] * 5}), tmp_path / "t.json")
    assert json.loads((tmp_path / "t.json").read_text()) == [{"params": {"a": 1}}] * 5


def test_parquet_keeps_types_and_text_as_they_are(frame, tmp_path):
    write_table(frame.assign(name=["=A1", "b"]), tmp_path / "t.parquet")
    read = pd.read_parquet(tmp_path / "t.parquet")
    assert read.loc[0, ["date", "code", "name"]].tolist() == [date(2020, 1, 2), "000001", "=A1"]
    assert json.loads(read.loc[0, "params"]) == frame.loc[0, "params"]


def test_markdown_renders_back_to_the_same_text(tmp_path):
    texts = [
        "a|b",
        "<script>x</script>",
        "[a](b)",
        "![a](b)",
        "*a* _b_ `c` ~~d~~",
        "a\\|b",
        "&amp;",
        "val_ic",
    ]
    write_table(pd.DataFrame({"<b>": [*texts, "two\nlines"]}), tmp_path / "t.md")
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse((tmp_path / "t.md").read_text())
    cells = [[(child.type, child.content) for child in token.children] for token in tokens if token.children]
    assert cells == [[("text", text)] for text in ("<b>", *texts, "two lines")]


@pytest.mark.parametrize("suffix", list(WRITERS))
def test_an_empty_table_keeps_its_columns(frame, tmp_path, suffix):
    write_table(frame[:0], tmp_path / f"t{suffix}")
    written = (tmp_path / f"t{suffix}").read_bytes()
    assert json.loads(written) == [] if suffix == ".json" else b"sharpe" in written


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("run.sqlite", "run's own"),
        ("t.xls", "should end in"),
        ("no/t.csv", "no local folder"),
        ("d.csv", "cannot write"),
    ],
)
def test_a_bad_destination_is_refused(frame, tmp_path, name, message):
    (tmp_path / "d.csv").mkdir()
    with pytest.raises(InputError, match=message):
        write_table(frame, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["d.csv"]


def test_a_link_to_a_run_is_not_written_through(frame, tmp_path):
    (tmp_path / "run.sqlite").write_text("a run")
    (tmp_path / "t.csv").symlink_to(tmp_path / "run.sqlite")
    write_table(frame, tmp_path / "t.csv")
    assert (tmp_path / "run.sqlite").read_text() == "a run"


def test_a_failed_export_leaves_the_old_file(tmp_path):
    (tmp_path / "t.json").write_text("old")
    with pytest.raises(TypeError):
        write_table(pd.DataFrame({"a": [{(1, 2): 3}]}), tmp_path / "t.json")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"t.json": "old"}
