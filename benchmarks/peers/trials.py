"""What the peers' three kinds of model share. Each is a module with `fit` and `predict`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np

from benchmarks.peers.pandas_market import Data, labelled, merit

Task = Literal["binary", "eight-class", "rank"]

_MODULES = {"lightgbm": "lightgbm_trial", "hypergraph": "torch_trial"}


def module_of(family: str) -> ModuleType:
    """Imported late, so that a worker pays only for the framework that it uses."""
    return import_module(f"benchmarks.peers.{_MODULES.get(family, 'keras_trial')}")


@dataclass(frozen=True)
class Trial:
    data: Data
    task: Task
    family: str
    params: dict[str, Any]
    model_file: Path

    @property
    def features(self) -> np.ndarray:
        return self.data[self.params["features"]]

    @property
    def targets(self) -> np.ndarray:
        return self.data[self.params.get("label", self.task)]

    def rows(self, period: str) -> np.ndarray:
        return labelled(self.data, period, self.task)


class Referee:
    """Validates a trial at each of `checks`, keeps its best model, and stops it early, as stocktune does."""

    def __init__(
        self,
        trial: Trial,
        period: str,
        checks: Sequence[int],
        glances: int,
        training: dict[str, Any],
        report: Callable[[float, int], None],
    ) -> None:
        self.rows, self.checks = trial.rows(period), checks
        self.learning_rate = trial.params["learning_rate"]
        self._trial, self._training, self._report = trial, training, report
        self._best, self._stale, self._made, self._glances = -np.inf, 0, 0, glances

    def goes_on(self, outputs: np.ndarray, save: Callable[[Path], object]) -> bool:
        score = merit(self._trial.data, self._trial.task, self.rows, outputs)
        if score > self._best or self._made <= self._glances:
            self._best, self._stale = score, 0
            save(self._trial.model_file)
        else:
            self._stale += 1
            if self._stale % self._training["plateau_patience"] == 0:
                self.learning_rate *= self._training["plateau_factor"]
        self._report(self._best, self.checks[self._made])
        self._made += 1
        return self._stale < self._training["patience"]
