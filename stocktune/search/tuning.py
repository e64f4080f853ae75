"""Running a search's phases as one Ray Tune experiment, on workers that live through all of it."""

import logging
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune import TuneError
from ray.tune.schedulers import FIFOScheduler

from stocktune.cluster.scratch import require_room, session_folder
from stocktune.cluster.slots import Slot, pending_allowance, slot_count
from stocktune.errors import SearchError
from stocktune.search.controller import Controller
from stocktune.search.phase import Loss, Phase
from stocktune.spaces.dimensions import Space
from stocktune.spec import Spec
from stocktune.trainables.jobs import Job
from stocktune.trainables.learner import Hardware
from stocktune.trainables.worker import Deadline, Order, Worker

_SECONDS_TO_FIND_ROOM = 60  # after which slots that others hold are as good as none
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # the store is always up to date, so Ctrl-C can act at once
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher sets the pace
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


@dataclass(frozen=True)
class Means:
    """What jobs are run with."""

    spec: Spec
    trials: int
    slot: Slot
    dataset: Any  # object references
    test: Any
    deadline: float  # on the monotonic clock


class Dispatcher:
    """Hands out a job only when a slot is free, so that it is chosen with every result so far."""

    def __init__(self, phases: Iterator[Phase], means: Means, tick: Callable[[int], None]) -> None:
        self._phases, self._means, self._tick = phases, means, tick
        self._phase: Phase | None = next(phases)
        self._out: dict[str, Order] = {}
        self._begun: set[str] = set()
        self._handed_out = 0
        self._counted_at = -float("inf")
        self._busy_at = time.monotonic()
        self._room: dict[bool, int] = {}  # for all jobs, and for those with a GPU
        self._freed: Hardware | None = None  # of the worker whose job has just ended

    @property
    def is_done(self) -> bool:
        return self._phase is None

    def next_order(self, key: str) -> dict[str, Any] | str | None:
        self._count_slots()
        while self._phase and self._phase.exhausted and not self._out:
            self._phase = next(self._phases, None)
        if self._phase is None:
            return tune.search.Searcher.FINISHED
        job = self._next_job(self._phase) if len(self._out) < self._room[False] else None
        if job is None:
            return None

        means = self._means
        hardware = Hardware(means.slot.cpus, self._needs_gpu(job.family.space))
        self._out[key] = Order(
            job,
            hardware,
            means.dataset,
            means.test,
            Deadline(means.deadline),
            means.spec.training.step_timeout,
        )
        self._handed_out += 1
        request = {
            "CPU": hardware.threads,
            "GPU": means.slot.gpus * hardware.gpu,
            "memory": means.slot.memory,
        }
        return {"order": self._out[key], "request": request, "place": self._handed_out}

    def begin(self, key: str) -> None:
        self._begun.add(key)

    def receive(self, key: str, outcome: Any) -> bool:
        assert self._phase
        self._busy_at = time.monotonic()
        goes_on = self._phase.receive(self._out[key].job, outcome)
        if not goes_on:
            self._freed = self._out.pop(key).hardware
        return goes_on

    def lose(self, key: str, loss: Loss) -> None:
        assert self._phase
        self._phase.lose(self._out.pop(key).job, loss)

    def _next_job(self, phase: Phase) -> Job | None:
        """While other workers serve the other kind, one that the free worker can do without a restart."""
        freed, self._freed = self._freed, None
        if freed and any(order.hardware != freed for order in self._out.values()):
            job = phase.next_job(lambda space: self._needs_gpu(space) == freed.gpu and self._has_room(space))
            if job:
                return job
        return phase.next_job(self._has_room)

    def _needs_gpu(self, space: Space) -> bool:
        return space.uses_gpu and self._means.slot.gpus > 0

    def _has_room(self, space: Space) -> bool:
        return not self._needs_gpu(space) or sum(each.hardware.gpu for each in self._out.values()) < self._room[True]

    def _count_slots(self) -> None:
        """Follows nodes as they come and go. With none, one job waits for the next."""
        if time.monotonic() - self._counted_at < 1:
            return
        self._counted_at = time.monotonic()
        resources, trials = self._means.spec.resources, self._means.trials
        slots = {False: replace(self._means.slot, gpus=0), True: self._means.slot}
        counts = {slot: slot_count(slot, resources) for slot in set(slots.values())}
        for gpu, slot in slots.items():
            self._room[gpu] = max(1, counts[slot] + pending_allowance(slot, resources, trials))
        require_room(session_folder())
        if self._begun & self._out.keys():
            self._busy_at = self._counted_at
        fits = not self._out or any(counts[slots[order.hardware.gpu]] for order in self._out.values())
        has_room = fits and self._counted_at - self._busy_at < _SECONDS_TO_FIND_ROOM
        self._tick(counts[slots[False]] if has_room else 0)


class _Link:
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher


class _Searcher(_Link, tune.search.Searcher):
    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        return self.dispatcher.next_order(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the dispatcher already."""


class _Scheduler(_Link, FIFOScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.CONTINUE if self.dispatcher.receive(trial.trial_id, result["outcome"].empty()) else self.STOP

    def choose_trial_to_run(self, tune_controller: Controller) -> Any:
        """Who gets a free worker. Not a trial whose own is starting: Tune would end that one unused."""
        return next(iter(tune_controller.unplaced()), None)


def run_phases(phases: Iterator[Phase], means: Means, tick: Callable[[int], None]) -> None:
    """`tick(slots)` is called about once a second, with 0 while no node has room."""
    dispatcher = Dispatcher(phases, means, tick)
    with (
        tempfile.TemporaryDirectory(prefix="stocktune-", dir=session_folder()) as folder,
        _quiet_tune(),
        patch("ray.tune.tune.TuneController", partial(Controller, dispatcher)),
        patch("ray.tune.tune.ExperimentAnalysis"),  # it reads snapshots, and none is written
    ):
        try:
            tune.run(
                tune.with_resources(Worker, lambda config: tune.PlacementGroupFactory([config["request"]])),
                name="search",
                search_alg=_Searcher(dispatcher),
                scheduler=_Scheduler(dispatcher),
                num_samples=-1,
                reuse_actors=True,
                storage_path=folder,
                trial_dirname_creator=lambda trial: trial.trial_id,
                raise_on_failed_trial=False,
                verbose=0,
            )
        except TuneError as wrapper:  # of whatever the dispatcher raised
            raise wrapper.__context__ or wrapper from None
    if not dispatcher.is_done:
        raise SearchError('Ray Tune was told to stop early. Continue with "stocktune resume".')


@contextmanager
def _quiet_tune() -> Iterator[None]:
    logger = logging.getLogger("ray.tune")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with patch.dict(os.environ, _TUNE_SETTINGS), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
