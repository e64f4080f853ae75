"""Where a trial's CPU time goes: each family's first start on `rank`, trained to the end on one thread.

The worker is warm, so imports and LightGBM's binning are left out.
"""

import os
import statistics
from dataclasses import replace
from time import process_time
from typing import Any

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.processes import isolated
from benchmarks.rows import Findings
from benchmarks.studies import Studies
from stocktune.spec import Spec
from stocktune.trainables.learner import Learner, Recipe
from stocktune.trainables.trial import Schedule

_DROPOUT = 0.2
_TURNS, _BATCHES_A_TURN = 9, 16


def run(options: Options) -> Findings:
    market = write_market(options, stocks=500, days=1000)
    spec = market.spec(
        tasks="rank",
        families=options.sized(None, "hypergraph,lightgbm"),
        epochs=options.epochs or options.sized(None, 0.2),
    )
    os.environ["OMP_NUM_THREADS"] = "1"  # as Ray sets it for a worker
    return Findings(f"{market.description} CPU seconds.", [], isolated(_by_family, spec))


def _by_family(spec: Spec) -> list[dict[str, Any]]:
    studies = Studies(spec)
    return [
        _parts(studies, Recipe(study.task, *point, seed=0), studies.inputs.ladders[name].schedule)
        for name, study in studies.plan.studies.items()
        for point in study.points[: len(study.spaces)]
    ]


def _parts(studies: Studies, recipe: Recipe, schedule: Schedule) -> dict[str, Any]:
    studies.warm_up(recipe)
    started = process_time()
    learner = studies.warm_up(recipe)
    learner.train_batch()
    set_up = process_time() - started
    *_, last = studies.reports(recipe, schedule)
    assert last.costs
    training = (last.costs.cpu_seconds_per_epoch or 0) * last.costs.epochs
    parts = {
        "family": recipe.family,
        "building and tracing": set_up,
        "training": training,
        "validation": last.costs.cpu_seconds - training - set_up,
    }
    if "dropout" in recipe.params:
        dropping = studies.warm_up(replace(recipe, params=recipe.params | {"dropout": _DROPOUT}))
        # In turns, since a machine's speed drifts by more than dropout costs.
        ratios = [_turn_seconds(dropping) / _turn_seconds(learner) for _ in range(_TURNS)]
        parts[f"dropout of {_DROPOUT} adds, %"] = 100 * (statistics.median(ratios) - 1)
    return parts


def _turn_seconds(learner: Learner) -> float:
    started = process_time()
    for _ in range(_BATCHES_A_TURN):
        learner.train_batch()
    return process_time() - started
