"""Training one stored trial again, without Ray."""

import json
import math
from contextlib import closing
from dataclasses import replace
from operator import index
from os import PathLike
from typing import Any

import pandas as pd

from stocktune.errors import InputError
from stocktune.results.reader import open_run, read_meta
from stocktune.search.inputs import load_inputs
from stocktune.search.ladder import as_stored
from stocktune.search.observer import Observer
from stocktune.search.plan import make_plan
from stocktune.search.resumption import resumed_spec
from stocktune.spec import take_frames
from stocktune.trainables.learner import Hardware, Recipe
from stocktune.trainables.trial import Trial


def rerun(run: str | PathLike[str], trial: int, **flags: Any) -> pd.Series:
    """The `val_` figures of `trial`, trained anew from its stored parameters and seed as far as it got."""
    with closing(open_run(run)) as connection:
        spec, data = read_meta(connection, "spec"), read_meta(connection, "data")
        stored = connection.execute(
            """SELECT study, task, family, params, seed, status, cpus, steps, work FROM trials JOIN steps USING (trial)
            WHERE trial = ? AND step = steps""",
            (index(trial),),
        ).fetchone()
    if stored is None:
        raise InputError(f"{run} has no trial {trial} with a step to repeat.")
    study, task, family, params, seed, status, cpus, steps, work = stored

    frames = take_frames(flags)
    plan = make_plan(resumed_spec(spec, None, flags))
    inputs = load_inputs(plan, frames, Observer(), expected=data)
    with closing(open_run(run)) as connection:
        schedule = as_stored(inputs.ladders, connection)[study].schedule
    # A limit may have cut the last step short.
    checks = (*schedule.checks[: steps - 1], work, *schedule.checks[steps:])
    again = Trial(
        plan.families[family],
        Recipe(task, family, json.loads(params), seed),
        inputs.prepared.dataset,
        replace(schedule, checks=checks, cpu_limit=math.inf),
        Hardware(cpus),
    )
    figures: dict[str, float | None] = {}
    for _ in range(steps):
        report = again.step()
        if report.step and report.step.is_best:
            figures = report.step.evaluation.figures
    if status == "complete" and report.ending and report.ending.validation:
        figures = report.ending.validation.figures
    return pd.Series(figures, dtype=float).add_prefix("val_")
