"""The parts that a family's space is built from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from stocktune.spec import TASKS, Task

Value = bool | int | float | str
Params = dict[str, Value]

# Every space has a "features" parameter of this type. The raw sets carry later splits in their levels.
FeatureSet = Literal["paper", "post", "rich", "paper-raw", "post-raw"]


# How a ranker's label is transformed.
Label = Literal["raw", "standardised", "ranked"]


@dataclass(frozen=True)
class Choice:
    options: tuple[Value, ...]


@dataclass(frozen=True)
class Range:
    """Both ends included; whole numbers when both ends are `int`."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Parameter:
    name: str
    searched: Choice | Range  # a Choice of one option is a fixed value that a spec can open up
    allowed: Any  # a type for pydantic: every value that the learner can take, and so a spec may give
    when: tuple[str, tuple[Value, ...]] | None = None  # exists only if an earlier parameter has such a value
    tasks: tuple[Task, ...] = TASKS  # the tasks for which it exists


@dataclass(frozen=True)
class Budget:
    """How far a trial goes by default."""

    unit: Literal["samples", "trees"]
    top_rung: int
    cpu_seconds: float  # the most that reaching `top_rung` may cost; scaled when the top rung moves
    earliest_rung: int | None = None  # the least work that tells good from bad; allows rungs below a ninth of the top


@dataclass(frozen=True)
class Space:
    family: str
    tasks: tuple[Task, ...]
    parameters: tuple[Parameter, ...]
    # Cheap, known-good configurations, best first. The first gives every parameter, conditional ones too;
    # the others give only what differs from it.
    starts: tuple[Params, ...]
    budget: Budget
    uses_gpu: bool = False
    task_budgets: Mapping[Task, Budget] = field(default_factory=dict)  # where a task needs another
    # Says why a combination of values that are each allowed cannot be built, or returns None.
    conflict: Callable[[Params], str | None] = lambda params: None
    compares_stocks: bool = False  # whether a stock's forecast depends on the day's other stocks
