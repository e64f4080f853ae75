"""The `stocktune` command: its subcommands and exit codes."""

import sys

import typer

from stocktune.errors import InputError, SearchError

app = typer.Typer(
    help="Search for stock forecasting models, and learn whether their edge is more than luck.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except (InputError, SearchError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
