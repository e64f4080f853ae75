"""Optuna and ASHA on Ray Tune: `run` a search, `resume` it, `dry_run` it, or `rerun` one trial."""

from stocktune.search.launch import dry_run, resume, run, with_out
from stocktune.search.observer import Observer, Progress
from stocktune.search.rerun import rerun

__all__ = ["Observer", "Progress", "dry_run", "rerun", "resume", "run", "with_out"]
