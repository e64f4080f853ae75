import io
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from stocktune.cli.layout import lay_out
from stocktune.cli.main import app
from stocktune.cli.results import print_outcome
from stocktune.cli.tables import Format
from stocktune.results import load
from tests.results.simulated_runs import Builder, series, simulated_run

COMMANDS = [
    ["top", "--all"],
    ["top", "--where", "units > 16", "--by", "learning_rate"],
    ["show", "0"],
    ["show", "0", "--part", "years"],
    ["compare"],
    ["compare", "--by", "activation"],
    ["query", "SELECT * FROM trials LIMIT 3"],
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return simulated_run(tmp_path_factory.mktemp("runs") / "run", trials=20, days=40)


def output(run, command, *words):
    result = CliRunner().invoke(app, [command, str(run), *words], env={"COLUMNS": "80"}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_format_holds_the_same_rows_and_columns(run, words, tmp_path):
    rows = json.loads(output(run, *words, "--format", "json"), parse_constant=pytest.fail)
    table = pd.read_csv(io.StringIO(output(run, *words, "--format", "csv")))
    assert output(run, *words, "--out", str(tmp_path / "t.parquet")) == ""
    exported = pd.read_parquet(tmp_path / "t.parquet")
    assert list(table) == list(exported) == list(rows[0])
    assert len(table) == len(exported) == len(rows)
    assert len(output(run, *words, "--format", "markdown").splitlines()) == len(rows) + 2
    assert all(isinstance(row.get("params") or {}, dict) for row in rows)


@pytest.mark.parametrize("words", COMMANDS[:-1], ids=" ".join)
def test_tables_fit_80_columns_with_accuracy_beside_its_majority_rate(run, words):
    text = output(run, *words)
    assert 0 < max(len(line) for line in text.splitlines() if re.fullmatch("[- ]+", line)) <= 80
    assert re.search(r"accuracy +(\w+_)?majority", text)
    assert not re.search(r"\b(nan|None|NA)\b", text)


@pytest.mark.parametrize("width", [20, 80, 300])
def test_no_value_is_cut_at_any_width(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    numbers = np.random.default_rng(0).integers(10**8, 10**14, (4, 15))
    words = lay_out(pd.DataFrame(numbers).add_prefix("column_")).split()
    assert set(map(str, numbers.flat)) <= set(words)


def test_text_is_shown_as_it_is_and_cannot_drive_the_terminal():
    lines = lay_out(pd.DataFrame({"name": ["[red]a[/b]\x1b[2J", "平安银行"], "n": [1, 2]})).splitlines()
    assert lines[2:] == [r"[red]a[/b]\x1b[2J  1", "平安银行           2"]


def test_marks_are_explained(tmp_path):
    builder = Builder(tmp_path / "run.sqlite", ["rank"])
    daily = series(np.random.default_rng(0), "rank")
    builder.trial("rank", "lightgbm", val=daily, raw_levels=1, cpu_seconds_per_epoch=2.0)
    builder.trial("rank", "hypergraph", "stopped", rung=daily)
    builder.connection.commit()
    text = output(tmp_path, "compare")
    for words in ("lightgbm!", "raw price levels", "100 trees", "hypergraph^", "not trained to the end"):
        assert words in text
    assert "lightgbm!" in output(tmp_path, "top")
    assert "raw price levels" in output(tmp_path, "show", "0")


@pytest.mark.parametrize("trials", [0, 1])
def test_a_search_that_has_only_begun_can_be_read(tmp_path, trials, capsys):
    builder = Builder(tmp_path / "run.sqlite")
    for _ in range(trials):
        builder.trial("rank", status="running", params={"units": 3})
    builder.connection.commit()
    assert len(json.loads(output(tmp_path, "top", "--format", "json"))) == trials
    assert ("running" if trials else "No trial") in output(tmp_path, "top")
    assert "no verdict, because the search is still running" in output(tmp_path, "compare")
    if trials:
        assert "Running" in output(tmp_path, "show", "0")
        assert "no verdict" in output(tmp_path, "compare", "--by", "units")
    print_outcome(tmp_path)
    assert "no verdict" in capsys.readouterr().out


def test_the_outcome_keeps_its_sentences_out_of_data(run, capsys):
    sentences = load(run).verdict()["sentence"].tolist()
    print_outcome(run, Format.json)
    data, messages = capsys.readouterr()
    assert messages.splitlines() == sentences
    finalists = {row["trial"] for row in json.loads(data) if row["section"] == "finalist"}
    assert finalists == set(load(run).top(None, where="finalist")["trial"])
    print_outcome(run, Format.table)
    text, messages = capsys.readouterr()
    assert (messages, text.splitlines()[-1]) == ("", sentences[-1])
    assert "momentum" in text


def test_reading_imports_nothing_heavy(run):
    script = f"""
import sys
from stocktune.cli.main import app
for command, *words in {COMMANDS!r}:
    app([command, sys.argv[1], *words], standalone_mode=False)
sys.exit(", ".join({{"ray", "tensorflow", "keras", "torch", "lightgbm", "optuna"}} & set(sys.modules)) or 0)
"""
    result = subprocess.run([sys.executable, "-c", script, run], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
