"""Wall time of one whole trial of each framework on two threads, against one.

Two trials side by side do twice the work, so a second thread pays only where its ratio is near 2.
"""

import os
import time

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.processes import isolated
from benchmarks.rows import Findings, cost
from benchmarks.studies import Studies
from stocktune.spec import Spec
from stocktune.trainables.learner import Recipe


def run(options: Options) -> Findings:
    market = write_market(options, stocks=500, days=1000)
    # Patience is long so that both runs of a trial train equally far.
    spec = market.spec(
        tasks="rank",
        families=options.sized("lstm,hypergraph,lightgbm", "lightgbm"),
        epochs=options.epochs or options.sized(None, 0.2),
        patience=1000,
    )
    seconds = {}
    for threads in (1, 2):  # a process each, because TensorFlow keeps its first setting
        os.environ["OMP_NUM_THREADS"] = str(threads)  # as Ray sets it for a worker
        seconds[threads] = isolated(_seconds_by_family, spec, threads)
    rows = [
        cost(f"{family} trial, two threads", "s", seconds[2][family], "one thread", alone)
        for family, alone in seconds[1].items()
    ]
    return Findings(market.description, rows)


def _seconds_by_family(spec: Spec, threads: int) -> dict[str, float]:
    studies, seconds = Studies(spec), {}
    for name, study in studies.plan.studies.items():
        recipe = Recipe(study.task, *study.points[0], seed=0)
        studies.warm_up(recipe, threads)
        started = time.perf_counter()
        list(studies.reports(recipe, studies.inputs.ladders[name].schedule, threads))
        seconds[recipe.family] = time.perf_counter() - started
    return seconds
