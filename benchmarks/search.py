"""A whole search, from files to finalists scored on the test period, against two Ray Tune scripts.

Everyone has the same files, spaces, starting configurations, trials per study, top rungs and early stopping.
stocktune also trains one trial of every task and family to the end, which the scripts' ASHA need not.
"""

import json
import statistics
import sys
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import tomli_w

from benchmarks.markets import MarketFiles, write_market
from benchmarks.options import Options
from benchmarks.processes import isolated, run_module
from benchmarks.rows import Findings, Row, cost, read_saved
from stocktune import results
from stocktune.cluster.slots import local_cpus
from stocktune.errors import InputError
from stocktune.search import Observer
from stocktune.search.inputs import load_inputs
from stocktune.search.plan import make_plan
from stocktune.spec import Spec

Record = dict[str, Any]

TARGETS = {"usual": 20, "careful": 4}
_MOST_BYTES = 0.8 * psutil.virtual_memory().total
_NO_CPU_LIMIT = 1e9  # the scripts have none, and a limit would lower stocktune's top rung
_TOY = {"tasks": "rank", "families": "mlp,lightgbm,hypergraph", "epochs": 0.3}


def run(options: Options) -> Findings:
    market = write_market(options, stocks=200, days=750)
    flags = options.sized({}, _TOY) | ({"epochs": options.epochs} if options.epochs else {})
    spec = market.spec(trials=options.trials or options.sized(60, 3), cpu_limit=_NO_CPU_LIMIT, **flags)
    workload = isolated(describe, spec)
    runs = _merged(options.merge or [], workload)
    not_merged = [name for name in ("stocktune", *TARGETS) if name not in runs]
    for name in not_merged if options.contestants is None else options.contestants:
        if name == "stocktune":
            runs[name] = [_ours(spec, seed, options) for seed in range(options.sized(3, 1))]
        else:
            runs[name] = [_peer(name, workload, market, options)]
        print(f"search: {name} took {runs[name][-1]['wall_seconds']:.0f} s.", file=sys.stderr)
    tops = ", ".join(f"{study['name']} {study['checks'][-1]:,}" for study in workload["studies"])
    return Findings(
        f"{market.description} {spec.search.trials} trials on {workload['cores']} cores. Top rungs: {tops}. "
        "Start-up is the time before the first trial; for the scripts, also workers' starts and imports.",
        _rows(runs),
        [_detail(name, record, workload) for name, records in runs.items() for record in records],
        {"workload": workload, "runs": runs},
    )


def describe(spec: Spec) -> Record:
    """What a script must know to run the same search."""
    plan = make_plan(spec)
    inputs = load_inputs(plan, {}, Observer())
    dataset, studies = inputs.prepared.dataset, len(plan.studies)
    fewest = studies * max(len(each.spaces) for each in plan.studies.values())
    if plan.trials % studies or plan.trials < fewest:
        raise InputError(f"--trials should be a multiple of {studies}, from {fewest}, to reach every task and family.")
    panel, rungs = dataset.panel, dataset.rung_validation
    workload = {
        "fingerprints": inputs.description["fingerprints"],
        "cores": local_cpus(),
        "periods": inputs.description["periods"],
        "training": spec.training.model_dump(),
        "rung_stocks": np.unique(panel.codes[panel.stock[rungs[plan.tasks[0]].rows]]).tolist(),
        "rung_days": rungs["rank"].dates.astype(str).tolist(),
        "studies": [
            {
                "name": name,
                "task": study.task,
                "families": list(study.spaces),
                "starts": study.points,
                "trials": plan.trials // studies,
                "epoch": inputs.ladders[name].schedule.epoch,
                "checks": inputs.ladders[name].schedule.checks,
                "rungs": len(inputs.ladders[name].rungs),
                "glances": inputs.ladders[name].schedule.glances,
            }
            for name, study in plan.studies.items()
        ],
    }
    return json.loads(json.dumps(workload))


def _merged(files: list[Path], workload: Record) -> dict[str, list[Record]]:
    def without_starts(work: Record) -> Record:
        return work | {"studies": [study | {"starts": None} for study in work["studies"]]}

    runs: dict[str, list[Record]] = {}
    for file in files:
        raw = read_saved(file, "search", "search --json")["search"]["raw"]
        if without_starts(raw["workload"]) != without_starts(workload):
            raise InputError(f"{file} measured another workload. Give the data and size flags that made it.")
        runs |= raw["runs"]
    return runs


def _ours(spec: Spec, seed: int, options: Options) -> Record:
    spec_file, out = options.scratch / "search.toml", options.scratch / f"search-{seed}"
    spec_file.write_text(tomli_w.dumps(spec.model_dump(exclude_none=True) | {"out": str(out)}))
    started = time.time()
    used = run_module("stocktune", "search", spec_file, "--seed", seed, timeout=options.timeout, most_bytes=_MOST_BYTES)
    if used.cut:
        return asdict(used)
    query = results.load(out).query
    trials = query(
        "SELECT study, family, trials.cpu_seconds, status, reason, started_at, coalesce(max(work), 0) AS work "
        "FROM trials LEFT JOIN steps USING (trial) WHERE study IS NOT NULL GROUP BY trial"
    )
    if (failed := trials["status"] == "failed").any():
        raise RuntimeError(f"A trial failed: {trials['reason'][failed].iloc[0]}")
    finalists = query(
        "SELECT task, family, coalesce(-val_log_loss, val_rank_ic) AS validation, "
        "coalesce(-test_log_loss, test_rank_ic) AS test FROM trials WHERE finalist AND study IS NOT NULL"
    )
    leads = ~trials.duplicated(["study", "family"])
    return asdict(used) | {
        "leads_share": trials["cpu_seconds"][leads].sum() / trials["cpu_seconds"].sum(),
        "start_up_seconds": datetime.fromisoformat(trials["started_at"].min()).timestamp() - started,
        "trials": trials[["study", "work"]].to_dict("records"),
        "finalists": finalists.to_dict("records"),
    }


def _peer(name: str, workload: Record, market: MarketFiles, options: Options) -> Record:
    given, found = options.scratch / "workload.json", options.scratch / f"{name}.json"
    given.write_text(json.dumps(workload | {"bars": str(market.bars), "sectors": str(market.sectors)}))
    used = run_module(f"benchmarks.peers.{name}_search", given, found, timeout=options.timeout, most_bytes=_MOST_BYTES)
    return asdict(used) | ({} if used.cut else json.loads(found.read_text()))


def _best(record: Record) -> dict[str, float]:
    """By task, the best finalist's validation merit: rank IC, or minus the log loss."""
    ranked = sorted(record.get("finalists", ()), key=lambda finalist: finalist["validation"])
    return {finalist["task"]: finalist["validation"] for finalist in ranked}


def _figure(task: str) -> tuple[str, int]:
    """The name of a task's figure, and the sign that turns a merit into it."""
    return ("rank IC", 1) if task == "rank" else ("log loss", -1)


def _rows(runs: dict[str, list[Record]]) -> list[Row]:
    seeds = runs.get("stocktune", [])
    if not seeds or any(record["cut"] for record in seeds):
        return []
    seconds, rows = statistics.mean(record["wall_seconds"] for record in seeds), []
    for name in (name for name in TARGETS if name in runs):
        (peer,), against = runs[name], f"the {name} script"
        if peer["cut"]:
            against += f", unfinished at its {peer['cut']} limit, so the ratio is a lower bound"
        rows.append(cost("a whole search", "s", seconds, against, peer["wall_seconds"], TARGETS[name]))
        for task, theirs in sorted(_best(peer).items()):
            merits, (unit, sign) = [_best(record)[task] for record in seeds], _figure(task)
            ours, spread = statistics.mean(merits), max(merits) - min(merits)
            what, target = f"best {task} finalist, validation", f"no worse, within {spread:.4f}"
            rows.append(Row(what, unit, sign * ours, against, sign * theirs, None, target, ours + spread >= theirs))
    return rows


def _detail(name: str, record: Record, workload: Record) -> Record:
    detail = {"run": name, "wall, s": record["wall_seconds"], "peak GB": record["peak_bytes"] / 1e9}
    if record["cut"]:
        return detail | {"ended at its limit of": record["cut"]}
    tops = {study["name"]: study["checks"][-1] for study in workload["studies"]}
    detail["start-up, %"] = 100 * record["start_up_seconds"] / record["wall_seconds"]
    detail["trained, in top rungs"] = sum(trial["work"] / tops[trial["study"]] for trial in record["trials"])
    detail["cells' first trials, % of CPU"] = record.get("leads_share") and 100 * record["leads_share"]
    for task, merit in sorted(_best(record).items()):
        unit, sign = _figure(task)
        detail[f"{task}: {unit}"] = sign * merit
    return detail
