"""What every model family provides. A learner knows nothing of Ray, budgets or validation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from stocktune.market.panel import Examples, Panel
from stocktune.spaces.dimensions import Params
from stocktune.spec import Task


@dataclass(frozen=True)
class Recipe:
    """All that decides what a model learns from given data."""

    task: Task
    family: str
    params: Params
    seed: int

    @property
    def feature_set(self) -> str:
        return str(self.params["features"])


@dataclass(frozen=True)
class Hardware:
    threads: int = 1
    gpu: bool = False


@dataclass(frozen=True)
class Batch:
    """What one update did."""

    work: int  # in the family's unit: labelled samples, or trees
    loss: float | None = None  # mean over the batch, where it comes for free; not finite means divergence
    correct: int | None = None  # classifiers: samples whose likeliest class was the label


class Learner(ABC):
    """An untrained model of `recipe` for `panel`. The same recipe and data give the same model."""

    def __init__(self, recipe: Recipe, panel: Panel, hardware: Hardware) -> None:
        self.recipe = recipe
        self.panel = panel
        self.hardware = hardware

    @property
    def features(self) -> np.ndarray:
        """(panel rows, width): the recipe's feature set."""
        return self.panel.features[self.recipe.feature_set]

    @property
    @abstractmethod
    def parameter_count(self) -> int: ...

    @abstractmethod
    def begin_training(self, examples: Examples) -> None:
        """One-off work before the first batch. A model loaded only to predict never gets this call."""

    @abstractmethod
    def train_batch(self) -> Batch:
        """One update: a batch, a day or a tree. Goes round the examples for as long as it is called."""

    def scale_learning_rate(self, factor: float) -> None:  # noqa: B027
        """Called when validation has stopped improving. A learner without a rate can leave it out."""

    @abstractmethod
    def predict(self, rows: np.ndarray) -> np.ndarray:
        """float32 class probabilities (rows, classes), or scores (rows,), for rising panel rows.

        Rankers are given whole days. Predicting never changes how training goes on.
        """

    @abstractmethod
    def save(self) -> bytes:
        """The weights, in a format that runs no code when loaded."""

    @abstractmethod
    def load(self, weights: bytes) -> None:
        """Predict with saved weights from now on. No training follows."""
