"""Search efficiency: recorded learning curves replayed, in many orders, under different stopping rules.

The score to reach is what random search with full training has found, on average, after a third of the
curves. A rule's cost is the CPU time at which its own average gets there. Scores are on the rungs' rows, and
only a fully trained trial has one. TPE plays no part, nor does the product's one full trial for each family.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.options import Options
from benchmarks.record import record
from benchmarks.rows import Findings, cost
from stocktune.search.ladder import REDUCTION_FACTOR, Asha

_FEWEST_CURVES = 6
_BUDGETS = 3000


@dataclass(frozen=True)
class Curve:
    merits: list[float]  # the best so far at each check
    seconds: list[float]  # CPU, so far


# From curves in order of arrival: the CPU seconds spent, each time that the score in hand changes, and it.
Rule = Callable[[Sequence[Curve]], Iterator[tuple[float, float]]]


def halving(curves: Sequence[Curve], rungs: tuple[int, ...], factor: int) -> Iterator[tuple[float, float]]:
    """With no rungs, this is random search with full training."""
    asha, spent, best = Asha(rungs, factor), 0.0, -np.inf
    for trial, curve in enumerate(curves):
        for step, merit in enumerate(curve.merits, 1):
            asha.record(trial, step, merit)
            if asha.reason_to_stop(trial, step):
                break
        spent += curve.seconds[step - 1]
        if step == len(curve.merits):
            best = max(best, merit)
            yield spent, best


def one_rung(curves: Sequence[Curve], step: int) -> Iterator[tuple[float, float]]:
    """Every trial stops at `step`, and when the time is up the leader alone is trained on."""
    spent = finished = 0.0
    lead = -np.inf
    for curve in curves:
        last = min(step, len(curve.merits)) - 1
        spent += curve.seconds[last]
        if curve.merits[last] > lead:
            lead, finished = (
                curve.merits[last],
                max(finished, spent + curve.seconds[-1] - curve.seconds[last]),
            )
            yield finished, curve.merits[-1]


def mean_scores(rule: Rule, orders: list[list[Curve]], budgets: np.ndarray) -> np.ndarray:
    """At each budget. Having no score yet counts as having the worst."""
    worst = min(curve.merits[-1] for curve in orders[0] if np.isfinite(curve.merits[-1]))
    total = np.zeros(len(budgets))
    for curves in orders:
        seconds, scores = np.array([(0.0, worst), *rule(curves)]).T
        total += np.maximum(scores, worst)[np.searchsorted(seconds, budgets, "right") - 1]
    return total / len(orders)


def run(options: Options) -> Findings:
    if options.curves:
        recording = json.loads(options.curves.read_text())
    else:
        recording = record(options, options.scratch / "curves.json")
    rows, counts = [], []
    details: dict[str, dict[str, Any]] = {}
    for name, study in recording["studies"].items():
        curves, checks = [_curve(each) for each in study["curves"]], recording["setting"]["checks"][name]
        counts.append(f"{name} {len(curves)}{' (too few to replay)' * (len(curves) < _FEWEST_CURVES)}")
        if len(curves) < _FEWEST_CURVES:
            continue
        seconds = _seconds_by_rule(curves, checks, tuple(study["rungs"]), options.sized(200, 10))
        ours = seconds[_halving_name(checks, study["rungs"], REDUCTION_FACTOR)]
        single = min((rule for rule in seconds if rule.startswith("all stop")), key=seconds.__getitem__)
        what = f"{name}: to the same score"
        rows.append(cost(what, "CPU s", ours, "random search, full training", seconds["full training"], 10))
        rows.append(cost(what, "CPU s", ours, f"the best single rung: {single}", seconds[single], 1))
        for rule, needed in seconds.items():
            details.setdefault(rule, {"rule": rule})[name] = seconds["full training"] / needed
    return Findings(
        f"{recording['market']} Curves: {', '.join(counts)}. The second table has each rule's speed-up over "
        "full training; 0 means that it never reached the score. Rungs are shares of the top rung.",
        rows,
        list(details.values()),
    )


def _curve(recorded: dict[str, Any]) -> Curve:
    steps = recorded["steps"]
    merits = [-np.inf if step["merit"] is None else step["merit"] for step in steps]
    return Curve(merits, [step["cpu_seconds"] for step in steps])


def _shares(checks: list[int], steps: Sequence[int]) -> str:
    return ", ".join(f"{checks[step - 1] / checks[-1]:.2f}" for step in steps)


def _halving_name(checks: list[int], rungs: Sequence[int], factor: int) -> str:
    return f"ASHA keeps 1 in {factor} at {_shares(checks, rungs)}"


def _seconds_by_rule(
    curves: list[Curve], checks: list[int], own_rungs: tuple[int, ...], order_count: int
) -> dict[str, float]:
    early = range(1, min(4, len(checks)))
    ladders = [
        own_rungs,
        *(tuple(range(first, last + 1)) for first in early for last in early if first <= last),
    ]
    rules: dict[str, Rule] = {"full training": partial(halving, rungs=(), factor=1)}
    for rungs in ladders:
        for factor in sorted({2, 3, 4, 6, REDUCTION_FACTOR}):
            rules[_halving_name(checks, rungs, factor)] = partial(halving, rungs=rungs, factor=factor)
    rules |= {f"all stop at {_shares(checks, [step])}": partial(one_rung, step=step) for step in early}

    random = np.random.default_rng(0)
    orders = [[curves[place] for place in random.permutation(len(curves))] for _ in range(order_count)]
    budgets = np.linspace(0, sum(curve.seconds[-1] for curve in curves), _BUDGETS + 1)[1:]
    scores = {name: mean_scores(rule, orders, budgets) for name, rule in rules.items()}
    wanted = scores["full training"][_BUDGETS // 3]
    return {name: float(budgets[means >= wanted].min(initial=np.inf)) for name, means in scores.items()}
