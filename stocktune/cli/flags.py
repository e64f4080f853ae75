"""The flags that describe a search, shared by the commands that take a spec."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from stocktune.spec import Spec

# Values stay text here: the spec parses them, so a flag and a TOML key give the same errors.
_FLAGS = {
    "out": ("RUN", "A new folder for the run, or a URI such as s3://bucket/run."),
    "bars": ("PATH", "Daily bars: a file, a folder or a URI."),
    "sectors": ("PATH", "Each stock's sector. Default: clusters of training-period returns."),
    "options": ("PATH", "Index options, for the post's features."),
    "extra_features": ("LIST", "Numeric columns of the bars to use as features."),
    "start": ("DATE", "First training day. Earlier days only warm up the features."),
    "validation": ("DATE", "First validation day. Default: 70% of the way."),
    "test": ("DATE", "First test day. Default: 85% of the way."),
    "end": ("DATE", "Last day used."),
    "tasks": ("LIST", "Any of binary, eight-class, rank. Default: all."),
    "families": ("LIST", "Model families, such as lstm,lightgbm. Default: all."),
    "networks": ("LIST", "Exactly these of the paper's 27 networks, once per task."),
    "plugins": ("LIST", "Python files or modules that define your own families."),
    "horizon": ("DAYS", "Days that a label spans. Default: 1."),
    "lookback": ("DAYS", "Days in a model's window. Default: the family's own."),
    "trials": ("N", "Number of trials. Default: 200."),
    "epochs": ("X", "Most passes per trial; may be a fraction."),
    "time": ("SPAN", "Time limit, such as 30m."),
    "objective": ("NAME", "auto, log-loss, accuracy, rank-ic, sharpe or net-sharpe."),
    "sampler": ("NAME", "tpe (default), random or grid."),
    "seed": ("N", "Default: 0."),
    "cost_bp": ("X", "Trading cost a side, in basis points. Default: 10."),
    "address": ("ADDRESS", "A running Ray cluster. Default: a private Ray on this machine."),
    "cpus": ("N", "Most CPUs to use. Default: all."),
    "cpus_per_trial": ("N", "Default: 1, or more on a cluster too large for TPE."),
    "gpus_per_trial": ("X", "A share of a GPU for networks and the hypergraph. Default: 0."),
}


def flag(name: str) -> Any:
    metavar, help_text = _FLAGS[name]
    return typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=help_text, show_default=False)


def with_spec(command: Callable[..., None]) -> Callable[..., None]:
    """Gives `command(spec, dry_run, ...)` a SPEC.toml argument and the flags that override it."""

    def from_flags(spec_file: str | None, **given: Any) -> None:
        from stocktune.spec import load_spec

        spec: Spec = load_spec(spec_file, **{name: given.pop(name) for name in _FLAGS})
        command(spec, **given)

    def parameter(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    dry_run = typer.Option("--dry-run", help="Check the data, spec and cluster, and print the plan.")
    own = [p for p in inspect.signature(command).parameters.values() if p.name not in ("spec", "dry_run")]
    parameters = [
        parameter("spec_file", Annotated[str | None, typer.Argument(metavar="[SPEC.toml]", show_default=False)]),
        *(parameter(name, Annotated[str | None, flag(name)]) for name in _FLAGS),
        parameter("dry_run", Annotated[bool, dry_run], False),
        *(parameter(extra.name, extra.annotation, extra.default) for extra in own),
    ]
    from_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    from_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    from_flags.__name__, from_flags.__doc__ = command.__name__, command.__doc__
    return from_flags
