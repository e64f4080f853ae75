"""Search efficiency: recorded learning curves replayed, in many orders, under different stopping rules.

The score to reach is what random search with full training has found, on average, after a third of the
curves. A rule's cost is the CPU time at which its own average gets there. Scores are on the rungs' rows, and
only a fully trained trial has one. TPE plays no part, nor does the product's one full trial for each family.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from benchmarks.options import Options
from benchmarks.record import EARLY_SHARES, record
from benchmarks.rows import Findings, cost, read_saved
from stocktune.search.ladder import REDUCTION_FACTOR, RUNG_SHARES, Asha, glance_shares
from stocktune.search.plan import make_plan
from stocktune.spec import Spec

_FEWEST_CURVES = 6
_BUDGETS = 3000
_FULL_TRAINING = "full training"

Shares = tuple[Fraction, ...]  # of the top rung


@dataclass(frozen=True)
class Curve:
    """A trial that is validated at some rungs, and then trained to its end."""

    merits: list[float]  # the best so far at each rung, and last its score
    seconds: list[float]  # CPU, so far


# From curves in order of arrival: the CPU seconds spent, each time that the score in hand changes, and it.
Rule = Callable[[Sequence[Curve]], Iterator[tuple[float, float]]]


def as_validated_at(rungs: Sequence[int], early: int, steps: list[dict[str, Any]]) -> Curve:
    """Of a curve's first `early` validations only those at `rungs`, counted from 0, are seen and paid for."""
    merits = np.array([-np.inf if step["merit"] is None else step["merit"] for step in steps])
    seconds = np.array([step["cpu_seconds"] for step in steps], float)
    # The first step also pays for building the model, and the last for the whole validation period.
    validations = np.diff(seconds - [step["training_seconds"] for step in steps])[:-1]
    skipped = [place < min(early, len(steps) - 1) and place not in rungs for place in range(len(steps))]
    seconds -= np.cumsum(skipped) * (np.median(validations) if len(validations) else 0)
    seen = [rung for rung in rungs if rung < len(steps) - 1]
    return Curve([*np.maximum.accumulate(merits[seen]), merits.max()], [*seconds[seen], seconds[-1]])


def halving(curves: Sequence[Curve], factor: int) -> Iterator[tuple[float, float]]:
    """On curves without rungs, this is random search with full training."""
    asha, spent, best = Asha(tuple(range(1, len(EARLY_SHARES) + 1)), factor), 0.0, -np.inf
    for trial, curve in enumerate(curves):
        for step, merit in enumerate(curve.merits[:-1], 1):
            asha.record(trial, step, merit)
            if asha.reason_to_stop(trial, step):
                spent += curve.seconds[step - 1]
                break
        else:
            spent, best = spent + curve.seconds[-1], max(best, curve.merits[-1])
            yield spent, best


def one_rung(curves: Sequence[Curve]) -> Iterator[tuple[float, float]]:
    """Every trial stops at its first rung, and when the time is up the leader alone is trained on."""
    spent = finished = 0.0
    lead = -np.inf
    for curve in curves:
        spent += curve.seconds[0]
        if curve.merits[0] > lead:
            lead, finished = curve.merits[0], max(finished, spent + curve.seconds[-1] - curve.seconds[0])
            yield finished, curve.merits[-1]


def mean_scores(rule: Rule, curves: list[Curve], orders: list[np.ndarray], budgets: np.ndarray) -> np.ndarray:
    """At each budget. Having no score yet counts as having the worst."""
    worst = min(curve.merits[-1] for curve in curves if np.isfinite(curve.merits[-1]))
    total = np.zeros(len(budgets))
    for order in orders:
        seconds, scores = np.array([(0.0, worst), *rule([curves[place] for place in order])]).T
        total += np.maximum(scores, worst)[np.searchsorted(seconds, budgets, "right") - 1]
    return total / len(orders)


def run(options: Options) -> Findings:
    if options.curves:
        recording = read_saved(options.curves, "studies", "record")
    else:
        recording = record(options, options.scratch / "curves.json")
    rows, counts, plans = [], [], make_plan(Spec()).studies
    details: dict[str, dict[str, Any]] = {}
    for name, study in recording["studies"].items():
        curves = [curve["steps"] for curve in study["curves"]]
        counts.append(f"{name} {len(curves)}{' (too few to replay)' * (len(curves) < _FEWEST_CURVES)}")
        if len(curves) < _FEWEST_CURVES:
            continue
        seconds = _seconds_by_rule(curves, options.sized(200, 10))
        glances = glance_shares(plans[name].first_space.budget, recording["setting"]["checks"][name][-1])
        ours = seconds[_halving_name((*glances, *RUNG_SHARES), REDUCTION_FACTOR)]
        single = min((rule for rule in seconds if rule.startswith("all stop")), key=seconds.__getitem__)
        what = f"{name}: to the same score"
        rows.append(cost(what, "CPU s", ours, "random search, full training", seconds[_FULL_TRAINING], 10))
        rows.append(cost(what, "CPU s", ours, f"the best single rung: {single}", seconds[single], 1))
        for rule, needed in seconds.items():
            details.setdefault(rule, {"rule": rule})[name] = seconds[_FULL_TRAINING] / needed or "-"
    return Findings(
        f"{recording['market']} Curves: {', '.join(counts)}. The second table has each rule's speed-up over "
        "full training; a dash means that it never reached the score. Rungs are shares of the top rung.",
        rows,
        list(details.values()),
    )


def _halving_name(rungs: Shares, factor: int) -> str:
    return f"ASHA keeps 1 in {factor} at {', '.join(map(str, rungs))}"


def _rules() -> dict[str, tuple[Shares, Rule]]:
    ladders = [EARLY_SHARES[first:] for first in range(len(EARLY_SHARES))]
    rules: dict[str, tuple[Shares, Rule]] = {_FULL_TRAINING: ((), partial(halving, factor=1))}
    for rungs in ladders:
        for factor in sorted({2, 3, 4, 6, REDUCTION_FACTOR}):
            rules[_halving_name(rungs, factor)] = rungs, partial(halving, factor=factor)
    return rules | {f"all stop at {share}": ((share,), one_rung) for share in EARLY_SHARES}


def _seconds_by_rule(recorded: list[list[dict[str, Any]]], order_count: int) -> dict[str, float]:
    def curves_at(rungs: Shares) -> list[Curve]:
        places = [EARLY_SHARES.index(share) for share in rungs]
        return [as_validated_at(places, len(EARLY_SHARES), steps) for steps in recorded]

    random = np.random.default_rng(0)
    orders = [random.permutation(len(recorded)) for _ in range(order_count)]
    budgets = np.linspace(0, sum(curve.seconds[-1] for curve in curves_at(())), _BUDGETS + 1)[1:]
    scores = {name: mean_scores(rule, curves_at(rungs), orders, budgets) for name, (rungs, rule) in _rules().items()}
    wanted = scores[_FULL_TRAINING][_BUDGETS // 3]
    return {name: float(budgets[means >= wanted].min(initial=np.inf)) for name, means in scores.items()}
