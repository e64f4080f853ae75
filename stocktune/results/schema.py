"""The layout of a run: one SQLite file that holds no pickle."""

import io

import numpy as np

from stocktune.market.figures import FIGURES

FILE_NAME = "run.sqlite"
APPLICATION_ID = int.from_bytes(b"STUN")
FORMAT = 1  # PRAGMA user_version

ENSEMBLE = "ensemble"


def _figure_columns(prefix: str) -> str:
    return ", ".join(f"{prefix}_{name} {'INTEGER' if name in ('stocks', 'days') else 'REAL'}" for name in FIGURES)


TABLES = f"""
-- JSON values: spec, data, encoding, state, verdict.
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE studies (
    study TEXT PRIMARY KEY,
    task TEXT NOT NULL,
    metric TEXT NOT NULL,  -- the figure that `objective` holds; the same for all studies of a task
    direction TEXT NOT NULL,  -- minimize or maximize
    unit TEXT NOT NULL,  -- of work: samples or trees
    checks TEXT NOT NULL,  -- JSON: the work done at each step, the top rung last
    rungs TEXT NOT NULL  -- JSON: the steps, counted from 1, after which ASHA may stop a trial
);

CREATE TABLE trials (
    trial INTEGER PRIMARY KEY,
    task TEXT NOT NULL,
    family TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    objective REAL,  -- like val_*: on the whole validation period when complete, else on the rungs' part of it
    params TEXT NOT NULL,  -- JSON
    seed INTEGER,
    parameter_count INTEGER,
    samples INTEGER,
    epochs REAL,
    cpu_seconds REAL,
    cpu_seconds_per_epoch REAL,
    wall_seconds_per_epoch REAL,
    samples_per_cpu_second REAL,
    extrapolated INTEGER,
    cpus INTEGER,
    device TEXT,
    node TEXT,
    train_accuracy REAL,
    {_figure_columns("val")},
    {_figure_columns("test")},
    study TEXT,  -- empty for an ensemble
    steps INTEGER NOT NULL DEFAULT 0,
    rung_objective REAL,  -- the best so far on the rungs' part of the validation period
    finalist INTEGER NOT NULL DEFAULT 0,
    raw_levels INTEGER NOT NULL DEFAULT 0,  -- its features carry later splits and dividends
    started_at TEXT,  -- UTC, ISO 8601
    ended_at TEXT
);

-- Learning curves, scored on the rungs' part of the validation period.
CREATE TABLE steps (
    trial INTEGER NOT NULL,
    step INTEGER NOT NULL,
    work INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    epochs REAL NOT NULL,
    cpu_seconds REAL NOT NULL,  -- of the trial so far
    train_loss REAL,
    train_accuracy REAL,
    objective REAL,
    best_objective REAL,  -- up to this step; what ASHA compares
    {_figure_columns("val")},
    PRIMARY KEY (trial, step)
);

-- What Optuna drew for a trial, as JSON, from which its studies are rebuilt.
CREATE TABLE proposals (trial INTEGER PRIMARY KEY, params TEXT NOT NULL, distributions TEXT NOT NULL);

-- Daily series. The period is rung (every trial with a step), val (complete trials) or test (finalists).
CREATE TABLE evaluations (
    trial INTEGER NOT NULL,
    period TEXT NOT NULL,
    stocks INTEGER NOT NULL,
    daily BLOB NOT NULL,  -- .npy
    confusion TEXT,  -- JSON: actual class by forecast class
    PRIMARY KEY (trial, period)
);

CREATE TABLE baselines (
    task TEXT NOT NULL,
    baseline TEXT NOT NULL,  -- majority, reversal, momentum or linear
    {_figure_columns("val")},
    {_figure_columns("test")},
    PRIMARY KEY (task, baseline)
);

-- The best few of each task and family. `rung_outputs` (.npy) is what an ensemble is chosen on.
CREATE TABLE models (trial INTEGER PRIMARY KEY, weights BLOB NOT NULL, rung_outputs BLOB NOT NULL);

-- Each time that the test period was scored, and for which trials (JSON).
CREATE TABLE test_openings (opened_at TEXT NOT NULL, trials TEXT NOT NULL);

-- Each time that a trial lost its worker.
CREATE TABLE incidents (happened_at TEXT NOT NULL, trial INTEGER NOT NULL, cause TEXT NOT NULL);
"""


def to_blob(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def from_blob(blob: bytes) -> np.ndarray:
    return np.load(io.BytesIO(blob), allow_pickle=False)
