"""The LightGBM trials of a search on one thread, against `lgb.train` from a DataFrame.

ASHA decides how far each of stocktune's trials goes, and the peer grows as many trees with the same
parameters, on as many rows each, validated at the same trees on the same rows. Its DataFrames and labels are
ready-made and not timed.
"""

import time
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.peers.pandas_market import rank_ic
from benchmarks.peers.plain_lightgbm import train
from benchmarks.rows import Findings, Row, cost
from benchmarks.studies import Studies
from stocktune.market.periods import Period
from stocktune.search.ladder import Asha
from stocktune.trainables.learner import Recipe
from stocktune.trainables.targets import rank_targets

_STUDY = "rank/lightgbm"


def run(options: Options) -> Findings:
    market = write_market(options, stocks=1000, days=1500)
    # With no early stopping and no cut in the learning rate, both sides do the same work.
    fixed = {"patience": 1000, "plateau_factor": 1.0, "cpu_limit": 1e9}
    studies = Studies(market.spec(families="lightgbm", epochs=options.epochs or options.sized(None, 0.2), **fixed))
    ladder = studies.inputs.ladders[_STUDY]
    asha = Asha(ladder.rungs)
    details: list[dict[str, Any]] = []
    for number in range(options.trials or options.sized(12, 3)):
        recipe, started = studies.random_recipe(_STUDY, number), time.process_time()
        for report in studies.reports(recipe, ladder.schedule):
            step = report.step
            assert step
            asha.record(number, step.number, ladder.schedule.metric.merit(step.best_objective))
            if asha.reason_to_stop(number, step.number):
                break
        seconds = time.process_time() - started
        assert step
        peer_seconds, peer_ic = _peer(studies, recipe, ladder.schedule.checks[: step.number], bool(report.ending))
        details.append(
            {
                "features": recipe.feature_set,
                "trees": step.work,
                "CPU s": seconds,
                "peer's CPU s": peer_seconds,
            }
            | {"rank IC": step.best_objective or 0.0, "peer's rank IC": peer_ic}
        )
    column = {name: [detail[name] for detail in details] for name in details[0]}
    against = "`lgb.train` from a DataFrame"
    rows = [
        cost(f"{len(details)} trials", "CPU s", sum(column["CPU s"]), against, sum(column["peer's CPU s"]), 2),
        Row("their mean quality", "rank IC", mean(column["rank IC"]), against, mean(column["peer's rank IC"])),
    ]
    return Findings(market.description, rows, details)


def _peer(studies: Studies, recipe: Recipe, checks: tuple[int, ...], complete: bool) -> tuple[float, float]:
    """CPU seconds, and the best rank IC on the rungs' rows."""
    dataset = studies.dataset
    examples, rung, whole = dataset.examples["rank"], dataset.rung_validation["rank"], dataset.validation
    rescored = complete and whole is not rung

    def frame(rows: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(dataset.panel.features[recipe.feature_set][rows].astype(np.float32), copy=False)

    def quality(scores: np.ndarray, period: Period) -> float:
        known = ~np.isnan(period.target)
        return rank_ic(scores[known], period.target[known], period.day[known])

    def on_check(booster: object, scores: np.ndarray) -> bool:
        qualities.append(quality(scores, rung))
        return True

    qualities: list[float] = []
    training, validation, everything = frame(examples.rows), frame(rung.rows), frame(whole.rows)
    targets = rank_targets(dataset.panel, examples, str(recipe.params["label"]))
    started = time.process_time()
    booster = train(recipe.params, training, targets, validation, checks, on_check)
    if rescored:
        best_trees = checks[int(np.argmax(qualities))]
        quality(np.asarray(booster.predict(everything, num_iteration=best_trees, num_threads=1)), whole)
    return time.process_time() - started, max(qualities)
