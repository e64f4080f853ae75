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
    outputs: dict[str, np.ndarray]  # comparable ones, by period


@dataclass(frozen=True, repr=False, eq=False)
class Scoring(Job):
    """A finalist's one visit to the test period."""

    weights: bytes
    cost_bp: float
    outputs_wanted: tuple[str, ...]  # of val and test, for an ensemble
    seconds_per_row: float  # that training took

    def run(self, dataset: Dataset, test: Period, hardware: Hardware) -> Scored:
        learner = self.family.learner_class()(self.recipe, dataset.panel, hardware)
        learner.load(self.weights)
        task, periods = self.recipe.task, {"val": dataset.validation, "test": test}
        outputs = {name: Forecaster(learner, periods[name].rows)() for name in {"test", *self.outputs_wanted}}
        if not np.isfinite(outputs["test"]).all():
            raise ValueError("its predictions are not finite")
        wanted = {name: comparable(outputs[name], task, periods[name].day) for name in self.outputs_wanted}
        return Scored(evaluate(outputs["test"], task, test, self.cost_bp), wanted)
