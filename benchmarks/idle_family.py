"""A plugin that gives the driver a real network's space to search, while its learner only sleeps."""

import time
from dataclasses import replace

import numpy as np

from stocktune.plugin import Batch, Examples, Family, Learner
from stocktune.spaces.registry import SPACES

_BATCHES_AN_EPOCH = 18
_SECONDS_A_BATCH = 0.1
_WEIGHT_BYTES = 60_000  # a usual searched network's


class Idle(Learner):
    """Forecasts reversal through noise that fades as it trains, so that ASHA has something to judge."""

    parameter_count = _WEIGHT_BYTES // 4
    _batches = 0

    def begin_training(self, examples: Examples) -> None:
        self._work = -(-len(examples.rows) // _BATCHES_AN_EPOCH)

    def train_batch(self) -> Batch:
        time.sleep(_SECONDS_A_BATCH)
        self._batches += 1
        return Batch(self._work, loss=1.0)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        noise = np.random.default_rng(self.recipe.seed).standard_normal(len(rows))
        return noise * (1 + 1 / self._batches) - self.features[rows, 4]

    def save(self) -> bytes:
        return self._batches.to_bytes(_WEIGHT_BYTES)

    def load(self, weights: bytes) -> None:
        self._batches = int.from_bytes(weights)


_SPACE = replace(SPACES["lstm"], family="idle", tasks=("rank",))
FAMILIES = [Family(_SPACE, Idle)]
