"""A plugin whose learner does what its parameters say, so that tests know the right outcome."""

import math
import time
from typing import Any

import numpy as np

from stocktune.plugin import Batch, Budget, Choice, Family, Learner, Parameter, Range, Space


class Scripted(Learner):
    """Scores are minus the day's move, plus noise that is least after `best_at` batches and at `x` = 0.3."""

    parameter_count = 1

    def begin_training(self, examples):
        self.batches, self.rate = 0, 1.0

    def train_batch(self):
        params = self.recipe.params
        self.batches += 1
        if params["fault"] == "raise":
            raise RuntimeError("scripted failure")
        time.sleep(params["sleep"])
        busy_until = time.process_time() + params["spin"]
        while time.process_time() < busy_until:
            pass
        return Batch(100, math.nan if params["fault"] == "nan" else self.rate)

    def scale_learning_rate(self, factor):
        self.rate *= factor

    def predict(self, rows):
        params = self.recipe.params
        if params["fault"] == "constant":
            return np.zeros(len(rows))
        distance = abs(self.batches - params["best_at"]) + 30 * abs(params["x"] - 0.3)
        return distance * np.sin(rows * 12.9898) / 2 - self.features[rows, 4]

    def save(self):
        return str(self.batches).encode()

    def load(self, weights):
        self.batches = int(weights)


START = {"features": "paper", "fault": "none", "sleep": 0.0, "spin": 0.0, "best_at": 18, "x": 0.5}
PARAMETERS = tuple(
    Parameter(name, Range(0.0, 1.0) if name == "x" else Choice((value,)), Any) for name, value in START.items()
)
FAMILIES = [Family(Space("scripted", ("rank",), PARAMETERS, (START,), Budget("samples", 1800, 60)), Scripted)]
