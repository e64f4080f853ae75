"""A search's studies outside Ray: their random configurations, and the product's own trial loop."""

from collections.abc import Iterator
from math import exp, log
from random import Random

from stocktune.market.dataset import Dataset
from stocktune.results.records import Report
from stocktune.search import Observer
from stocktune.search.inputs import load_inputs
from stocktune.search.plan import make_plan
from stocktune.spaces.dimensions import Choice, Parameter, Value
from stocktune.spaces.tailoring import draw
from stocktune.spec import Spec
from stocktune.trainables.learner import Hardware, Learner, Recipe
from stocktune.trainables.trial import Schedule, Trial


class Studies:
    def __init__(self, spec: Spec) -> None:
        self.plan = make_plan(spec)
        self.inputs = load_inputs(self.plan, {}, Observer())
        self.dataset: Dataset = self.inputs.prepared.dataset

    def random_recipe(self, study: str, number: int) -> Recipe:
        """The same for the same number, whatever was drawn before."""
        plan, random = self.plan.studies[study], Random(f"{study} {number}")

        def value_of(parameter: Parameter) -> Value:
            values = parameter.searched
            if isinstance(values, Choice):
                return random.choice(values.options)
            margin = 0.499 if isinstance(values.low, int) else 0
            low, high = values.low - margin, values.high + margin
            value = exp(random.uniform(log(low), log(high))) if values.log else random.uniform(low, high)
            return round(value) if margin else value

        family = random.choice(list(plan.spaces))
        return Recipe(plan.task, family, draw(plan.spaces[family], value_of), number)

    def warm_up(self, recipe: Recipe, threads: int = 1) -> Learner:
        """Does what a worker does once: importing the framework, binning features, transforming labels."""
        learner = self.plan.families[recipe.family].learner_class()(recipe, self.dataset.panel, Hardware(threads))
        learner.begin_training(self.dataset.examples[recipe.task])
        return learner

    def reports(self, recipe: Recipe, schedule: Schedule, threads: int = 1) -> Iterator[Report]:
        trial = Trial(self.plan.families[recipe.family], recipe, self.dataset, schedule, Hardware(threads))
        while not (report := trial.step()).ending:
            yield report
        if report.ending.status == "failed":
            raise RuntimeError(f"A trial of {recipe.family} failed: {report.ending.reason}")
        yield report
