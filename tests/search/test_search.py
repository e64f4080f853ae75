"""One real search from the command line, and all that is done with its run."""

import io
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from stocktune import results, search
from stocktune.errors import InputError
from stocktune.forecast import predict
from stocktune.market.appraisal import score
from tests.markets import with_another_future

PLUGIN = Path(__file__).parents[2] / "examples" / "ridge_plugin.py"
SPEC = """
[search]
tasks = ["eight-class", "rank"]
families = ["lightgbm", "hypergraph", "gru", "ridge"]
trials = 12
epochs = 2
[spaces.hypergraph]
features = "post"
[spaces.lightgbm]
smoothing = 2
"""
FIGURES = ["days", "rank_ic", "sharpe", "net_sharpe", "turnover"]


@pytest.fixture(scope="module")
def searched(simulated, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    (folder / "search.toml").write_text(SPEC)
    data = [part for name, path in simulated.files.items() for part in (f"--{name}", path)]
    done = command("search", "search.toml", *data, "--plugins", PLUGIN, "--out", "run", "--format", "json", cwd=folder)
    assert done.returncode == 0, done.stderr
    run = results.load(folder / "run")
    trials = run.query("SELECT * FROM trials").set_index("trial")
    test_start = json.loads(run.query("SELECT value FROM meta WHERE key = 'data'").value[0])["periods"]["test"][0]
    return SimpleNamespace(done=done, folder=folder / "run", run=run, trials=trials, test_start=test_start)


def test_it_runs_exactly_its_trials_and_opens_the_test_period_for_finalists_alone(searched):
    tried = searched.trials.query("family != 'ensemble'")
    assert len(tried) == 12
    assert set(tried.status) <= {"complete", "stopped"}
    finalists = tried[tried.test_rank_ic.notna()]
    assert len(finalists) == len(finalists.groupby(["task", "family"])) == 5
    assert (finalists.status == "complete").all()
    assert (finalists.test_rank_ic > 0.03).all()
    assert searched.run.query("SELECT trials FROM test_openings").trials.map(json.loads).tolist() == [
        list(finalists.index)
    ]
    baselines = searched.run.baselines()
    assert baselines.query("baseline in ('reversal', 'linear')").test_rank_ic.min() > 0.05


def test_data_goes_to_stdout_and_plain_progress_to_stderr(searched):
    assert {"trial", "val_rank_ic", "test_rank_ic"} <= set(json.loads(searched.done.stdout)[0])
    assert "/12 trials" in searched.done.stderr
    for noise in ("\x1b", "tensorflow", "WARNING", "Warning", "pid=", "LightGBM"):
        assert noise not in searched.done.stderr


def test_a_trial_run_again_gives_the_same_figures(searched):
    for trial, stored in searched.trials.query("family != 'ensemble'").groupby(["family", "status"]).tail(1).iterrows():
        again = search.rerun(searched.folder, np.int64(trial)).dropna()
        assert again.to_dict() == stored[again.index].to_dict()
        assert "val_sharpe" in again


def test_predictions_reproduce_every_finalists_stored_figures(searched, simulated):
    finalists = searched.trials.query("finalist == 1")
    assert "ensemble" in set(finalists.family)
    for trial, stored in finalists.iterrows():
        forecast = predict(
            searched.folder, simulated.bars, options=simulated.options, trial=trial, start=searched.test_start
        )
        figures = score(forecast, bars=simulated.bars).iloc[0]
        assert list(figures[FIGURES]) == pytest.approx([stored[f"test_{name}"] for name in FIGURES], abs=1e-5)


def test_a_prediction_knows_nothing_of_later_bars_and_covers_new_listings(searched, simulated):
    bars, options = simulated.market.bars, simulated.market.options
    one, other = (
        predict(searched.run, each, options=options, start="2016-05-25")
        for each in (bars, with_another_future(bars, "2016-06-01"))
    )
    assert one.attrs["trial"] == searched.run.top(1, task="rank").trial[0]
    pd.testing.assert_frame_equal(one.query("date <= '2016-06-01'"), other.query("date <= '2016-06-01'"))
    listing = other.query("code == 'A00000'")
    assert str(listing.date.min().date()) == "2016-06-02"
    assert np.isfinite(listing.score).all()


def test_the_commands_write_and_score_a_jpx_submission(searched, simulated, command, tmp_path):
    trial = searched.trials.query("family == 'lightgbm' and finalist == 1").index[0]
    flags = ["--bars", simulated.bars, "--trial", trial, "--from", searched.test_start]
    assert command("predict", searched.folder, *flags, "--jpx", "--out", tmp_path / "s.csv").returncode == 0
    submission = pd.read_csv(tmp_path / "s.csv")
    assert list(submission) == ["Date", "SecuritiesCode", "Rank"]
    assert all(sorted(day) == list(range(len(day))) for _, day in submission.groupby("Date").Rank)
    scored = command("score", tmp_path / "s.csv", "--bars", simulated.bars, "--format", "csv")
    assert pd.read_csv(io.StringIO(scored.stdout)).sharpe[0] == pytest.approx(searched.trials.test_sharpe[trial])


def test_predict_names_what_it_lacks(searched, simulated):
    hypergraph = searched.trials.query("family == 'hypergraph' and finalist == 1").index[0]
    with pytest.raises(InputError, match="Give --options"):
        predict(searched.folder, simulated.bars, trial=hypergraph)
    with pytest.raises(InputError, match="Trial 99 has no stored model"):
        predict(searched.folder, simulated.bars, trial=99)


def test_predict_refuses_bars_that_would_distort_the_features(searched, simulated):
    trial = searched.trials[searched.trials.params.str.contains('"rich"') & (searched.trials.finalist == 1)].index[0]
    bars = simulated.market.bars
    days = np.unique(bars.date)
    assert len(predict(searched.folder, bars[bars.date >= days[-240]], trial=trial))
    assert len(predict(searched.folder, bars[bars.date <= days[20]], trial=trial))
    with pytest.raises(InputError, match=r"Too little history: this model reads 240 .* hold 239"):
        predict(searched.folder, bars[bars.date >= days[-239]], trial=trial)
    with pytest.raises(InputError, match="Too few stocks"):
        predict(searched.folder, bars[bars.code.isin(bars.code.unique()[:9])], trial=trial)


def test_predict_names_a_damaged_model(searched, simulated, tmp_path):
    trial = searched.trials.query("family == 'lightgbm' and finalist == 1").index[0]
    with closing(sqlite3.connect(shutil.copy(searched.folder / "run.sqlite", tmp_path))) as connection, connection:
        connection.execute("UPDATE models SET weights = x'0102'")
    with pytest.raises(InputError, match=f"model of trial {trial} cannot be loaded"):
        predict(tmp_path, simulated.bars, trial=trial)


def test_every_reading_of_a_real_run_agrees_with_its_trials(searched, tmp_path):
    run = searched.run
    for trial, stored in searched.trials.iterrows():
        period = "val" if stored.status == "complete" else "rung"
        assert run.daily(trial, period).rank_ic.mean() == pytest.approx(stored.val_rank_ic)
        assert len(run.curve(trial)) == stored.steps
        assert run.by_year(trial).days.sum() >= stored.val_days
    assert sum(len(study.trials) for study in run.studies().values()) == 12
    assert "parameter" in set(run.compare("learning_rate").section)
    assert run.verdict().skill.all()
    assert "hypergraph" in Path(run.report(tmp_path / "report.html")).read_text()


def test_tables_import_no_ray_framework_or_plugin(searched):
    code = (
        "import sys; from stocktune import results; run = results.load(sys.argv[1]); run.top(); run.compare();"
        "print([m for m in sys.modules if m in ('ray', 'tensorflow', 'torch', 'lightgbm', 'sklearn')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, searched.folder], text=True) == "[]\n"


def test_resume_refuses_other_data_or_another_spec_and_leaves_the_run_alone(searched, simulated):
    before = (searched.folder / "run.sqlite").read_bytes()
    with pytest.raises(InputError, match=r"the bars are changed \(rows was .* last was 2016-07-15 and is 2016-07-14"):
        search.resume(searched.folder, trials=13, bars=simulated.market.bars.query("date < '2016-07-15'"))
    with pytest.raises(InputError, match=r"search.epochs was 2.0 and is now 3.0"):
        search.resume(searched.folder, {"search": {"epochs": 3}})
    with pytest.raises(InputError, match="the run has 12 already"):
        search.resume(searched.folder, trials=5)
    assert (searched.folder / "run.sqlite").read_bytes() == before


def test_an_existing_out_is_refused_and_untouched(searched, simulated, command):
    before = (searched.folder / "run.sqlite").read_bytes()
    refused = command("search", "--bars", simulated.bars, "--out", searched.folder)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "already exists" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert (searched.folder / "run.sqlite").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"cpus_per_trial": 9999}, "--cpus-per-trial 9999 is more than"),
        ({"test": "2030-01-01"}, "Too few days"),
        ({"bars": None}, "No bars"),
    ],
)
def test_bad_input_is_refused_before_ray_starts(simulated, tmp_path, monkeypatch, flags, message):
    monkeypatch.delattr("ray.init")
    with pytest.raises(InputError, match=message):
        search.run(**{"bars": simulated.bars, "out": tmp_path / "run", **flags})
    assert not (tmp_path / "run").exists()


def test_an_out_below_a_file_is_refused_before_ray_starts(simulated, monkeypatch):
    monkeypatch.delattr("ray.init")
    with pytest.raises(InputError, match=r"bars\.csv is not a folder"):
        search.dry_run(bars=simulated.bars, out=f"{simulated.bars}/run")
