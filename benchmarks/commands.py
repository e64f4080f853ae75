"""Wall time of short jobs: as a new command with an empty cache, and from Python with the imports done."""

import time
from collections.abc import Callable

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.processes import run_module
from benchmarks.rows import Findings, Row
from stocktune import forecast, results, search


def run(options: Options) -> Findings:
    market, folder = write_market(options, stocks=100, days=500), options.scratch
    tiny = {"trials": options.sized(5, 1), "epochs": 0.2} | options.sized({}, {"families": "lightgbm"})
    tiny_flags = [word for name, value in tiny.items() for word in (f"--{name}", value)]
    out, searching = folder / "tiny-run", f"a tiny search, `--trials {tiny['trials']}`"
    commands: dict[str, list[object]] = {
        "`--help`": ["--help"],
        searching: ["search", *market.flags, *tiny_flags, "--out", out],
        "`predict`": ["predict", out, *market.flags],
        "`report`": ["report", out, "--out", folder / "command.html"],
    }
    calls: dict[str, Callable[[], object]] = {
        searching: lambda: search.run(market.spec(**tiny), out=folder / "tiny-python-run"),
        "`predict`": lambda: forecast.predict(out, market.bars, sectors=market.sectors),
        "`report`": lambda: results.load(out).report(folder / "python.html"),
    }
    rows = [
        Row(f"{what}, command", "s", run_module("stocktune", *words).wall_seconds) for what, words in commands.items()
    ]
    for what, call in calls.items():
        started = time.perf_counter()
        call()
        rows.append(Row(f"{what}, from Python", "s", time.perf_counter() - started))
    return Findings(market.description, rows)
