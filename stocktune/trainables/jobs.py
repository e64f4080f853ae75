"""What the driver asks of a worker."""

from dataclasses import dataclass

import numpy as np

from stocktune.market.dataset import Dataset
from stocktune.market.figures import Evaluation
from stocktune.market.periods import Period
from stocktune.market.scoring import evaluate
from stocktune.trainables.learner import Hardware, Recipe
from stocktune.trainables.outputs import Forecaster, comparable
from stocktune.trainables.registry import Family
from stocktune.trainables.trial import Schedule


# No repr: Tune makes names of it.
@dataclass(frozen=True, repr=False, eq=False)
class Job:
    trial: int
    family: Family
    recipe: Recipe


@dataclass(frozen=True, repr=False, eq=False)
class Training(Job):
    schedule: Schedule


@dataclass(frozen=True, eq=False)
class Scored:
    test: Evaluation
    # For a member of an ensemble: its comparable outputs on the validation and the test period.
    outputs: tuple[np.ndarray, np.ndarray] | None


@dataclass(frozen=True, repr=False, eq=False)
class Scoring(Job):
    """A finalist's one visit to the test period."""

    weights: bytes
    cost_bp: float
    in_ensemble: bool
    seconds_per_row: float  # that training took

    def run(self, dataset: Dataset, test: Period, hardware: Hardware) -> Scored:
        learner = self.family.learner_class()(self.recipe, dataset.panel, hardware)
        learner.load(self.weights)
        task, validation = self.recipe.task, dataset.validation
        on_test = Forecaster(learner, test.rows)()
        if not np.isfinite(on_test).all():
            raise ValueError("its predictions are not finite")
        outputs = None
        if self.in_ensemble:
            on_validation = Forecaster(learner, validation.rows)()
            outputs = comparable(on_validation, task, validation.day), comparable(on_test, task, test.day)
        return Scored(evaluate(on_test, task, test, self.cost_bp), outputs)
