"""Records whole learning curves of random configurations, for `replay`.

No trial is stopped by ASHA; early stopping and CPU limits are the product's. Trials are also validated at
earlier points than a search's own, so that `replay` can try other rungs. Run it again to add curves.
"""

import json
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.rows import Findings, read_saved
from benchmarks.studies import Studies
from stocktune.errors import InputError
from stocktune.search.ladder import GLANCE_SHARES, RUNG_SHARES
from stocktune.trainables.learner import Recipe
from stocktune.trainables.trial import Schedule

_TOY_CURVES = 9
EARLY_SHARES = (*GLANCE_SHARES, *RUNG_SHARES)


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
    epochs = options.epochs or options.sized(None, 0.81)
    studies = Studies(market.spec(families=options.sized(None, "lightgbm"), epochs=epochs))
    ladders = {name: _with_early_checks(ladder.schedule) for name, ladder in studies.inputs.ladders.items()}
    if unknown := set(options.studies or ()) - set(ladders):
        raise InputError(f"No study is called {min(unknown)}. Choose from {', '.join(ladders)}.")
    setting = {
        "fingerprints": studies.inputs.description["fingerprints"],
        "checks": {name: list(ladder.checks) for name, ladder in ladders.items()},
    }
    recording: dict[str, Any] = {"market": market.description, "setting": setting, "studies": {}}
    if file.exists():
        recording = read_saved(file, "studies", "record")
        if recording["setting"] != setting:
            raise InputError(f"{file} was recorded on other data or rungs. Give its flags, or a new --curves.")
    wanted = {name: recording["studies"].setdefault(name, {"curves": []}) for name in options.studies or ladders}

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


def _with_early_checks(schedule: Schedule) -> Schedule:
    early = [math.ceil(schedule.checks[-1] * share) for share in EARLY_SHARES]
    if len(set(early)) < len(early):
        raise InputError("The top rung is too low to tell the early rungs apart. Give --epochs 0.3 or more.")
    later = [work for work in schedule.checks if work > early[-1]]
    return replace(schedule, checks=(*early, *later), glances=len(GLANCE_SHARES))


def _curve(studies: Studies, recipe: Recipe, schedule: Schedule) -> dict[str, Any]:
    """`merit` is on the rungs' rows, higher being better. The seconds are CPU time so far."""
    steps = []
    for report in studies.reports(recipe, schedule):
        assert report.costs
        objective = report.step and report.step.objective
        steps.append(
            {
                "merit": None if objective is None else schedule.metric.merit(objective),
                "cpu_seconds": report.costs.cpu_seconds,
                "training_seconds": (report.costs.cpu_seconds_per_epoch or 0) * report.costs.epochs,
            }
        )
    assert report.ending
    return {"family": recipe.family, "params": recipe.params, "status": report.ending.status, "steps": steps}


def _spent(study: dict[str, Any]) -> float:
    return sum(curve["steps"][-1]["cpu_seconds"] for curve in study["curves"])
