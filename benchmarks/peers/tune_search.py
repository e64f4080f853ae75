"""A search from Ray Tune's own parts: a function trainable, OptunaSearch and ASHA, one Tuner to a study.

It takes two things from stocktune. One is the description of the spaces, so that the models are the same.
The other is the way into Ray, which keeps it on loopback and also gives it stocktune's quick start.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import psutil
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from benchmarks.peers.pandas_market import prepare
from benchmarks.peers.tune_workers import Rungs, Stored, Study, score, train
from stocktune.cluster.connect import connected
from stocktune.cluster.slots import local_cpus
from stocktune.spaces.dimensions import Choice, Parameter
from stocktune.spaces.registry import SPACES
from stocktune.spaces.tailoring import draw, tailor
from stocktune.spec import ResourceSpec, Spec

_ENVIRONMENT = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


@dataclass(frozen=True)
class Habits:
    """What sets one script apart from another."""

    reuse_actors: bool
    share_data: bool  # through Ray's object store; otherwise each trial maps the prepared files
    rungs: Callable[[Study], Rungs]


def _space(study: Study, asked: optuna.Trial) -> dict[str, Any]:
    def suggest(parameter: Parameter) -> Any:
        name, values = parameter.name, parameter.searched
        if isinstance(values, Choice):
            return asked.suggest_categorical(name, values.options)
        suggest_number: Any = asked.suggest_int if isinstance(values.low, int) else asked.suggest_float
        return suggest_number(name, values.low, values.high, log=values.log)

    family = asked.suggest_categorical("family", study["families"])
    return draw(tailor(SPACES[str(family)], study["task"], Spec()), suggest)


def _search(study: Study, training: dict, data: Stored | Path, habits: Habits, folder: Path) -> list[dict]:
    rungs = habits.rungs(study)
    starts = [{"family": family, **params} for family, params in study["starts"]]
    trainable = tune.with_parameters(train, data=data, study=study, rungs=rungs, training=training, folder=folder)
    results = tune.Tuner(
        tune.with_resources(trainable, {"cpu": 1}),
        tune_config=tune.TuneConfig(
            metric="merit",
            mode="max",
            search_alg=OptunaSearch(
                partial(_space, study), metric="merit", mode="max", points_to_evaluate=starts, seed=0
            ),
            scheduler=ASHAScheduler(
                time_attr="work", max_t=rungs.checks[-1], grace_period=rungs.first, reduction_factor=3
            ),
            num_samples=study["trials"],
            max_concurrent_trials=local_cpus(),
            reuse_actors=habits.reuse_actors,
        ),
        run_config=tune.RunConfig(storage_path=str(folder), verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]
    kept = ("merit", "work", "start_up", "model_file")
    return [
        {"study": study["name"], "task": study["task"], "params": result.config}
        | {name: result.metrics[name] for name in kept}
        for result in results
    ]


def main(habits: Habits) -> None:
    """The arguments are the workload's JSON file, and the file for the results."""
    workload_file, results_file = map(Path, sys.argv[1:])
    workload = json.loads(workload_file.read_text())
    os.environ.update(_ENVIRONMENT)
    arrays = prepare(workload)
    stored_bytes = sum(array.nbytes for array in arrays.values())
    with tempfile.TemporaryDirectory() as name, connected(ResourceSpec(), stored_bytes * habits.share_data):
        folder = Path(name)
        data = Stored(ray.put(arrays)) if habits.share_data else folder
        for key, array in {} if habits.share_data else arrays.items():
            np.save(folder / key, array)
        del arrays
        before_trials = time.time() - psutil.Process().create_time()
        trials = [
            trial
            for study in workload["studies"]
            for trial in _search(study, workload["training"], data, habits, folder)
        ]
        ranked = sorted(trials, key=lambda trial: trial["merit"])
        best_of_cell = {(trial["task"], trial["params"]["family"]): trial for trial in ranked}
        finalists = ray.get([score.remote(trial, data) for trial in best_of_cell.values()])
    results = {
        "start_up_seconds": before_trials + sum(job["start_up"] for job in trials + finalists) / local_cpus(),
        "trials": [{"study": trial["study"], "work": trial["work"]} for trial in trials],
        "finalists": finalists,
    }
    results_file.write_text(json.dumps(results))
