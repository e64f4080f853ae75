"""The driver's CPU time for each report, with many real workers that only sleep, and the cluster it can feed.

The cost is all of the driver's process: TPE, Tune, ASHA and the store. Ray is told of more CPUs than the
machine has. The number of nodes is an extrapolation, at one core for the driver.
"""

import time
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.rows import Findings, Row, level
from benchmarks.utilisation import usage
from stocktune import search

_WORKER_BYTES = 200_000_000
_TRIALS_PER_WORKER = 10
_SLOTS_PER_NODE = 6


class _Meter(search.Observer):
    def __init__(self) -> None:
        self.readings: list[tuple[int, float, float]] = []  # trials ended, CPU seconds, wall seconds

    def update(self, progress: search.Progress) -> None:
        ended = sum(progress.by_status.values()) - progress.by_status.get("running", 0)
        self.readings.append((ended, time.process_time(), progress.seconds))


def run(options: Options) -> Findings:
    real = usage(options)
    fitting = psutil.virtual_memory().available // 2 // _WORKER_BYTES
    workers = options.workers or options.sized(fitting, 3)
    trials, meter = workers * options.sized(_TRIALS_PER_WORKER, 5), _Meter()
    # Few stocks keep the workers idle, and many days make reports as large as real ones.
    market = write_market(Options(options.scratch), stocks=20, days=options.sized(1000, 150))
    with (
        patch("stocktune.cluster.slots.local_cpus", return_value=workers),
        patch("stocktune.search.inputs._FRAMEWORK_BYTES", _WORKER_BYTES),
    ):
        found = search.run(
            market.spec(plugins=str(Path(__file__).with_name("idle_family.py")), families="idle", trials=trials),
            observer=meter,
            epochs=1,
            cpus=workers,
            cpus_per_trial=1,
            out=options.scratch / "idle-run",
        )
    (steps,) = found.query("SELECT avg(steps) AS steps FROM trials WHERE study IS NOT NULL")["steps"]
    # From when the workers have started until the last trials drain.
    first = next(reading for reading in meter.readings if reading[0] >= workers)
    last = next((reading for reading in meter.readings if reading[0] >= trials - workers), meter.readings[-1])
    ended, cpu_seconds, wall_seconds = (after - before for before, after in zip(first, last, strict=True))
    seconds_a_report, slot_rate = cpu_seconds / (ended * steps), real.reports / real.held_seconds
    nodes = 1 / (seconds_a_report * slot_rate * _SLOTS_PER_NODE)
    return Findings(
        f"{workers} idle workers and {trials} trials of {steps:.1f} reports each. A real slot's pace is from "
        f"{real.trials} trials of {real.reports / real.trials:.1f} reports each. {real.description}",
        [
            Row("the driver's cost of a report", "CPU ms", 1000 * seconds_a_report),
            Row("the driver's load while measured", "% of a core", 100 * cpu_seconds / wall_seconds),
            Row("a real slot's pace", "reports a second", slot_rate),
            level("6-vCPU nodes that one driver keeps busy", "nodes", nodes, 30),
        ],
    )
