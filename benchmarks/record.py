"""Records whole learning curves of random configurations, for `replay`.

No trial is stopped by ASHA; early stopping and CPU limits are the product's. Run it again to add curves.
"""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.rows import Findings
from benchmarks.studies import Studies
from stocktune.search.ladder import REDUCTION_FACTOR, Ladder
from stocktune.trainables.learner import Recipe

_TOY_CURVES = 9


def run(options: Options) -> Findings:
    assert options.curves
    recording = record(options, options.curves)
    details = [
        {"study": name, "curves": len(study["curves"]), "CPU s": _spent(study)}
        for name, study in recording["studies"].items()
    ]
    return Findings(recording["market"], [], details)


def record(options: Options, file: Path) -> dict[str, Any]:
    """Adds curves until `cpu_seconds` are spent, or each study has `trials`. Studies share the time."""
    market = write_market(options, stocks=1000, days=1500)
    epochs = options.epochs or options.sized(None, 0.2)
    studies = Studies(market.spec(families=options.sized(None, "lightgbm"), epochs=epochs))
    ladders = {name: _ladder(ladder, options.early_check) for name, ladder in studies.inputs.ladders.items()}
    if unknown := set(options.studies or ()) - set(ladders):
        raise ValueError(f"No study is called {min(unknown)}. Choose from {', '.join(ladders)}.")
    setting = {
        "fingerprints": studies.inputs.description["fingerprints"],
        "checks": {name: list(ladder.schedule.checks) for name, ladder in ladders.items()},
    }
    recording: dict[str, Any] = {"market": market.description, "setting": setting, "studies": {}}
    if file.exists():
        recording = json.loads(file.read_text())
        if recording["setting"] != setting:
            raise ValueError(f"{file} was recorded on other data or rungs. Give its flags, or a new --curves.")
    wanted = {
        name: recording["studies"].setdefault(name, {"rungs": ladders[name].rungs, "curves": []})
        for name in options.studies or ladders
    }

    most, deadline = (
        options.trials or options.sized(10**6, _TOY_CURVES),
        time.process_time() + options.cpu_seconds,
    )
    warm = set()
    while unfinished := [name for name, study in wanted.items() if len(study["curves"]) < most]:
        name = min(unfinished, key=lambda name: _spent(wanted[name]))
        recipe = studies.random_recipe(name, len(wanted[name]["curves"]))
        if (caches := (name, recipe.feature_set, recipe.params.get("label"))) not in warm:
            studies.warm_up(recipe)
            warm.add(caches)
        wanted[name]["curves"].append(_curve(studies, recipe, ladders[name]))
        partial = file.with_name(f"{file.name}.partial")
        partial.write_text(json.dumps(recording))
        partial.replace(file)
        if time.process_time() > deadline:
            break
    return recording


def _ladder(ladder: Ladder, early_check: bool) -> Ladder:
    if not early_check:
        return ladder
    checks = (-(-ladder.schedule.checks[0] // REDUCTION_FACTOR), *ladder.schedule.checks)
    return Ladder(replace(ladder.schedule, checks=checks), tuple(step + 1 for step in ladder.rungs))


def _curve(studies: Studies, recipe: Recipe, ladder: Ladder) -> dict[str, Any]:
    """`merit` is the best so far on the rungs' rows, higher being better; `cpu_seconds` is all so far."""
    steps, sign = [], 1 if ladder.schedule.metric.maximised else -1
    for report in studies.reports(recipe, ladder.schedule):
        assert report.costs
        best = report.step.best_objective if report.step else None
        steps.append(
            {
                "work": report.step and report.step.work,
                "objective": report.step and report.step.objective,
                "merit": None if best is None else sign * best,
                "cpu_seconds": report.costs.cpu_seconds,
            }
        )
    assert report.ending
    return {"family": recipe.family, "params": recipe.params, "status": report.ending.status, "steps": steps}


def _spent(study: dict[str, Any]) -> float:
    return sum(curve["steps"][-1]["cpu_seconds"] for curve in study["curves"])
