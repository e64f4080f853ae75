"""The `stocktune` command: its subcommands and exit codes."""

import sys

import typer

from stocktune.cli import results
from stocktune.cli.check import check
from stocktune.cli.forecast import predict, score
from stocktune.cli.search import resume, search
from stocktune.cli.simulate import simulate
from stocktune.cli.submit import submit
from stocktune.errors import InputError, SearchError

app = typer.Typer(
    help="Search for stock forecasting models, and learn whether their edge is more than luck.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (search, resume, predict, score, simulate):
    app.command()(command)
app.command()(check)
for reading in (results.top, results.show, results.compare, results.query, results.report):
    app.command()(reading)
app.command()(submit)


def main() -> None:
    try:
        app()
    except (InputError, SearchError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
