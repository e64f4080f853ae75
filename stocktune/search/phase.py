"""A stretch of a search, as the Tune driver sees it: jobs to hand out, and outcomes to take back."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any

from stocktune.results.records import Ending, Report
from stocktune.results.store import Store
from stocktune.spaces.dimensions import Space
from stocktune.trainables.jobs import Job

MOST_ATTEMPTS = 3

HasRoom = Callable[[Space], bool]


class Phase(ABC):
    def __init__(self, store: Store) -> None:
        self.store = store
        self.waiting: list[Job] = []
        self._losses: Counter[int] = Counter()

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

    def lose(self, job: Job, cause: str) -> None:
        """The job's worker is gone. It starts again on another, a bounded number of times."""
        self.store.record_incident(job.trial, cause)
        self._losses[job.trial] += 1
        if self._losses[job.trial] < MOST_ATTEMPTS:
            self.waiting.append(job)
        else:
            self.receive(
                job, Report(ending=Ending("failed", f"lost its worker {MOST_ATTEMPTS} times: {cause}"))
            )
