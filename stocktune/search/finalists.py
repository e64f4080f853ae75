"""The end of a search: each cell's best trial, and an ensemble of them, meet the test period."""

import json
import sqlite3

import numpy as np

from stocktune.errors import SearchError
from stocktune.market.dataset import Prepared
from stocktune.market.scoring import evaluate, figure
from stocktune.results.records import Metric, Report
from stocktune.results.schema import from_blob
from stocktune.results.store import Store
from stocktune.search.ensemble import RunningBlend, choose_members
from stocktune.search.observer import Observer
from stocktune.search.phase import Phase
from stocktune.search.plan import Plan
from stocktune.spec import Task
from stocktune.trainables.jobs import Job, Scored, Scoring
from stocktune.trainables.learner import Recipe
from stocktune.trainables.outputs import comparable


class Finalists(Phase):
    def __init__(self, plan: Plan, prepared: Prepared, store: Store, observer: Observer) -> None:
        super().__init__(store, observer)
        self._plan, self._prepared = plan, prepared
        self.unscored: list[str] = []  # for want of a worker, so worth another try
        self._cost_bp = plan.spec.trading.cost_bp
        self._members: dict[Task, list[int]] = {}
        self._blends: dict[Task, dict[str, RunningBlend]] = {}  # by period
        finalists = {task: [best for best, *_ in store.models_by_cell(task).values()] for task in plan.tasks}
        everyone = sorted(trial for trials in finalists.values() for trial in trials)
        if not everyone:
            (reason,) = store.rows("SELECT reason FROM trials ORDER BY trial")[0]
            raise SearchError(f"No trial gave a model. The first ended with: {reason}")
        observer.note(f"Scoring the finalists on the test period ({len(everyone)}).")
        for task, trials in finalists.items():
            self._enter(task, trials)
        store.record_opening(everyone)

    def receive(self, job: Job, outcome: Scored | Report) -> bool:
        if isinstance(outcome, Report):
            assert outcome.ending
            also = " Nor has its task's ensemble." * (job.trial in self._members[job.recipe.task])
            self.observer.note(f"Trial {job.trial} has no test figures: {outcome.ending.reason}.{also}")
            return False
        self.store.record_finalist(job.trial, outcome.test)
        if outcome.outputs:
            for period, outputs in outcome.outputs.items():
                self._blends[job.recipe.task][period].add(job.trial, outputs)
            self._record_ensemble_when_whole(job.recipe.task)
        return False

    def give_up(self, job: Job, reason: str) -> None:
        self.unscored.append(f"Trial {job.trial} could not be scored on the test period: it {reason}.")

    def _enter(self, task: Task, trials: list[int]) -> None:
        rung, metric = self._prepared.dataset.rung_validation[task], self._metric(task)
        rows = [self.store.rows("SELECT * FROM trials JOIN models USING (trial) WHERE trial = ?", t)[0] for t in trials]
        on_rung = {row["trial"]: comparable(from_blob(row["rung_outputs"]), task, rung.day) for row in rows}
        members = self._members[task] = choose_members(
            on_rung, lambda outputs: metric.merit(figure(metric.name, outputs, task, rung, self._cost_bp))
        )
        blends = self._blends[task] = {period: RunningBlend(members) for period in ("rung", "val", "test")}
        for trial in set(members):
            blends["rung"].add(trial, on_rung[trial])
        if rung is self._prepared.dataset.validation:
            blends["val"] = blends["rung"]
        wanted = tuple(period for period, blend in blends.items() if not blend.is_whole)
        # Members take longest, so they go first, and in the order in which they are summed.
        rows.sort(key=lambda row: (row["trial"] not in members, row["trial"]))
        self.waiting += [self._job(row, wanted if row["trial"] in members else ()) for row in rows]

    def _job(self, row: sqlite3.Row, outputs_wanted: tuple[str, ...]) -> Scoring:
        return Scoring(
            row["trial"],
            self._plan.families[row["family"]],
            Recipe(row["task"], row["family"], json.loads(row["params"]), row["seed"]),
            row["weights"],
            self._cost_bp,
            outputs_wanted,
            seconds_per_row=1 / (row["samples_per_cpu_second"] or np.inf),
        )

    def _record_ensemble_when_whole(self, task: Task) -> None:
        if not self._blends[task]["test"].is_whole:
            return
        blends, dataset = self._blends.pop(task), self._prepared.dataset
        periods = {
            "rung": dataset.rung_validation[task],
            "val": dataset.validation,
            "test": self._prepared.test,
        }
        evaluations = {
            name: evaluate(blends[name].outputs(), task, period, self._cost_bp) for name, period in periods.items()
        }
        self.store.record_ensemble(task, self._members[task], evaluations, self._metric(task))

    def _metric(self, task: Task) -> Metric:
        return next(study.metric for study in self._plan.studies.values() if study.task == task)
