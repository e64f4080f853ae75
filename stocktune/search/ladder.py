"""A study's ladder of validations and rungs, and ASHA's decisions on it."""

import json
import math
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, replace
from fractions import Fraction

from stocktune.search.plan import StudyPlan
from stocktune.spaces.dimensions import Budget
from stocktune.spec import Spec
from stocktune.trainables.trial import Schedule

REDUCTION_FACTOR = 3
_TREES_PER_EPOCH = 100
_MOST_EPOCHS = 20  # by default, on a small market
GLANCE_SHARES = (Fraction(1, 81), Fraction(1, 27))  # more rungs, where the family's budget allows them
RUNG_SHARES = (Fraction(1, 9), Fraction(1, 3))
_LATER_SHARES = (1 / 2, 2 / 3, 5 / 6)
_MOST_EPOCHS_BY_SHARES = 6


@dataclass(frozen=True)
class Ladder:
    schedule: Schedule
    rungs: tuple[int, ...]  # the steps, from 1, after which ASHA may stop a trial


def build_ladder(study: StudyPlan, spec: Spec, examples: int) -> Ladder:
    budget, epochs = study.first_space.budget, spec.search.epochs
    epoch = _TREES_PER_EPOCH if budget.unit == "trees" else examples
    top = max(1, round(epochs * epoch)) if epochs else min(budget.top_rung, _MOST_EPOCHS * epoch)
    rung_work = {math.ceil(top * share) for share in RUNG_SHARES} - {top}
    later_work = {math.ceil(top * share) for share in _LATER_SHARES}
    if epochs and (spec.search.networks or epochs > _MOST_EPOCHS_BY_SHARES):
        # The paper's regime, like any long one, validates after each epoch.
        rung_work = {round(work / epoch) * epoch for work in rung_work}
        later_work = set(range(epoch, top, epoch))
    checks = sorted({*rung_work, *later_work, top})
    if spec.search.networks:  # never stopped early
        rung_work = set()
    early_work = {math.ceil(top * share) for share in glance_shares(budget, top)} if rung_work else set()
    glances = sorted(work for work in early_work if work < checks[0])
    checks = glances + checks

    usual_limit = math.inf if spec.search.networks else budget.cpu_seconds * max(1, top / budget.top_rung)
    cpu_limit = spec.training.cpu_limit or usual_limit
    return Ladder(
        Schedule(tuple(checks), epoch, study.metric, spec.training, spec.trading.cost_bp, cpu_limit, len(glances)),
        tuple(checks.index(work) + 1 for work in (*glances, *sorted(rung_work))),
    )


def glance_shares(budget: Budget, top: int) -> tuple[Fraction, ...]:
    return tuple(share for share in GLANCE_SHARES if math.ceil(top * share) >= (budget.earliest_rung or top))


def as_stored(ladders: dict[str, Ladder], connection: sqlite3.Connection) -> dict[str, Ladder]:
    """A run keeps the ladders that it began with, because steps are compared by their numbers."""
    stored = {}
    for study, checks, rungs in connection.execute("SELECT study, checks, rungs FROM studies"):
        checks, rungs = tuple(json.loads(checks)), tuple(json.loads(rungs))
        glances = len(rungs[: -len(RUNG_SHARES)])
        stored[study] = Ladder(replace(ladders[study].schedule, checks=checks, glances=glances), rungs)
    return ladders | stored


class Asha:
    """Asynchronous successive halving. Unlike Tune's own it can be rebuilt from stored steps, counts a
    retried trial once, and stops ties and missing values."""

    def __init__(self, rungs: tuple[int, ...], reduction_factor: int = REDUCTION_FACTOR) -> None:
        self._rungs, self._reduction_factor = rungs, reduction_factor
        self._merits: dict[int, dict[int, float]] = defaultdict(dict)

    def record(self, trial: int, step: int, merit: float) -> None:
        self._merits[step][trial] = merit

    def reason_to_stop(self, trial: int, step: int) -> str | None:
        """None if the trial is among the best of those that reached this step, or was let past it before."""
        if step not in self._rungs or trial in self._merits[step + 1]:
            return None
        merits = self._merits[step]
        place = sum(merit >= merits[trial] for merit in merits.values())
        if place <= max(1, len(merits) // self._reduction_factor):
            return None
        return f"ASHA: placed {place} of {len(merits)} at rung {self._rungs.index(step) + 1}"
