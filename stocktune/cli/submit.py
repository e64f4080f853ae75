"""`stocktune submit`: a search as a Ray job."""

import sys
from typing import TYPE_CHECKING

import typer

from stocktune.cli.flags import with_spec

if TYPE_CHECKING:
    from stocktune.spec import Spec


@with_spec
def submit(spec: "Spec", dry_run: bool) -> None:
    """Run a search as a job on a Ray cluster: --address http://HOST:8265 --out s3://BUCKET/RUN."""
    from stocktune.cluster import jobs

    def tell(line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    job = jobs.submit(spec, dry_run, tell)
    try:
        tell(f"Submitted {job.name}. Ctrl-C leaves it running.")
        code = job.follow(lambda text: print(text, end="", file=sys.stderr, flush=True))
    except KeyboardInterrupt:
        tell(f"\nDetached. The job goes on.\n{job.advice()}")
        code = 130
    raise typer.Exit(code)
