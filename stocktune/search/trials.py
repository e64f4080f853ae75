"""The search proper: which trial comes next, and when one stops. All of it is rebuilt from the store."""

import json
import time
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from stocktune.errors import SearchError
from stocktune.market.feature_sets import FEATURE_SETS
from stocktune.results.records import Ending, Report
from stocktune.results.store import Store
from stocktune.results.studies import rebuild_studies
from stocktune.search.ladder import Asha, Ladder, as_stored
from stocktune.search.observer import Observer
from stocktune.search.phase import HasRoom, Phase
from stocktune.search.plan import Plan, Point, StudyPlan
from stocktune.search.proposer import Proposer
from stocktune.trainables.jobs import Job, Training
from stocktune.trainables.learner import Recipe

_FAILURES_TO_GIVE_UP = 5


@dataclass
class _Entry:
    study: str
    family: str
    status: str


class Trials(Phase):
    def __init__(
        self, plan: Plan, ladders: dict[str, Ladder], store: Store, observer: Observer, deadline: float
    ) -> None:
        """`deadline` is on the monotonic clock."""
        super().__init__(store, observer)
        ladders = as_stored(ladders, store.connection)
        self._plan, self._ladders, self._deadline = plan, ladders, deadline
        for name, study in plan.studies.items():
            ladder, unit = ladders[name], study.first_space.budget.unit
            store.set_study(name, study.task, study.metric, unit, ladder.schedule.checks, ladder.rungs)
        self._proposers = {
            name: Proposer(plan.studies[name], study, plan.spec.search.sampler)
            for name, study in rebuild_studies(store.connection).items()
        }
        self._ashas = {name: Asha(ladder.rungs) for name, ladder in ladders.items()}
        self._entries: dict[int, _Entry] = {}
        self._ended_now: list[Ending] = []
        self._recall()

    @property
    def exhausted(self) -> bool:
        return not self.waiting and not self._may_start()

    def next_job(self, has_room: HasRoom) -> Job | None:
        if job := super().next_job(has_room):
            return job
        study = self._next_study(has_room) if self._may_start() else None
        return self._start(study) if study else None

    def receive(self, job: Job, outcome: Report) -> bool:
        entry, step, report = self._entries[job.trial], outcome.step, outcome
        metric, asha = self._plan.studies[entry.study].metric, self._ashas[entry.study]
        if step:
            asha.record(job.trial, step.number, metric.merit(step.best_objective))
            reason = asha.reason_to_stop(job.trial, step.number)
            if reason and not report.ending and not self._leads_its_cell(job.trial):
                report = replace(report, ending=Ending("stopped", reason))
        self.store.record(job.trial, report, metric)
        if report.ending:
            entry.status = report.ending.status
            reached = (step.number, step.best_objective) if step else (0, None)
            self._proposers[entry.study].tell(job.trial, entry.status, *reached)
            self._watch_for_failures(job, report.ending)
        return report.ending is None

    def _recall(self) -> None:
        for row in self.store.rows("SELECT trial, study, family, status, params, seed FROM trials ORDER BY trial"):
            trial, study = row["trial"], self._plan.studies[row["study"]]
            self._entries[trial] = _Entry(study.name, row["family"], row["status"])
            if row["status"] == "running":
                point = row["family"], json.loads(row["params"])
                self._proposers[study.name].adopt(trial, point)
                self.waiting.append(self._job(trial, study, point, row["seed"]))
        for trial, step, objective in self.store.rows("SELECT trial, step, best_objective FROM steps"):
            name = self._entries[trial].study
            self._ashas[name].record(trial, step, self._plan.studies[name].metric.merit(objective))

    def _may_start(self) -> bool:
        # However short the time, one trial runs, so that a search always has a result.
        in_time = time.monotonic() < self._deadline or not self._entries
        return in_time and len(self._entries) < self._plan.trials

    def _next_study(self, has_room: HasRoom) -> StudyPlan | None:
        """Once round the cells, then the study with the fewest trials."""
        studies = self._plan.studies
        counts = Counter(entry.study for entry in self._entries.values())
        seen: Counter[str] = Counter()
        for name in self._plan.opening[: self._plan.trials]:
            seen[name] += 1
            if seen[name] > counts[name] and has_room(studies[name].first_space):
                return studies[name]
        # Where one kind of slot is scarce, the studies that do not need it must not take its share.
        share = -(-self._plan.trials // len(studies))
        open_studies = [
            study
            for study in studies.values()
            if counts[study.name] < (share if study.sampled else len(study.points)) and has_room(study.first_space)
        ]
        return min(open_studies, key=lambda study: counts[study.name], default=None)

    def _start(self, study: StudyPlan) -> Training:
        trial, proposer = len(self._entries), self._proposers[study.name]
        place = sum(entry.study == study.name for entry in self._entries.values())
        seed = int(np.random.default_rng([self._plan.spec.search.seed, trial]).integers(2**31))
        family, params = proposer.propose(trial, place, seed)
        self.store.start_trial(
            trial,
            params,
            proposer.proposal(trial),
            task=study.task,
            family=family,
            study=study.name,
            seed=seed,
            raw_levels=FEATURE_SETS[str(params["features"])].raw_levels,
        )
        self._entries[trial] = _Entry(study.name, family, "running")
        return self._job(trial, study, (family, params), seed)

    def _job(self, trial: int, study: StudyPlan, point: Point, seed: int) -> Training:
        family, params = point
        recipe = Recipe(study.task, family, params, seed)
        return Training(trial, self._plan.families[family], recipe, self._ladders[study.name].schedule)

    def _leads_its_cell(self, trial: int) -> bool:
        """One trial of each task and family trains to the end, so that tables compare like with like."""
        own = self._entries[trial]
        return not any(
            (other.study, other.family) == (own.study, own.family)
            and (other.status == "complete" or (other.status == "running" and number < trial))
            for number, other in self._entries.items()
        )

    def _watch_for_failures(self, job: Job, ending: Ending) -> None:
        if ending.status in ("failed", "diverged"):
            self.observer.note(f"Trial {job.trial} ({job.recipe.family}) {ending.status}: {ending.reason}")
        if len(self._ended_now) < _FAILURES_TO_GIVE_UP:
            self._ended_now.append(ending)
            if sum(each.status == "failed" for each in self._ended_now) == _FAILURES_TO_GIVE_UP:
                first = self._ended_now[0].reason
                raise SearchError(f"The first {_FAILURES_TO_GIVE_UP} trials all failed, starting with: {first}")
