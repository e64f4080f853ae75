"""Time and memory of reading simulated CSV bars: 5,000 files, and one table at two sizes.

    python benchmarks/reading_limits.py

Needs 4 GB of temporary disk. Each reading runs in a new process, whose own CPU time and peak memory count.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from stocktune.market.reading import read_market
from stocktune.spec import DataSpec

CASES = [("5,000 files", 5_000, 2_600), ("one file", 1_000, 3_000), ("one file", 10_000, 3_000)]
HEADER = b"date,code,open,high,low,close,preclose,volume\n"


def write_market(folder: Path, stocks: int, days: int, one_file: bool) -> None:
    """Unadjusted prices with a previous close, a dividend a year, and 3% suspensions."""
    rng = np.random.default_rng(0)
    dates = pa.array(np.busday_offset("2010-01-04", np.arange(days)))
    options = csv.WriteOptions(include_header=False, quoting_style="none")
    histories = []
    for _ in range(50):  # turning numbers into text is slow, so histories are reused under other codes
        payout = np.where(np.arange(days) % 250 == 100, 0.98, 1)
        close = (30 * np.cumprod(rng.normal(1.0003, 0.02, days) * payout)).round(2)
        prices = [close * 0.998, close * 1.01, close * 0.99, close, np.roll(close, 1) * payout]
        volume = rng.integers(1_000, 10_000_000, days) * (rng.random(days) > 0.03)
        columns = [dates, pa.repeat("CODE", days), *(price.round(2) for price in prices), volume]
        text = pa.BufferOutputStream()
        csv.write_csv(pa.table(columns, names=HEADER.decode().split(",")), text, options)
        histories.append(text.getvalue().to_pybytes())
    for stock in range(stocks):
        code = f"{600_000 + stock}.SH"
        with (folder / ("bars.csv" if one_file else f"{code}.csv")).open("ab") as file:
            file.write(b"" if file.tell() else HEADER)
            file.write(histories[stock % len(histories)].replace(b"CODE", code.encode()))


def measure(folder: Path) -> tuple[float, float]:
    """CPU seconds, and the process's peak resident gigabytes."""
    started = time.process_time()
    read_market(DataSpec(bars=str(folder)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - started, peak / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> None:
    print("| input | rows | CPU seconds | peak GB | CPU seconds, cached |\n| --- | ---: | ---: | ---: | ---: |")
    for name, stocks, days in CASES:
        with tempfile.TemporaryDirectory() as bars, tempfile.TemporaryDirectory() as cache:
            os.environ["STOCKTUNE_CACHE"] = cache
            write_market(Path(bars), stocks, days, one_file=name == "one file")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
                (seconds, peak), (again, _) = pool.map(measure, [Path(bars)] * 2)
        print(f"| {name} | {stocks * days:,} | {seconds:.1f} | {peak:.2f} | {again:.1f} |", flush=True)


if __name__ == "__main__":
    main()
