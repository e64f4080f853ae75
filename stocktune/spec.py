"""What a user asks for: typed, validated, and stored with the run."""

import re
import tomllib
from collections.abc import Mapping
from datetime import date
from itertools import pairwise
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from stocktune.errors import InputError, suggest

Task = Literal["binary", "eight-class", "rank"]
TASKS: tuple[Task, ...] = get_args(Task)
Objective = Literal["auto", "log-loss", "accuracy", "rank-ic", "sharpe", "net-sharpe"]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def is_uri(location: str) -> bool:
    return "://" in location


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | PathLike) else value


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("should name at least one")
    return tuple(dict.fromkeys(values))


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.lower().replace(" ", "")
    part = r"(\d+(?:\.\d+)?)([smhd])"
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError("should be a duration with its unit, such as 90s, 30m or 1h30m")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(part, text))


def _date(value: Any) -> Any:
    # Left to itself, pydantic reads a number such as 20170101 as seconds since 1970.
    if not isinstance(value, str | int):
        return value
    parts = re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))", str(value).strip())
    try:
        return date(*(int(part) for part in parts.groups() if part))  # type: ignore[union-attr]
    except (AttributeError, ValueError):
        raise ValueError("should be a date with the year first, such as 2019-01-31") from None


Listed = BeforeValidator(_listed)
Distinct = AfterValidator(_distinct)
Day = Annotated[date, BeforeValidator(_date)]
Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Location = Annotated[str, BeforeValidator(lambda path: fspath(path) if isinstance(path, PathLike) else path)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataSpec(Section):
    """Where the market is: each a file, a folder or a pyarrow URI."""

    bars: Location | None = None
    sectors: Location | None = None
    options: Location | None = None
    columns: dict[str, str] = {}  # our name -> the header in the user's files
    sector_columns: Annotated[tuple[str, ...], Listed] = ()  # default: the file's one industry column
    extra_features: Annotated[tuple[str, ...], Listed] = ()  # headers of numeric columns in the bars
    date_order: Literal["day-first", "month-first"] | None = None


class SplitSpec(Section):
    """The first day of each period, and the last day used. Default: 70/15/15 of the days."""

    start: Day | None = None
    validation: Day | None = None
    test: Day | None = None
    end: Day | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        given = [(name, day) for name, day in self if day is not None]
        for (earlier, first), (later, second) in pairwise(given):
            if first >= second:
                raise ValueError(f"has {earlier} ({first}) on or after {later} ({second}); it should be before")
        return self


class LabelSpec(Section):
    """What is forecast. Returns are fractions: 0.01 is 1%."""

    horizon: int = Field(default=1, ge=1, le=60)  # market days that a label spans
    threshold: float = Field(default=0.0, gt=-1, lt=1)  # a rise is a return above this
    edges: tuple[float, ...] = (-0.075, -0.05, -0.025, 0.0, 0.025, 0.05, 0.075)
    closed: Literal["left", "right"] = "left"

    @model_validator(mode="after")
    def _seven_rising_edges(self) -> Self:
        if len(self.edges) != 7 or any(low >= high for low, high in pairwise((-1, *self.edges, 1))):
            raise ValueError("needs seven rising edges between -1 and 1 (0.025 is 2.5%)")
        return self


class SearchSpec(Section):
    tasks: Annotated[tuple[Task, ...], Listed, Distinct] | None = None
    families: Annotated[tuple[str, ...], Listed, Distinct] | None = None
    networks: Annotated[tuple[Annotated[int, Field(ge=1, le=27)], ...], Listed, Distinct] | None = None
    trials: int | None = Field(default=None, ge=1, le=100_000)  # default: 200, or all the networks or grid points
    epochs: float | None = Field(default=None, gt=0, le=10_000)
    time: Duration | None = None  # seconds
    lookback: int | None = Field(default=None, ge=2, le=250)  # days in a window, for every family that reads one
    plugins: Annotated[tuple[Location, ...], Listed] = ()  # Python files or modules that define more families
    objective: Objective = "auto"
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    seed: int = Field(default=0, ge=0, lt=2**31)


class TrainingSpec(Section):
    """Patience counts validations without a new best."""

    patience: int = Field(default=4, ge=1)
    plateau_patience: int = Field(default=1, ge=1)
    plateau_factor: float = Field(default=0.4, gt=0, le=1)
    cpu_limit: Duration | None = None  # CPU seconds a trial may train; default: in proportion to its top rung
    step_timeout: Duration = 900.0  # wall seconds without progress after which a trial counts as hung


class TradingSpec(Section):
    cost_bp: float = Field(default=10.0, ge=0)  # basis points on each side's traded weight


class ResourceSpec(Section):
    address: str | None = None
    cpus: int | None = Field(default=None, ge=1)
    cpus_per_trial: int | None = Field(default=None, ge=1)  # default: 1, or more when slots outnumber what TPE can use
    gpus_per_trial: float = Field(default=0.0, ge=0, le=1)


class Spec(Section):
    out: Location | None = None
    data: DataSpec = DataSpec()
    split: SplitSpec = SplitSpec()
    labels: LabelSpec = LabelSpec()
    search: SearchSpec = SearchSpec()
    training: TrainingSpec = TrainingSpec()
    trading: TradingSpec = TradingSpec()
    resources: ResourceSpec = ResourceSpec()
    spaces: dict[str, dict[str, Any]] = {}  # family -> parameter -> value, list or {low, high, log}


SpecSource = Spec | Mapping[str, Any] | str | PathLike[str]

_SECTIONS: dict[str, Any] = {
    name: type(field.default) for name, field in Spec.model_fields.items() if isinstance(field.default, Section)
}
_SECTION_OF = {key: name for name, section in _SECTIONS.items() for key in section.model_fields}


def load_spec(source: SpecSource | None = None, **flags: Any) -> Spec:
    """A spec from a TOML file, a mapping or a `Spec`, with `flags` (keys of any section) laid over it.

    Paths come back absolute. Those in a file are relative to the file; all others to the working folder.
    """
    if isinstance(source, Spec):
        source = source.model_dump()
    if source is None or isinstance(source, Mapping):
        spec = _validated(dict(source or {}), "", Path.cwd())
    else:
        spec = _validated(_read_toml(Path(source)), f"{source}: ", Path(source).parent)
    merged = spec.model_dump()
    for key, value in flags.items():
        if key not in _SECTION_OF and key not in ("out", "spaces"):
            raise InputError(f'Unknown setting "{key}". {suggest(key, _SECTION_OF)}')
        if value is not None:
            (merged[_SECTION_OF[key]] if key in _SECTION_OF else merged)[key] = value
    return _validated(merged, "", Path.cwd())


def take_frames(flags: dict[str, Any]) -> dict[str, Any]:
    """Removes and returns the DataFrames that stand in for paths, which no spec can hold."""
    return {name: flags.pop(name) for name in ("bars", "sectors", "options") if hasattr(flags.get(name), "columns")}


def parse_day(value: date | str | None, flag: str) -> date | None:
    try:
        return TypeAdapter(Day | None).validate_python(value)
    except ValidationError as error:
        raise InputError(_explain({**error.errors()[0], "loc": (flag,)})) from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the spec: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: a spec should be a TOML file saved as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}.") from None


def _validated(raw: dict[str, Any], origin: str, folder: Path) -> Spec:
    try:
        spec = Spec.model_validate(raw)
    except ValidationError as error:
        raise InputError("\n".join(origin + _explain(problem) for problem in error.errors())) from None

    def anchored(location: str | None) -> str | None:
        if location is None or is_uri(location):
            return location
        return str((folder / Path(location).expanduser()).absolute())

    paths = {name: anchored(getattr(spec.data, name)) for name in ("bars", "sectors", "options")}
    plugins = tuple(anchored(plugin) if plugin.endswith(".py") else plugin for plugin in spec.search.plugins)
    return spec.model_copy(
        update={
            "out": anchored(spec.out),
            "data": spec.data.model_copy(update=paths),
            "search": spec.search.model_copy(update={"plugins": plugins}),
        }
    )


def _explain(problem: Mapping[str, Any]) -> str:
    place = [part for part in problem["loc"] if isinstance(part, str)]
    key = ".".join(place)
    if problem["type"] == "extra_forbidden":
        if place[-1] in _SECTION_OF:
            return f'unknown key "{key}". It belongs under [{_SECTION_OF[place[-1]]}].'
        section = _SECTIONS[place[0]] if len(place) > 1 else Spec
        return f'unknown key "{key}". {suggest(place[-1], section.model_fields)}'
    expected = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    got = "" if isinstance(problem["input"], Mapping) else f", got {problem['input']!r}"
    return f'"{key}" {expected}{got}.'
