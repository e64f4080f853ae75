"""The commands that run a search."""

from typing import TYPE_CHECKING, Annotated

import typer

from stocktune.cli.flags import flag, with_spec
from stocktune.cli.tables import Format, FormatOption, print_table
from stocktune.memory import without_collection

if TYPE_CHECKING:
    from stocktune.spec import Spec


@with_spec
def search(spec: "Spec", dry_run: bool, format: FormatOption = Format.table) -> None:
    """Run a search, and print the ranked table. Flags override the spec."""
    with without_collection():
        from stocktune import search
        from stocktune.cli.progress import shown
        from stocktune.cli.results import print_outcome

    with shown() as observer:
        if dry_run:
            return print_table(search.dry_run(spec, observer=observer), format)
        spec = search.with_out(spec)
        search.run(spec, observer=observer)
    return print_outcome(str(spec.out), format)


def resume(
    run: Annotated[str, typer.Argument(metavar="RUN", show_default=False)],
    spec: Annotated[str | None, typer.Argument(metavar="[SPEC.toml]", show_default=False)] = None,
    trials: Annotated[str | None, typer.Option(metavar="TOTAL", help="Extend the search to this many.")] = None,
    time: Annotated[str | None, flag("time")] = None,
    bars: Annotated[str | None, flag("bars")] = None,
    sectors: Annotated[str | None, flag("sectors")] = None,
    options: Annotated[str | None, flag("options")] = None,
    plugins: Annotated[str | None, flag("plugins")] = None,
    address: Annotated[str | None, flag("address")] = None,
    cpus: Annotated[str | None, flag("cpus")] = None,
    cpus_per_trial: Annotated[str | None, flag("cpus_per_trial")] = None,
    gpus_per_trial: Annotated[str | None, flag("gpus_per_trial")] = None,
    format: FormatOption = Format.table,
) -> None:
    """Continue a stopped search, or extend a finished one. Give the data's new place if it has moved."""
    flags = {name: value for name, value in locals().items() if name not in ("run", "spec", "format")}
    with without_collection():
        from stocktune import search
        from stocktune.cli.progress import shown
        from stocktune.cli.results import print_outcome

    with shown() as observer:
        search.resume(run, spec, observer=observer, **flags)
    print_outcome(run, format)
