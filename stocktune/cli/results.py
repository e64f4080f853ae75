"""The commands that read a run."""

import sys
from enum import StrEnum
from functools import partial
from os import PathLike
from typing import Annotated

import typer

from stocktune.cli.tables import Format, FormatOption, OutOption, print_table
from stocktune.memory import without_collection
from stocktune.results import load

_RUN_HELP = "A run's folder or URI."
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help=_RUN_HELP, show_default=False)]
RunsArgument = Annotated[list[str], typer.Argument(metavar="RUN...", help=_RUN_HELP, show_default=False)]
TaskOption = Annotated[str | None, typer.Option("--task", metavar="LIST", help="Only these tasks.")]


class Part(StrEnum):
    trial = "trial"
    curve = "curve"
    years = "years"
    rung_days = "rung-days"
    val_days = "val-days"
    test_days = "test-days"


@without_collection()
def top(
    runs: RunsArgument,
    task: TaskOption = None,
    family: Annotated[str | None, typer.Option(metavar="LIST", help="Only these families.")] = None,
    where: Annotated[
        str | None,
        typer.Option(metavar="EXPR", help="SQL over columns and parameters: \"activation = 'relu' and epochs > 1\"."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Order by this column or parameter, best first.")
    ] = None,
    n: Annotated[int, typer.Option("-n", metavar="N", help="Trials for each task.")] = 10,
    every: Annotated[bool, typer.Option("--all", help="Every trial.")] = False,
    format: FormatOption = Format.table,
    out: OutOption = None,
) -> None:
    """List each task's trials, best first."""
    from stocktune.cli import views

    frame = load(*runs).top(None if every else n, task=task, family=family, where=where, by=by)
    print_table(frame, format, out, partial(views.top, by=by, where=where))


def show(
    run: RunArgument,
    trial: Annotated[int, typer.Argument(metavar="TRIAL", help="Its number.", show_default=False)],
    part: Annotated[
        Part,
        typer.Option(metavar="NAME", help=f"One table alone: {', '.join(list(Part)[1:])}.", show_default=False),
    ] = Part.trial,
    format: FormatOption = Format.table,
    out: OutOption = None,
) -> None:
    """Show one trial: its parameters, figures, learning curve and why it ended."""
    from stocktune.cli import views

    loaded = load(run)
    tables = {Part.trial: loaded.show, Part.curve: loaded.curve, Part.years: loaded.by_year}
    frame = tables[part](trial) if part in tables else loaded.daily(trial, part.removesuffix("-days"))
    print_table(frame, format, out, views.trial if part == Part.trial else None)


@without_collection()
def compare(
    runs: RunsArgument,
    by: Annotated[str, typer.Option(metavar="NAME", help="family, or any parameter.")] = "family",
    task: TaskOption = None,
    format: FormatOption = Format.table,
    out: OutOption = None,
) -> None:
    """Compare families or a parameter's values, beside the baselines and the verdict on luck."""
    from stocktune.cli import views

    print_table(load(*runs).compare(by, task=task), format, out, views.comparison)


def query(
    run: RunArgument,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT.", show_default=False)],
    format: FormatOption = Format.table,
    out: OutOption = None,
) -> None:
    """Run read-only SQL on a run's tables: trials, steps, studies, baselines and others."""
    print_table(load(run).query(sql), format, out)


def report(
    run: RunArgument,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Default: report.html in the run's folder.")] = None,
) -> None:
    """Write one HTML page about a run, which works offline, and print its path."""
    print(load(run).report(out))


def print_outcome(location: str | PathLike[str], format: Format = Format.table) -> None:
    """What a search ends with: its finalists beside the baselines, and the verdict."""
    from stocktune.cli import layout, views
    from stocktune.results.export import printable

    run = load(location)
    print_table(run.outcome(), format, view=views.comparison)
    for sentence in run.verdict()["sentence"]:
        if format == Format.table:
            print(f"\n{layout.paragraph(printable(sentence))}")
        else:
            print(printable(sentence), file=sys.stderr)
