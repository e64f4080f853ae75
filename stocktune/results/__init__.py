"""The run store and what can be asked of it."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stocktune.results.run import Run


def load(run: str | PathLike[str], *more: str | PathLike[str]) -> "Run":
    """One run, or several to rank and compare together: each a folder, its run.sqlite or a URI."""
    from stocktune.results.run import Run

    return Run(run, *more)
