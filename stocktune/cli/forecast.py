"""The commands that make and score forecasts."""

import sys
from typing import Annotated

import typer

from stocktune.cli.flags import flag
from stocktune.cli.tables import Format, FormatOption, OutOption, print_table
from stocktune.memory import without_collection


def predict(
    run: Annotated[str, typer.Argument(metavar="RUN", show_default=False)],
    bars: Annotated[str, flag("bars")],
    sectors: Annotated[str | None, typer.Option(metavar="PATH", help="Sectors of newly listed stocks.")] = None,
    options: Annotated[str | None, flag("options")] = None,
    trial: Annotated[int | None, typer.Option(metavar="N", help="Default: the task's best.")] = None,
    task: Annotated[str | None, typer.Option(metavar="T", help="Default: rank, if the run has it.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="DATE", help="Default: the last day.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="DATE", help="Ignore later bars.")] = None,
    plugins: Annotated[str | None, flag("plugins")] = None,
    jpx: Annotated[bool, typer.Option("--jpx", help="The JPX competition's submission layout.")] = False,
    format: FormatOption = Format.table,
    out: OutOption = None,
) -> None:
    """Score each stock with a stored model: date, code, score, rank (0 is best)."""
    with without_collection():
        from stocktune import forecast
        from stocktune.market.reading.checking import refuse_input_as_output
        from stocktune.results.export import table_path
        from stocktune.spec import load_spec

    if out is not None:
        refuse_input_as_output(table_path(out), load_spec(bars=bars, sectors=sectors, options=options).data)
    table = forecast.predict(
        run,
        bars,
        sectors=sectors,
        options=options,
        trial=trial,
        task=task,
        start=start,
        end=end,
        plugins=plugins,
    )
    print(f"Predicted with trial {table.attrs['trial']}.", file=sys.stderr)
    print_table(forecast.jpx_layout(table) if jpx else table, format, out)


def score(
    predictions: Annotated[str, typer.Argument(metavar="PREDICTIONS", show_default=False)],
    bars: Annotated[str, flag("bars")],
    spec: Annotated[str | None, typer.Option(metavar="SPEC.toml", help="For the settings in its data section.")] = None,
    horizon: Annotated[str | None, flag("horizon")] = None,
    cost_bp: Annotated[str | None, flag("cost_bp")] = None,
    format: FormatOption = Format.table,
) -> None:
    """Score anyone's file of date, code and score (or rank): rank IC, Sharpe and trading figures."""
    from stocktune.market import appraisal

    print_table(appraisal.score(predictions, spec, bars=bars, horizon=horizon, cost_bp=cost_bp), format)
