"""Tune's controller, adjusted for workers that are dear to start and nodes that vanish.

Tune has no options for any of this, so its private parts are subclassed. That is one reason why the
project pins Ray's minor version, and tests/cluster/test_survival.py tries each on a real cluster.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import ActorDiedError, OutOfMemoryError, RayActorError, RayTaskError
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.utils.object_cache import _ObjectCache

from stocktune.search.phase import Loss

JOBS_PER_WORKER = 150  # then it is replaced, which bounds whatever the frameworks leak

_NODE_DEATHS = ("node has died", "node was terminated", "node died")


class Listener(Protocol):
    def begin(self, key: str) -> None: ...

    def lose(self, key: str, loss: Loss) -> None: ...


class Controller(TuneController):
    def __init__(self, listener: Listener, **options: Any) -> None:
        super().__init__(**options)
        self._listener = listener
        self._actor_manager: Any = _Workers(self._actor_manager._resource_manager)
        self._actor_cache = _IdleWorkers(self.unplaced)
        self._jobs_begun: Counter[Any] = Counter()  # by worker
        self._begun: set[Trial] = set()

    def unplaced(self) -> list[Trial]:
        """The trials for which no node has room yet, oldest first."""
        return [
            trial
            for trial in sorted(self._pending_trials, key=lambda trial: trial.config["place"])
            if not self._actor_manager.is_actor_started(self._trial_to_actor.get(trial))
        ]

    def checkpoint(self, force: bool = False, wait: bool = False) -> None:
        """The run's store holds all state."""

    def _wrapped(self) -> "Controller":
        return self  # what the scheduler is shown

    def _actor_started(self, tracked_actor: Any, log: str = "STARTED") -> None:
        trial = self._actor_to_trial[tracked_actor]
        self._jobs_begun[tracked_actor] += 1
        self._begun.add(trial)
        self._listener.begin(trial.trial_id)
        super()._actor_started(tracked_actor, log)

    def _maybe_cache_trial_actor(self, trial: Trial) -> bool:
        is_fresh = self._jobs_begun[self._trial_to_actor[trial]] < JOBS_PER_WORKER
        return is_fresh and super()._maybe_cache_trial_actor(trial)

    def _remove_actor(self, tracked_actor: Any) -> None:
        # A worker has nothing to save, and Tune would wait ten minutes for a silent one to agree.
        self._actor_manager.remove_actor(tracked_actor, kill=True)

    def _process_trial_failure(self, trial: Trial, exception: Exception) -> None:
        if trial.status != Trial.ERROR:  # one death may be reported twice
            self._schedule_trial_stop(trial, exception=exception)
            self._listener.lose(trial.trial_id, _loss(exception, trial in self._begun))


class _Workers(RayActorManager):
    def _actor_task_failed(self, tracked_actor_task: Any, exception: Exception) -> None:
        """Any error costs the worker. Tune would abort on a kill for memory, or on a lost result."""
        death = RayActorError()
        death.__cause__ = exception
        super()._actor_task_failed(tracked_actor_task, death)


class _IdleWorkers(_ObjectCache):
    """Keeps them all, unless their room is wanted for workers of another shape. Tune would keep one."""

    def __init__(self, unplaced: Callable[[], list[Trial]]) -> None:
        super().__init__()
        self._unplaced = unplaced

    def cache_object(self, key: Any, obj: Any) -> bool:
        self._cached_objects[key].append(obj)
        self._num_cached_objects += 1
        return True

    def flush_cached_objects(self, force_all: bool = False) -> Iterator[Any]:
        wanted = {trial.placement_group_factory for trial in self._unplaced()}
        for shape, workers in self._cached_objects.items():
            while workers and (force_all or (wanted and shape not in wanted)):
                yield self.pop_cached_object(shape)


def _loss(death: Exception, had_begun: bool) -> Loss:
    error = death.__cause__ if type(death) is RayActorError else death
    if isinstance(error, ActorDiedError) and any(words in str(error) for words in _NODE_DEATHS):
        return Loss("its node died", blamed=False)
    if isinstance(error, OutOfMemoryError):
        return Loss("it was killed for memory", blamed=had_begun)
    if not had_begun:
        said = str(error).strip().splitlines()[-1][:300]
        return Loss(f"the worker could not start the job ({said})", blamed=False)
    if isinstance(error, RayTaskError):
        return Loss(f"{type(error.cause).__name__}: {error.cause}", blamed=True)
    if isinstance(error, ActorDiedError):
        cause = "the process crashed, was killed, or hung for longer than training.step_timeout"
        return Loss(cause, blamed=True)
    return Loss("its node could not be reached", blamed=False)
