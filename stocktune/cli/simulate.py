"""The command that writes a simulated market."""

import sys
from typing import Annotated

import typer

from stocktune.errors import InputError


def simulate(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A new .csv or .parquet file.", show_default=False)],
    stocks: int = 200,
    days: int = 1000,
    signal: Annotated[float, typer.Option(help="About the rank IC of the true edge; 0 has none.")] = 0.1,
    seed: int = 0,
) -> None:
    """Write the bars of a simulated market with a known edge, and beside them its sectors and options."""
    from pathlib import Path

    from stocktune.market import simulator
    from stocktune.results.export import destination, write_table

    Path(file).expanduser().parent.mkdir(parents=True, exist_ok=True)
    bars = destination(file, (".csv", ".parquet"))
    paths = {
        "bars": bars,
        **{part: bars.with_name(f"{bars.stem}-{part}.csv") for part in ("sectors", "options")},
    }
    for path in paths.values():
        if path.exists():
            raise InputError(f"{path} already exists, and nothing is overwritten. Choose another name.")
    market = simulator.simulate(stocks, days, signal, seed)
    for part, path in paths.items():
        write_table(getattr(market, part), path)
        print(f"Wrote simulated {part} to {path}.", file=sys.stderr)
