"""Running a search's phases as one Ray Tune experiment, on workers that live through all of it."""

import logging
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.exceptions import NodeDiedError, OutOfMemoryError
from ray.tune.schedulers import FIFOScheduler

from stocktune.cluster.slots import Slot, pending_allowance, slot_count
from stocktune.search.phase import Phase
from stocktune.spaces.dimensions import Space
from stocktune.spec import Spec
from stocktune.trainables.learner import Hardware
from stocktune.trainables.worker import Order, Worker

_JOBS_PER_WORKER = 100  # then it is replaced, which bounds whatever the frameworks leak
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # the store is always up to date, so Ctrl-C can act at once
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # we never restore from Tune's own snapshots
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
        self._handed_out = self._generation = 0
        self._counted_at = -float("inf")
        self._room: dict[bool, int] = {}  # for all jobs, and for those with a GPU

    def next_order(self, key: str) -> dict[str, Any] | str | None:
        self._count_slots()
        while self._phase and self._phase.exhausted and not self._out:
            self._phase = next(self._phases, None)
        if self._phase is None:
            return tune.search.Searcher.FINISHED
        job = self._phase.next_job(self._has_room) if len(self._out) < self._room[False] else None
        if job is None:
            return None

        self._handed_out += 1
        if self._handed_out > _JOBS_PER_WORKER * self._room[False]:
            self._handed_out, self._generation = 1, self._generation + 1
        means = self._means
        hardware = Hardware(means.slot.cpus, self._needs_gpu(job.family.space))
        seconds_left = means.deadline - time.monotonic()
        self._out[key] = Order(
            job, hardware, means.dataset, means.test, seconds_left, means.spec.training.step_timeout
        )
        # Tune reuses a worker only for the same request, so a megabyte more brings a fresh one.
        memory = means.slot.memory - self._generation % 2 * 2**20
        request = {"CPU": hardware.threads, "GPU": means.slot.gpus * hardware.gpu, "memory": memory}
        return {"order": self._out[key], "request": request}

    def receive(self, key: str, outcome: Any) -> bool:
        assert self._phase
        goes_on = self._phase.receive(self._out[key].job, outcome)
        if not goes_on:
            del self._out[key]
        return goes_on

    def lose(self, key: str, error: BaseException | None) -> None:
        if self._phase and key in self._out:
            self._phase.lose(self._out.pop(key).job, _cause(error))

    def _needs_gpu(self, space: Space) -> bool:
        return space.uses_gpu and self._means.slot.gpus > 0

    def _has_room(self, space: Space) -> bool:
        return (
            not self._needs_gpu(space)
            or sum(each.hardware.gpu for each in self._out.values()) < self._room[True]
        )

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
        self._tick(counts[slots[False]])


def _cause(error: BaseException | None) -> str:
    if isinstance(error, OutOfMemoryError):
        return "it was killed for memory"
    if (
        isinstance(error, NodeDiedError)
        or "node has died" in str(error)
        or "node was terminated" in str(error)
    ):
        return "its node died"
    if hasattr(error, "cause"):
        return f"{type(error.cause).__name__}: {error.cause}"
    return "the process crashed, was killed, or hung for longer than training.step_timeout"


class _Link:
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its parts for snapshots that are never read


class _Searcher(_Link, tune.search.Searcher):
    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        return self.dispatcher.next_order(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the dispatcher already."""

    def save(self, checkpoint_path: str) -> None:
        """The run's store holds all state."""


class _Scheduler(_Link, FIFOScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return (
            self.CONTINUE if self.dispatcher.receive(trial.trial_id, result["outcome"].pop()) else self.STOP
        )

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self.dispatcher.lose(trial.trial_id, trial.get_pickled_error())


def run_phases(phases: Iterator[Phase], means: Means, tick: Callable[[int], None]) -> None:
    """`tick(slots)` is called about once a second."""
    dispatcher = Dispatcher(phases, means, tick)
    with tempfile.TemporaryDirectory(prefix="stocktune-") as folder, _quiet_tune():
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
