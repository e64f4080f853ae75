"""The market that a benchmark runs on: simulated, or a slice of the user's bars."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.options import Options
from stocktune.market.groups import fit_groups
from stocktune.market.reading import read_market
from stocktune.market.simulator import simulate
from stocktune.spec import DataSpec, Spec, load_spec, parse_day

TOY_SIZE = 30, 150
_TRAINING_SHARE = 0.7


@dataclass(frozen=True)
class MarketFiles:
    bars: Path  # Parquet: date, code, open, high, low, close, volume
    sectors: Path  # CSV: code, sector
    description: str

    @property
    def flags(self) -> list[object]:
        return ["--bars", self.bars, "--sectors", self.sectors]

    def spec(self, **flags: Any) -> Spec:
        return load_spec(bars=self.bars, sectors=self.sectors, **flags)


def write_market(options: Options, stocks: int, days: int) -> MarketFiles:
    """`stocks` and `days` are the benchmark's own size, which `--stocks`, `--days` and `--toy` replace."""
    stocks, days = options.sized((stocks, days), TOY_SIZE)
    stocks, days = options.stocks or stocks, options.days or days
    if options.bars:
        bars, sectors = _slice(options, stocks, days)
    else:
        simulation = simulate(stocks, days)
        bars, sectors = simulation.bars, simulation.sectors
    folder = Path(tempfile.mkdtemp(dir=options.scratch))
    bars.to_parquet(folder / "bars.parquet", index=False)
    sectors.to_csv(folder / "sectors.csv", index=False)
    description = (
        f"{'A slice of the given bars' if options.bars else 'A simulated market'}: {len(bars):,} rows, "
        f"{bars['code'].nunique():,} stocks, {bars['date'].min():%Y-%m-%d} to {bars['date'].max():%Y-%m-%d}."
    )
    return MarketFiles(folder / "bars.parquet", folder / "sectors.csv", description)


def _slice(options: Options, stocks: int, days: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The last days of some of the stocks that traded on the first of them, cleaned, so that a peer needs
    no knowledge of the vendor."""
    data = DataSpec(bars=str(options.bars), sectors=str(options.sectors) if options.sectors else None)
    market = read_market(data, parse_day(options.end, "end"))
    bars = market.bars
    first = max(0, len(bars.calendar) - days)
    chosen = np.random.default_rng(0).permutation(bars.stock[bars.day == first])[:stocks]
    rows = np.flatnonzero((bars.day >= first) & np.isin(bars.stock, chosen))
    columns = {name: getattr(bars, name)[rows] for name in ("open", "high", "low", "close", "volume")}
    keys = {"date": bars.calendar[bars.day[rows]], "code": bars.codes[bars.stock[rows]]}
    training = range(first, first + int((len(bars.calendar) - first) * _TRAINING_SHARE))
    sector_of = next(iter(fit_groups(market, training).members.values()))
    sectors = [(code, sector_of[code]) for code in bars.codes[chosen] if code in sector_of]
    return pd.DataFrame(keys | columns), pd.DataFrame(sectors, columns=["code", "sector"])
