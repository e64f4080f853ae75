"""`stocktune check`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from stocktune.cli.tables import Format, FormatOption, print_table

if TYPE_CHECKING:
    import pandas as pd


def check(
    spec_file: Annotated[str | None, typer.Argument(metavar="[SPEC.toml]", show_default=False)] = None,
    bars: Annotated[str | None, typer.Option(metavar="PATH", help="Daily bars: a file, a folder or a URI.")] = None,
    sectors: Annotated[str | None, typer.Option(metavar="PATH", help="Each stock's sector.")] = None,
    options: Annotated[str | None, typer.Option(metavar="PATH", help="Index options.")] = None,
    date_order: Annotated[
        str | None, typer.Option(metavar="ORDER", help="day-first or month-first, for dates like 01/02/2024.")
    ] = None,
    clean: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the adjusted bars to a .csv or .parquet file.")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Show what was read, dropped and repaired, the class shares, and signs of survivorship."""
    from stocktune.market.reading.checking import check_market, refuse_input_as_output
    from stocktune.results.export import destination, write_table
    from stocktune.spec import load_spec

    spec = load_spec(spec_file, bars=bars, sectors=sectors, options=options, date_order=date_order)
    path = None if clean is None else destination(clean, (".csv", ".parquet"))
    if path:
        refuse_input_as_output(path, spec.data)
    checked = check_market(spec)
    print_table(checked.report, format, view=_view)
    if path:
        write_table(checked.clean_bars(), path)
        print(f"Wrote {len(checked.market.bars.day):,} rows to {clean}.", file=sys.stderr)


def _view(report: "pd.DataFrame") -> str:
    """Examples go on a line of their own, since they are too long for a column."""
    from stocktune.results.export import printable

    lines = []
    for action, what, count, share, detail in report.itertuples(index=False):
        percent = f"{share:7.1%}" if share >= 0 else ""
        lines.append(f"{action:<13}{printable(what):<58}{count:>11,}{percent}")
        if detail:
            lines.append(" " * 15 + printable(detail))
    return "\n".join(lines)
