"""The one Ray Trainable: a long-lived worker that runs job after job."""

import faulthandler
import time
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune

from stocktune.market.dataset import Dataset
from stocktune.results.records import Ending, Report
from stocktune.trainables.jobs import Job, Scored, Scoring, Training
from stocktune.trainables.learner import Hardware
from stocktune.trainables.trial import Trial


@dataclass(frozen=True, repr=False, eq=False)
class Order:
    """A job, and the means to do it."""

    job: Job
    hardware: Hardware
    dataset: Any  # an object reference: the data crosses the network once per node
    test: Any  # a reference to the test period, for scoring jobs alone
    seconds_left: float
    step_timeout: float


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
        # Kept for the worker's life, so that learners' caches find the same objects in every trial.
        self._dataset: Dataset = ray.get(config["order"].dataset)
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        order: Order = config["order"]
        self._order, self._watchdog = order, Watchdog(order.step_timeout)
        if isinstance(job := order.job, Training):
            self._trial = Trial(
                job.family,
                job.recipe,
                self._dataset,
                job.schedule,
                order.hardware,
                order.seconds_left,
                self._watchdog.alive,
            )
        else:
            vars(self).pop("_trial", None)
        return True

    def step(self) -> dict[str, Any]:
        try:
            if isinstance(job := self._order.job, Scoring):
                return {"outcome": [self._score(job)]}
            # In a list that the driver empties, because Tune keeps every trial's last result.
            return {"outcome": [replace(self._trial.step(), node=ray.util.get_node_ip_address())]}
        finally:
            self._watchdog.rest()

    def _score(self, job: Scoring) -> Scored | Report:
        test = ray.get(self._order.test)
        self._watchdog.alive(job.seconds_per_row * (len(test.rows) + len(self._dataset.validation.rows)))
        try:
            return job.run(self._dataset, test, self._order.hardware)
        except Exception as error:
            return Report(ending=Ending.failure(error))
