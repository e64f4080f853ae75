"""Printing a table in the format that the user chose."""

import sys
from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"


FormatOption = Annotated[Format, typer.Option("--format", help="csv, json and markdown hold every column.")]
OutOption = Annotated[
    str | None,
    typer.Option("--out", metavar="FILE", help="Write a .csv, .json, .md or .parquet file instead."),
]


def print_table(
    frame: "pd.DataFrame",
    format: Format = Format.table,
    out: str | None = None,
    view: "Callable[[pd.DataFrame], str] | None" = None,
) -> None:
    """Prints `frame` on stdout, or writes it to `out`. `view` lays it out for the terminal."""
    from stocktune.results.export import WRITERS, write_table

    if out is not None:
        write_table(frame, out)
        print(f"Wrote {len(frame):,} row{'' if len(frame) == 1 else 's'} to {out}.", file=sys.stderr)
    elif format == Format.table:
        from stocktune.cli.layout import lay_out

        print((view or lay_out)(frame), flush=True)
    else:
        sys.stdout.flush()
        WRITERS[f".{format}"](frame, sys.stdout.buffer)
        sys.stdout.buffer.flush()
