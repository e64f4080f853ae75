"""The share of all core time, from a search's start to its finish, that is spent inside trials."""

import json
from dataclasses import dataclass

from filelock import FileLock

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.processes import run_module
from benchmarks.rows import Findings, Row, level
from stocktune import results
from stocktune.cluster.slots import local_cpus


@dataclass(frozen=True)
class Usage:
    description: str
    wall_seconds: float
    cores: int
    trials: int
    reports: int
    cpu_seconds: float  # of the trials' own work
    held_seconds: float  # for which trials held a core, waits for a worker or the driver included


def run(options: Options) -> Findings:
    used = usage(options)
    available = used.cores * used.wall_seconds
    return Findings(
        f"{used.description} {used.trials} trials in {used.wall_seconds:,.0f} s on {used.cores} cores.",
        [
            level("trials' CPU time, of all core time", "%", 100 * used.cpu_seconds / available, 90),
            Row("time that trials held a core, of all core time", "%", 100 * used.held_seconds / available),
        ],
    )


def usage(options: Options) -> Usage:
    """Of `--run`, or else of a search that is made once for all the benchmarks that ask."""
    if options.run:
        folder, description, wall_seconds = options.run, "The given run, timed from after its imports.", None
    else:
        folder, (description, wall_seconds) = options.scratch / "sample-run", _sample_search(options)
    found = results.load(folder)
    (totals,) = found.query(
        "SELECT count(*) AS trials, sum(steps) AS reports, sum(cpu_seconds) AS cpu_seconds, "
        "86400 * sum(cpus * (julianday(ended_at) - julianday(started_at))) AS held_seconds "
        "FROM trials WHERE study IS NOT NULL"
    ).to_dict("records")
    state = json.loads(found.query("SELECT value FROM meta WHERE key = 'state'")["value"][0])
    cores = options.cores or found.spec.resources.cpus or local_cpus()
    return Usage(description, wall_seconds or state["wall_seconds"], cores, **totals)


def _sample_search(options: Options) -> tuple[str, float]:
    memo = options.scratch / "sample-run.json"
    with FileLock(memo.with_suffix(".lock")):
        if not memo.exists():
            market = write_market(options, stocks=200, days=1000)
            flags = [*market.flags, "--trials", options.trials or options.sized(200, 4)]
            flags += options.sized([], ["--families", "lightgbm", "--epochs", 0.2])
            flags += ["--epochs", options.epochs] if options.epochs else []
            used = run_module("stocktune", "search", *flags, "--out", options.scratch / "sample-run")
            memo.write_text(json.dumps([market.description, used.wall_seconds]))
    description, wall_seconds = json.loads(memo.read_text())
    return description, wall_seconds
