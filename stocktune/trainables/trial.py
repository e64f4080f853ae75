"""The one loop that steps every learner: budgets, validation, early stopping and timing."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stocktune.market.dataset import Dataset
from stocktune.market.scoring import evaluate
from stocktune.results.records import Costs, Ending, Metric, Report, Step
from stocktune.spec import TrainingSpec
from stocktune.trainables.learner import Batch, Hardware, Learner, Recipe
from stocktune.trainables.outputs import Forecaster
from stocktune.trainables.registry import Family

_SECONDS_TO_JUDGE_SPEED = 2.0


@dataclass(frozen=True)
class Schedule:
    """Work is counted in the family's unit: samples or trees."""

    checks: tuple[int, ...]  # the work done at each validation; the last is the top rung
    epoch: int
    metric: Metric
    training: TrainingSpec
    cost_bp: float
    cpu_limit: float = math.inf  # seconds of steady training, for each thread
    glances: int = 0  # the first validations that are only for ASHA: too noisy to steer training, each is superseded


class _Ended(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Trial:
    """Call `step` until a report has an ending. `alive(seconds)` hears how long the next silence may be."""

    def __init__(
        self,
        family: Family,
        recipe: Recipe,
        dataset: Dataset,
        schedule: Schedule,
        hardware: Hardware,
        seconds_left: float = math.inf,
        alive: Callable[[float], None] = lambda seconds: None,
    ) -> None:
        self._family, self._recipe, self._dataset = family, recipe, dataset
        self._schedule, self._hardware, self._alive = schedule, hardware, alive
        self._examples = dataset.examples[recipe.task]
        self._rung = dataset.rung_validation[recipe.task]
        self._deadline = time.monotonic() + seconds_left
        self._cpu_at_start = time.process_time()
        self._learner: Learner
        self._parameter_count: int | None = None
        self._work = self._steady_work = self._stale_steps = 0
        self._steady_cpu = self._steady_wall = 0.0
        self._last: Step | None = None
        self._best: Step | None = None

    def step(self) -> Report:
        step = None
        try:
            if self._last is None:
                self._begin()
            number = self._last.number + 1 if self._last else 1
            batches, limit = self._train_until(self._schedule.checks[number - 1])
            step = self._last = self._validate(number, batches)
            ending = self._ending(step, limit, trained=bool(batches))
        except _Ended as ended:
            ending = ended.ending
        except Exception as error:
            ending = Ending.failure(error)
        return Report(self._costs(), step, ending)

    def _begin(self) -> None:
        self._alive(0)
        self._learner = self._family.learner_class()(self._recipe, self._dataset.panel, self._hardware)
        self._learner.begin_training(self._examples)
        self._parameter_count = self._learner.parameter_count
        self._rung_forecaster = Forecaster(self._learner, self._rung.rows)

    def _train_until(self, work: int) -> tuple[list[Batch], str | None]:
        """The batches trained, and the limit that cut them short, if any."""
        batches: list[Batch] = []
        while self._work < work:
            self._alive(0)
            cpu, wall = time.process_time(), time.monotonic()
            batch = self._learner.train_batch()
            if batch.work < 1:
                raise ValueError(f"train_batch should do some work, got {batch.work}")
            if self._work:  # the first batch pays for tracing and warming up
                self._steady_work += batch.work
                self._steady_cpu += time.process_time() - cpu
                self._steady_wall += time.monotonic() - wall
            self._work += batch.work
            batches.append(batch)
            if batch.loss is not None and not math.isfinite(batch.loss):
                raise _Ended(Ending("diverged", f"the training loss became {batch.loss}"))
            if self._work < self._schedule.checks[-1] and (limit := self._limit_reached()):
                return batches, limit
        return batches, None

    def _limit_reached(self) -> str | None:
        if time.monotonic() > self._deadline:
            return "time limit: the search's time ran out"
        allowed = self._schedule.cpu_limit * self._hardware.threads
        if self._steady_cpu > allowed:
            return f"CPU limit: {allowed:.3g} s of training (training.cpu_limit)"
        if self._last is None and self._steady_cpu > _SECONDS_TO_JUDGE_SPEED:
            needed = self._steady_cpu / self._steady_work * self._schedule.checks[self._schedule.glances]
            if needed > allowed:  # even validating such a model would cost too much
                reason = f"CPU limit: the first rung would take {needed:.0f} s of {allowed:.3g} s (training.cpu_limit)"
                raise _Ended(Ending("stopped", reason))
        return None

    def _validate(self, number: int, batches: list[Batch]) -> Step:
        metric = self._schedule.metric
        best = self._best if self._best and self._best.number > self._schedule.glances else None
        if not batches:  # one batch can carry a tiny budget past several checks
            assert self._last
            return replace(self._last, number=number, is_best=False)
        outputs = self._forecast(self._rung_forecaster, len(self._rung.rows))
        evaluation = evaluate(outputs, self._recipe.task, self._rung, self._schedule.cost_bp)
        objective = metric.of(evaluation)
        is_best = best is None or metric.merit(objective) > metric.merit(best.objective)
        work = sum(batch.work for batch in batches)
        losses = [batch.loss * batch.work for batch in batches if batch.loss is not None]
        correct = [batch.correct for batch in batches if batch.correct is not None]
        step = Step(
            number=number,
            work=self._work,
            train_loss=sum(losses) / work if losses else None,
            train_accuracy=sum(correct) / work if correct else None,
            evaluation=evaluation,
            objective=objective,
            best_objective=best.objective if best and not is_best else objective,
            is_best=is_best,
        )
        self._stale_steps = 0 if is_best else self._stale_steps + 1
        if is_best:
            self._best, self._best_outputs, self._best_weights = step, outputs, self._learner.save()
            self._parameter_count = self._learner.parameter_count
        return step

    def _ending(self, step: Step, limit: str | None, trained: bool) -> Ending | None:
        training = self._schedule.training
        at_top = step.number == len(self._schedule.checks)
        if not (limit or at_top or self._stale_steps >= training.patience):
            if trained and self._stale_steps and self._stale_steps % training.plateau_patience == 0:
                self._learner.scale_learning_rate(training.plateau_factor)
            return None

        assert self._best
        if self._best.objective is None:
            return Ending("diverged", "its forecast is the same for every stock")
        if limit:
            return Ending("stopped", limit, None, self._best_weights, self._best_outputs)
        validation, period = self._best.evaluation, self._dataset.validation
        if period is not self._rung:
            self._learner.load(self._best_weights)
            outputs = self._forecast(Forecaster(self._learner, period.rows), len(period.rows))
            validation = evaluate(outputs, self._recipe.task, period, self._schedule.cost_bp)
        reason = "reached the top rung" if at_top else f"no better in {training.patience} validations"
        return Ending("complete", reason, validation, self._best_weights, self._best_outputs)

    def _forecast(self, forecaster: Forecaster, rows: int) -> np.ndarray:
        # Predicting a row costs less than training on it.
        self._alive((self._costs().wall_seconds_per_epoch or 0) * rows / len(self._examples.rows))
        outputs = forecaster()
        if not np.isfinite(outputs).all():
            raise _Ended(Ending("diverged", "its predictions are not finite"))
        return outputs

    def _costs(self) -> Costs:
        epoch, samples = self._schedule.epoch, len(self._examples.rows)
        steady_epochs = self._steady_work / epoch
        timed = self._steady_cpu > 0
        return Costs(
            parameter_count=self._parameter_count,
            samples=round(self._work / epoch * samples),
            epochs=self._work / epoch,
            cpu_seconds=time.process_time() - self._cpu_at_start,
            cpu_seconds_per_epoch=self._steady_cpu / steady_epochs if timed else None,
            wall_seconds_per_epoch=self._steady_wall / steady_epochs if timed else None,
            samples_per_cpu_second=steady_epochs * samples / self._steady_cpu if timed else None,
            extrapolated=self._work < epoch,
            cpus=self._hardware.threads,
            device="gpu" if self._hardware.gpu else "cpu",
        )
