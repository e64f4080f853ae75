"""Starting a search or taking one up again: every check that can come before Ray, then Ray, then the run."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd
from ray import cloudpickle

from stocktune import results
from stocktune.cluster.connect import connected
from stocktune.cluster.inspection import check_nodes, inspect_nodes
from stocktune.cluster.slots import Slot, check_local, choose_slot, slot_count
from stocktune.errors import InputError
from stocktune.locations import redacted
from stocktune.results import remote
from stocktune.results.reader import open_run, read_meta
from stocktune.results.store import require_unused
from stocktune.results.working_copy import working_copy
from stocktune.search.inputs import Inputs, load_inputs
from stocktune.search.observer import Observer
from stocktune.search.plan import Plan, make_plan
from stocktune.search.resumption import resumed_spec
from stocktune.search.sitting import Sitting
from stocktune.spec import Spec, SpecSource, is_uri, load_spec, take_frames


def run(spec: SpecSource | None = None, *, observer: Observer | None = None, **flags: Any) -> "results.Run":
    """Runs a search and returns its results.

    `spec` is a TOML file, a mapping or a `Spec`. `flags` are the command's, such as `trials=50`;
    `bars`, `sectors` and `options` may be DataFrames.
    """
    started, observer = time.monotonic(), observer or Observer()
    frames = take_frames(flags)
    plan = _new_plan(load_spec(spec, **flags))
    out = str(plan.spec.out)
    inputs = load_inputs(plan, frames, observer)
    meta = {
        "spec": _storable(plan.spec),
        "data": inputs.description,
        "encoding": inputs.prepared.encoding.to_json(),
        "state": {"status": "running", "trials": plan.trials, "wall_seconds": 0.0},
    }
    with _cluster(plan, inputs) as slot, working_copy(out, is_new=True) as copy, copy.store(meta) as store:
        observer.note(f"Running {plan.trials} trials, each with {slot}, into {redacted(out)}.")
        with _resumable(out, observer):
            Sitting(plan, inputs, store, observer, started).run(slot)
    return results.load(out)


def resume(
    run: str | PathLike[str],
    spec: SpecSource | None = None,
    *,
    observer: Observer | None = None,
    **flags: Any,
) -> "results.Run":
    """Continues a stopped search, or with `trials` extends a finished one. `flags` may also give the
    data's new place, a time limit and resources."""
    started, observer = time.monotonic(), observer or Observer()
    frames, out = take_frames(flags), fspath(run)
    if not is_uri(out):
        open_run(out).close()  # before the lock makes a folder there
    with working_copy(out, is_new=False) as copy:
        with closing(open_run(copy.folder)) as connection:
            stored = {key: read_meta(connection, key) for key in ("spec", "data", "state")}
            (begun,) = connection.execute("SELECT count(study) FROM trials").fetchone()
        plan = make_plan(resumed_spec(stored["spec"], spec, flags))
        if plan.trials < begun:
            raise InputError(f"--trials is the total, and the run has {begun} already. Give {begun} or more.")
        if plan.trials == begun and stored["state"]["status"] == "finished":
            observer.note(f"All {begun} trials are done. Give a larger --trials to extend the search.")
            return results.load(out)

        check_local(plan.spec.resources)
        inputs = load_inputs(plan, frames, observer, expected=stored["data"])
        with _cluster(plan, inputs) as slot, copy.store() as store:
            store.set_meta(spec=_storable(plan.spec))
            observer.note(f"Resuming after {begun} of {plan.trials} trials, with {slot} each.")
            with _resumable(out, observer):
                Sitting(plan, inputs, store, observer, started).run(slot)
    return results.load(out)


def dry_run(spec: SpecSource | None = None, *, observer: Observer | None = None, **flags: Any) -> pd.DataFrame:
    """Checks the spec, data and cluster, writes nothing, and returns the plan with a row per study."""
    frames, observer = take_frames(flags), observer or Observer()
    plan = _new_plan(load_spec(spec, **flags))
    inputs = load_inputs(plan, frames, observer)
    rows = []
    with _cluster(plan, inputs) as slot:
        for name, study in plan.studies.items():
            ladder, space = inputs.ladders[name], study.first_space
            own_slot = replace(slot, gpus=slot.gpus * space.uses_gpu)
            rows.append(
                {
                    "study": name,
                    "families": ", ".join(study.spaces),
                    "objective": study.metric.name,
                    "rungs": ", ".join(str(ladder.schedule.checks[step - 1]) for step in (*ladder.rungs, 0)),
                    "unit": space.budget.unit,
                    "slots": slot_count(own_slot, plan.spec.resources),
                    "cpus": slot.cpus,
                    "gpus": own_slot.gpus,
                    "memory_gb": round(slot.memory / 1e9, 1),
                }
            )
    trials = f"{plan.trials} trial{'s' * (plan.trials != 1)}"
    observer.note(f"Ready for {trials}. Each node will share {inputs.shared_bytes / 1e6:,.0f} MB of data.")
    return pd.DataFrame(rows)


def with_out(spec: Spec) -> Spec:
    """`spec`, with a folder named after the time if it names none."""
    return spec if spec.out else load_spec(spec, out=f"runs/{datetime.now():%Y%m%d-%H%M%S}")


def _new_plan(spec: Spec) -> Plan:
    plan = make_plan(with_out(spec))
    out = str(plan.spec.out)
    if not is_uri(out):
        require_unused(Path(out))
    elif remote.exists(out):
        raise InputError(f"{redacted(out)} already holds a run. Choose another --out, or resume that one.")
    check_local(spec.resources)
    return plan


def _storable(spec: Spec) -> dict[str, Any]:
    """Runs get shared, so they hold no secrets; and a resumed run goes where it is told, not where it was."""
    stored = spec.model_dump(mode="json", exclude={"out": True, "resources": {"address"}})
    stored["data"] |= {name: redacted(place) for name, place in stored["data"].items() if is_uri(str(place))}
    return stored


@contextmanager
def _resumable(out: str, observer: Observer) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        observer.note(f'Every recorded step is kept. "stocktune resume {redacted(out)}" goes on from there.')
        raise


@contextmanager
def _cluster(plan: Plan, inputs: Inputs) -> Iterator[Slot]:
    resources = plan.spec.resources
    for module in {family.source for family in plan.families.values() if family.source}:
        cloudpickle.register_pickle_by_value(module)
    with connected(resources, inputs.shared_bytes):
        if resources.address:
            check_nodes(inspect_nodes())
        yield choose_slot(resources, plan.trials, inputs.slot_bytes)
