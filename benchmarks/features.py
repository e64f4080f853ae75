"""From Parquet files to the paper's ten scaled features, against pandas with groupby-rolling.

Figures are medians of five runs, each in a new process with an empty cache.
stocktune also checks and repairs the bars, and fills its cache; the peer only drops rows without trades.
"""

import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from pyarrow import dataset

from benchmarks.markets import write_market
from benchmarks.options import Options
from benchmarks.peers.pandas_features import COLUMNS, paper_features, read_bars, standardised
from benchmarks.processes import isolated
from benchmarks.rows import Findings, cost
from stocktune.market.encoding import fit_panel
from stocktune.market.reading import read_market
from stocktune.spec import DataSpec

_TRAINING_SHARE = 0.7


def run(options: Options) -> Findings:
    if options.bars and not (options.toy or options.stocks or options.days) and _peer_can_read(options.bars):
        bars, sectors, description = options.bars, options.sectors, "The given bars, as they are."
    else:
        market = write_market(options, stocks=4000, days=2650)
        bars, sectors, description = market.bars, market.sectors, market.description
    # In turns, because whoever first touches a virtual machine's memory pays a second more for it.
    turns = [[isolated(_measured, side, bars, sectors) for side in (_ours, _peer)] for _ in range(options.sized(5, 1))]
    ours, peer = ({name: median(each[name] for each in runs) for name in runs[0]} for runs in zip(*turns, strict=True))
    against = "pandas read and groupby-rolling"
    rows = [
        cost("files to features", "s", ours["seconds"], against, peer["seconds"], 3),
        cost("the same", "CPU s", ours["cpu_seconds"], against, peer["cpu_seconds"]),
        cost("the same, peak memory", "GB", ours["gigabytes"], against, peer["gigabytes"], 2),
    ]
    return Findings(f"{description} stocktune keeps {ours['rows']:,} rows, and pandas {peer['rows']:,}.", rows)


def _peer_can_read(bars: Path) -> bool:
    files = list(bars.iterdir()) if bars.is_dir() else [bars]
    all_parquet = all(file.suffix == ".parquet" and file.exists() for file in files)
    return all_parquet and {*COLUMNS} <= {*dataset.dataset(bars).schema.names}


def _ours(bars: Path, sectors: Path | None) -> int:
    market = read_market(DataSpec(bars=str(bars), sectors=str(sectors) if sectors else None))
    panel, _ = fit_panel(market, range(int(len(market.bars.calendar) * _TRAINING_SHARE)), ["paper"])
    return len(panel.features["paper"])


def _peer(path: Path, sectors: Path | None) -> int:
    bars = read_bars(path)
    training = bars["date"] < bars["date"].drop_duplicates().quantile(_TRAINING_SHARE)
    features = paper_features(bars)
    del bars
    return len(standardised(features, training))


def _measured(side: Callable[[Path, Path | None], int], bars: Path, sectors: Path | None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STOCKTUNE_CACHE"] = cache
        wall, cpu = time.perf_counter(), time.process_time()
        rows = side(bars, sectors)
        times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    # Not getrusage, whose peak a new process inherits from its parent.
    (kibibytes,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return times | {"rows": rows, "gigabytes": int(kibibytes) * 1024 / 1e9}
