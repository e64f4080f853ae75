"""One sitting of a search: from a connected Ray and an open store to the verdict."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from sqlite3 import OperationalError

import ray

from stocktune.cluster.slots import Slot
from stocktune.errors import SearchError
from stocktune.market.figures import Evaluation
from stocktune.memory import return_freed_memory
from stocktune.results.luck import judge
from stocktune.results.ranking import ranked_trials
from stocktune.results.reader import read_meta
from stocktune.results.store import Store
from stocktune.search.baselines import Baselines
from stocktune.search.finalists import Finalists
from stocktune.search.inputs import Inputs
from stocktune.search.observer import Best, Observer, Progress
from stocktune.search.phase import Phase
from stocktune.search.plan import Plan
from stocktune.search.trials import Trials
from stocktune.search.tuning import Means, run_phases

_TRIALS_SHARE_OF_TIME = 0.92  # the rest is for scoring the finalists
_TRIALS_TO_ESTIMATE_FROM = 40


class Sitting:
    def __init__(self, plan: Plan, inputs: Inputs, store: Store, observer: Observer, started: float) -> None:
        """`started` is when the command began, on the monotonic clock."""
        self._plan, self._inputs, self._store, self._observer = plan, inputs, store, observer
        self._started = started
        self._deadline = started + (plan.spec.search.time or math.inf) * _TRIALS_SHARE_OF_TIME
        self._earlier_seconds = read_meta(store.connection, "state")["wall_seconds"]
        self._baselines_stored = self._is_waiting = False
        self._by_status: dict[str, int] = {}

    def run(self, slot: Slot) -> None:
        try:
            self._set_state("running")
            self._store.withdraw_conclusions()
            self._search(slot)
            self._store.set_meta(verdict=judge(self._store.connection))
        except BaseException as error:
            with suppress(OperationalError):  # a full disk is the error to report
                self._set_state("failed" if isinstance(error, Exception) else "interrupted")
            raise
        self._set_state("finished")

    def _search(self, slot: Slot) -> None:
        inputs = self._inputs
        dataset, test = ray.put(inputs.prepared.dataset), ray.put(inputs.prepared.test)
        inputs.prepared = replace(inputs.prepared, dataset=ray.get(dataset))  # frees the driver's own copy
        return_freed_memory()
        means = Means(self._plan.spec, self._plan.trials, slot, dataset, test, self._deadline)
        with ThreadPoolExecutor(1) as beside_trials:
            self._baselines = beside_trials.submit(self._fit_baselines)
            run_phases(self._phases(beside_trials), means, self._tick)
            self._store_baselines()
        self._store.set_baselines("test", self._baselines_on_test.result())

    def _phases(self, beside: ThreadPoolExecutor) -> Iterator[Phase]:
        yield Trials(self._plan, self._inputs.ladders, self._store, self._observer, self._deadline)
        self._baselines_on_test = beside.submit(self._test_baselines)
        yield (finalists := Finalists(self._plan, self._inputs.prepared, self._store, self._observer))
        if finalists.unscored:
            raise SearchError(" ".join([*finalists.unscored, 'Try again with "stocktune resume".']))

    def _fit_baselines(self) -> tuple[Baselines, dict[tuple[str, str], Evaluation]]:
        dataset = self._inputs.prepared.dataset
        baselines = Baselines(dataset, self._plan.spec.trading.cost_bp)
        return baselines, baselines.score(dataset.validation, self._inputs.rules["val"])

    def _test_baselines(self) -> dict[tuple[str, str], Evaluation]:
        baselines, _ = self._baselines.result()
        return baselines.score(self._inputs.prepared.test, self._inputs.rules["test"])

    def _store_baselines(self) -> None:
        if not self._baselines_stored:
            self._store.set_baselines("val", self._baselines.result()[1])
            self._baselines_stored = True

    def _set_state(self, status: str) -> None:
        seconds = self._earlier_seconds + time.monotonic() - self._started
        self._store.set_meta(state={"status": status, "trials": self._plan.trials, "wall_seconds": seconds})

    def _tick(self, slots: int) -> None:
        if not slots and not self._is_waiting:
            self._observer.note("Waiting for nodes: none has room for a trial. The search goes on when one does.")
        self._is_waiting = not slots
        if self._baselines.done():
            self._store_baselines()
        counts = self._store.rows("SELECT status, count(*) FROM trials WHERE study IS NOT NULL GROUP BY status")
        by_status = dict(map(tuple, counts))
        if by_status != self._by_status:
            self._by_status = by_status
            self._set_state("running")  # so that a kill does not erase the time spent
        best: dict[str, Best] = {task: leader for task in self._plan.tasks if (leader := self._best(task))}
        left = self._plan.trials - sum(by_status.values()) + by_status.get("running", 0) / 2
        seconds = time.monotonic() - self._started
        self._observer.update(
            Progress(self._plan.trials, by_status, best, slots, seconds, self._seconds_for(left, slots))
        )

    def _best(self, task: str) -> Best | None:
        for trial in ranked_trials(self._store.connection, task)[:1]:
            for row in self._store.rows(
                "SELECT trial, family, metric, objective FROM trials JOIN studies USING (task) "
                "WHERE trial = ? AND objective IS NOT NULL",
                trial,
            ):
                return Best(*row)
        return None

    def _seconds_for(self, trials: float, slots: int) -> float | None:
        (usual,) = self._store.rows(
            "SELECT 86400 * avg(julianday(ended_at) - julianday(started_at)) "
            "FROM (SELECT * FROM trials WHERE status != 'running' ORDER BY trial DESC LIMIT ?)",
            _TRIALS_TO_ESTIMATE_FROM,
        )[0]
        seconds = min(usual * trials / slots if usual and slots else math.inf, self._deadline - time.monotonic())
        return max(seconds, 0) if math.isfinite(seconds) else None
