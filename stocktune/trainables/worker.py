"""The one Ray Trainable: a long-lived worker that runs job after job."""

import faulthandler
import os
import time
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune
from threadpoolctl import threadpool_limits

from stocktune.market.dataset import Dataset
from stocktune.memory import without_collection
from stocktune.results.records import Ending, Report
from stocktune.trainables.jobs import Job, Scored, Scoring, Training
from stocktune.trainables.learner import Hardware
from stocktune.trainables.trial import Trial

_SECONDS_TO_IMPORT = 120


@dataclass(frozen=True)
class Deadline:
    """A moment on the monotonic clock. It travels as the time left, since nodes' clocks differ."""

    at: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    @property
    def seconds_left(self) -> float:
        return self.at - time.monotonic()

    def __reduce__(self) -> tuple[Any, ...]:
        return Deadline.after, (self.seconds_left,)


@dataclass(frozen=True, repr=False, eq=False)
class Order:
    """A job, and the means to do it."""

    job: Job
    hardware: Hardware
    dataset: Any  # an object reference: the data crosses the network once per node
    test: Any  # a reference to the test period, for scoring jobs alone
    deadline: Deadline
    step_timeout: float

    def __deepcopy__(self, memo: Any) -> "Order":
        return self  # Tune copies a trial's configuration several times, and nobody changes this one


class Envelope:
    """A step's outcome, hidden from Tune, which would print every result for its debug log and keep the last."""

    def __init__(self, outcome: Scored | Report) -> None:
        self._held = [outcome]

    def empty(self) -> Scored | Report:
        return self._held.pop()


class Watchdog:
    """Ends the process when it stays silent too long, even inside a call that holds the GIL."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._reset_after = 0.0

    def alive(self, extra_seconds: float) -> None:
        # Each reset starts a thread, which is too dear for every batch.
        if extra_seconds or time.monotonic() > self._reset_after:
            faulthandler.dump_traceback_later(self._timeout + extra_seconds, exit=True, file=2)
            self._reset_after = 0 if extra_seconds else time.monotonic() + min(1, self._timeout / 10)

    def rest(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._reset_after = 0


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        _confine(config["order"].hardware)
        # Kept for the worker's life, so that learners' caches find the same objects in every trial.
        self._dataset: Dataset = ray.get(config["order"].dataset)
        self._imported: set[str] = set()
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        order: Order = config["order"]
        self.config: dict[str, Any] = {}  # or Tune would send the order back with every step
        self._order, self._watchdog = order, Watchdog(order.step_timeout)
        if isinstance(job := order.job, Training):
            self._trial = Trial(
                job.family,
                job.recipe,
                self._dataset,
                job.schedule,
                order.hardware,
                order.deadline.seconds_left,
                self._watchdog.alive,
            )
        else:
            self.__dict__.pop("_trial", None)
        # Not for every job: the import ends by freezing the collector, which keeps earlier trials' garbage.
        if job.family.study not in self._imported:
            self._import_framework(job)
            self._imported.add(job.family.study)
        return True

    def step(self) -> dict[str, Any]:
        try:
            if isinstance(job := self._order.job, Scoring):
                return {"outcome": Envelope(self._score(job))}
            return {"outcome": Envelope(_placed(self._trial.step()))}
        finally:
            self._watchdog.rest()

    def _import_framework(self, job: Job) -> None:
        """A node that lacks it must fail to start the job. Failing the trial, it would use up the search."""
        self._watchdog.alive(_SECONDS_TO_IMPORT)
        try:
            with without_collection():
                job.family.learner_class()
        except (ImportError, OSError) as error:
            node, cause = ray.util.get_node_ip_address(), " ".join(str(error).split())
            raise RuntimeError(f"node {node} cannot load {job.recipe.family}: {cause}") from None
        finally:
            self._watchdog.rest()

    def _score(self, job: Scoring) -> Scored | Report:
        test = ray.get(self._order.test)
        self._watchdog.alive(job.seconds_per_row * (len(test.rows) + len(self._dataset.validation.rows)))
        try:
            return job.run(self._dataset, test, self._order.hardware)
        except Exception as error:
            return Report(ending=Ending.failure(error))


def _confine(hardware: Hardware) -> None:
    """Holds the process to its slot. Ray hides no GPU, and yields to thread counts in the environment."""
    if not hardware.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for library in ("OMP", "OPENBLAS", "MKL"):  # for those yet to be loaded
        os.environ[f"{library}_NUM_THREADS"] = str(hardware.threads)
    threadpool_limits(hardware.threads)


def _placed(report: Report) -> Report:
    """A learner that cannot reach its GPU fails before its first batch, and so has used no device."""
    costs = report.costs
    if costs and not costs.epochs:
        costs = replace(costs, device=None)
    return replace(report, costs=costs, node=ray.util.get_node_ip_address())
