"""What the scripts' Ray workers run. It is apart from the driver's code so that they import no more."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import tune

from benchmarks.peers.pandas_market import Data, merit
from benchmarks.peers.trials import Referee, Trial, module_of

Study = dict[str, Any]  # an entry of the workload's "studies"

_used_workers: set[int] = set()


@dataclass(frozen=True)
class Rungs:
    checks: list[int]  # the work done at each validation
    first: int  # the work at which ASHA first judges
    period: str  # the rows that are validated on
    glances: int = 0  # the first validations, which do not steer training


@dataclass(frozen=True)
class Stored:
    """Arrays in Ray's object store. Given to `with_parameters` themselves, they would be copied for each study."""

    reference: ray.ObjectRef


def _loaded(data: Stored | Path) -> Data:
    if isinstance(data, Path):
        return {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in data.glob("*.npy")}
    return ray.get(data.reference)


def _start_up_began() -> float:
    """On the CPU clock. All that a new worker has used so far was start-up."""
    began = time.process_time() if os.getpid() in _used_workers else 0
    _used_workers.add(os.getpid())
    return began


def train(
    config: dict[str, Any], data: Stored | Path, study: Study, rungs: Rungs, training: dict, folder: Path
) -> None:
    started = _start_up_began()
    model_file = folder / f"{tune.get_context().get_trial_id()}.model"
    trial = Trial(_loaded(data), study["task"], config["family"], config, model_file)
    module = module_of(trial.family)
    fixed = {"start_up": time.process_time() - started, "model_file": str(model_file)}

    def report(best: float, work: int) -> None:
        tune.report({"merit": best, "work": work, **fixed})

    module.fit(trial, Referee(trial, rungs.period, rungs.checks, rungs.glances, training, report))


@ray.remote
def score(finalist: dict[str, Any], data: Stored | Path) -> dict[str, Any]:
    started = _start_up_began()
    task, params = finalist["task"], finalist["params"]
    trial = Trial(_loaded(data), task, params["family"], params, Path(finalist["model_file"]))
    module = module_of(trial.family)
    start_up = time.process_time() - started
    validation, test = trial.rows("validation"), trial.rows("test")
    outputs = module.predict(trial, np.concatenate([validation, test]))
    return {
        "start_up": start_up,
        "task": task,
        "family": trial.family,
        "validation": merit(trial.data, task, validation, outputs[: len(validation)]),
        "test": merit(trial.data, task, test, outputs[len(validation) :]),
    }
