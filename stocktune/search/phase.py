"""A stretch of a search, as the Tune driver sees it: jobs to hand out, and outcomes to take back."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stocktune.errors import SearchError
from stocktune.results.records import Ending, Report
from stocktune.results.store import Store
from stocktune.search.observer import Observer
from stocktune.spaces.dimensions import Space
from stocktune.trainables.jobs import Job

MOST_ATTEMPTS = 3  # that the job itself may have ended
MOST_MISHAPS = 10  # that it cannot have caused

HasRoom = Callable[[Space], bool]


@dataclass(frozen=True)
class Loss:
    """Why a job's worker is gone."""

    cause: str
    blamed: bool  # whether the job may have caused it


class Phase(ABC):
    def __init__(self, store: Store, observer: Observer) -> None:
        self.store, self.observer = store, observer
        self.waiting: list[Job] = []
        self._losses: Counter[tuple[int, bool]] = Counter()

    @property
    def exhausted(self) -> bool:
        """Whether no more jobs will come, unless one that is out is lost."""
        return not self.waiting

    def next_job(self, has_room: HasRoom) -> Job | None:
        job = next((job for job in self.waiting if has_room(job.family.space)), None)
        if job:
            self.waiting.remove(job)
        return job

    @abstractmethod
    def receive(self, job: Job, outcome: Any) -> bool:
        """Records what a step of `job` gave, and says whether the job goes on."""

    def lose(self, job: Job, loss: Loss) -> None:
        """The job starts again on another worker, a bounded number of times."""
        self.observer.note(f"Trial {job.trial} lost its worker: {loss.cause}.")
        self.store.record_incident(job.trial, loss.cause)
        self._losses[job.trial, loss.blamed] += 1
        if self._losses[job.trial, False] == MOST_MISHAPS:
            # Failing the trial would let one broken node use up the whole search.
            raise SearchError(
                f"Trial {job.trial} lost {MOST_MISHAPS} workers through no fault of its own, the last "
                f'because {loss.cause}. Check the nodes, then continue with "stocktune resume".'
            )
        if self._losses[job.trial, True] < MOST_ATTEMPTS:
            self.waiting.append(job)
        else:
            self.give_up(job, f"lost its worker {MOST_ATTEMPTS} times: {loss.cause}")

    def give_up(self, job: Job, reason: str) -> None:
        self.receive(job, Report(ending=Ending("failed", reason)))
