"""A plugin for fault drills. Its learner sleeps, logs what it is given, and obeys files on its node.

A file in /tmp/drill named STAGE-FAULT-ANYTHING is taken by the next job that reaches that stage, `train`
or `score`. One named STAGE-hold stops every job there until it is removed.
"""

import ctypes
import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_info

from stocktune.plugin import Batch, Budget, Choice, Family, Learner, Parameter, Range, Space

FOLDER = Path("/tmp/drill")
FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),  # as the kernel does for memory
    "hang": lambda: time.sleep(3600),
    "hog": lambda: [(np.ones(10**8, np.uint8), time.sleep(0.1)) for _ in range(60)],
    "gil": lambda: ctypes.PyDLL(None).sleep(3600),
}


class Drilled(Learner):
    parameter_count = 1
    batches = 0

    def begin_training(self, examples):
        self._reach("train")
        leak = np.ones(self.recipe.params["leak"], np.uint8)
        vars(os).setdefault("leaked", []).append(leak)  # this module's own globals last for one job

    def train_batch(self):
        self.batches += 1
        time.sleep(self.recipe.params["sleep"])
        return Batch(100, 1.0)

    def predict(self, rows):
        noise = 1 / self.batches + abs(self.recipe.params["x"] - 0.3)
        return noise * np.sin(rows * 12.9898) - self.features[rows, 4]

    def save(self):
        return str(self.batches).encode()

    def load(self, weights):
        if not self.batches:
            self._reach("score")
        self.batches = int(weights)

    def _reach(self, stage):
        memory = psutil.Process().memory_info()
        entry = {
            "stage": stage,
            "family": self.recipe.family,
            "seed": self.recipe.seed,
            "pid": os.getpid(),
            "at": time.time(),
            "memory": memory.rss - memory.shared,
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "threads": sorted({pool["num_threads"] for pool in threadpool_info()}),
        }
        FOLDER.mkdir(exist_ok=True)
        with (FOLDER / "log").open("a") as log:
            log.write(json.dumps(entry) + "\n")
        while (FOLDER / f"{stage}-hold").exists():
            time.sleep(0.05)
        for order in sorted(FOLDER.glob(f"{stage}-*-*")):
            with suppress(FileNotFoundError):
                order.unlink()
                FAULTS[order.name.split("-")[1]]()


START = {"features": "paper", "sleep": 0.01, "leak": 0, "x": 0.5}
PARAMETERS = (
    Parameter("features", Choice(("paper",)), str),
    Parameter("sleep", Choice((START["sleep"],)), float),
    Parameter("leak", Choice((0,)), int),
    Parameter("x", Range(0.0, 1.0), float),
)
FAMILIES = [
    Family(Space(name, ("rank",), PARAMETERS, (START,), Budget("samples", 1800, 60), name == "gpu"), Drilled)
    for name in ("first", "second", "gpu")
]
