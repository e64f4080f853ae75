"""A family's space as a spec narrows, widens or fixes it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from stocktune.errors import InputError, suggest
from stocktune.spaces.dimensions import Choice, Parameter, Params, Range, Space, Value
from stocktune.spec import Spec, Task

EVERY_FAMILY = "all"

# Days over which a stock's forecasts are averaged. It trades skill for turnover, which only costs reward.
_SMOOTHING = Parameter("smoothing", Choice((1,)), Annotated[int, Field(ge=1, le=60)])
_SMOOTHING_AGAINST_COSTS = Choice((1, 3, 5, 10, 20))


def check_names(spaces: Mapping[str, Space], spec: Spec) -> None:
    """Every family and parameter under [spaces] must exist, whether or not this search uses it."""
    for family, changes in spec.spaces.items():
        if family != EVERY_FAMILY and family not in spaces:
            raise InputError(f'unknown key "spaces.{family}". {suggest(family, [*spaces, EVERY_FAMILY])}')
        meant = spaces.values() if family == EVERY_FAMILY else [spaces[family]]
        known = {parameter.name: None for space in meant for parameter in (*space.parameters, _SMOOTHING)}
        for name in changes:
            if name not in known:
                raise InputError(f'unknown key "spaces.{family}.{name}". {suggest(name, known)}')


def changes_to(space: Space, spec: Spec) -> dict[str, Choice | Range]:
    """What the spec says of this family's parameters. The most particular place wins."""
    places = {
        "search": {"lookback": spec.search.lookback} if spec.search.lookback else {},
        f"spaces.{EVERY_FAMILY}": spec.spaces.get(EVERY_FAMILY, {}),
        f"spaces.{space.family}": spec.spaces.get(space.family, {}),
    }
    return {
        parameter.name: _dimension(changes[parameter.name], parameter, f'"{place}.{parameter.name}" of {space.family}')
        for place, changes in places.items()
        for parameter in (*space.parameters, _SMOOTHING)
        if parameter.name in changes
    }


def tailor(space: Space, task: Task, spec: Spec) -> Space:
    """The space for one task, with whole starts that lie inside it."""
    changes = changes_to(space, spec)
    if spec.search.objective == "net-sharpe":
        changes.setdefault(_SMOOTHING.name, _SMOOTHING_AGAINST_COSTS)
    parameters = tuple(
        replace(parameter, searched=changes.get(parameter.name, parameter.searched))
        for parameter in (*space.parameters, _SMOOTHING)
        if task in parameter.tasks
    )
    starts: list[Params] = []
    for differences in space.starts:
        wanted = {**space.starts[0], **differences}
        start = {each.name: _nearest(wanted.get(each.name), each.searched) for each in parameters}
        if start not in starts:
            starts.append(start)
    budget = space.task_budgets.get(task, space.budget)
    return replace(space, tasks=(task,), parameters=parameters, starts=tuple(starts), budget=budget)


def draw(space: Space, value_of: Callable[[Parameter], Value]) -> Params:
    """One configuration: a value for each parameter that exists, given the values before it."""
    params: Params = {}
    for parameter in space.parameters:
        if _exists(parameter, params):
            params[parameter.name] = value_of(parameter)
    return params


def grid(space: Space, spec: Spec) -> Iterator[Params]:
    """Every combination of the values that the spec lists; other parameters keep their first start's."""
    changes = changes_to(space, spec)

    def values(parameter: Parameter) -> tuple[Value, ...] | range:
        dimension = changes.get(parameter.name)
        if not isinstance(dimension, Range):
            return dimension.options if dimension else (space.starts[0][parameter.name],)
        if isinstance(dimension.low, int) and isinstance(dimension.high, int):
            return range(dimension.low, dimension.high + 1)
        raise InputError(f'A grid cannot cover the range of "{parameter.name}" in {space.family}. List its values.')

    def extend(params: Params, rest: tuple[Parameter, ...]) -> Iterator[Params]:
        if not rest:
            yield params
        elif not _exists(rest[0], params):
            yield from extend(params, rest[1:])
        else:
            for value in values(rest[0]):
                yield from extend({**params, rest[0].name: value}, rest[1:])

    return extend({}, space.parameters)


def _exists(parameter: Parameter, params: Params) -> bool:
    return parameter.when is None or params.get(parameter.when[0]) in parameter.when[1]


def _dimension(given: Any, parameter: Parameter, key: str) -> Choice | Range:
    def checked(value: Any) -> Any:
        try:
            return TypeAdapter(parameter.allowed).validate_python(value, strict=True)
        except ValidationError as error:
            raise InputError(f"{key} {error.errors()[0]['msg'].removeprefix('Input ')}, got {value!r}.") from None

    if not isinstance(given, Mapping):
        options = given if isinstance(given, list | tuple) else [given]
        if not options:
            raise InputError(f"{key} should list at least one value.")
        return Choice(tuple(dict.fromkeys(checked(option) for option in options)))

    if not {"low", "high"} <= set(given) <= {"low", "high", "log"} or not isinstance(given.get("log", False), bool):
        raise InputError(f"{key} should be a value, a list, or a range: {{low = 1, high = 9, log = false}}.")
    low, high = checked(given["low"]), checked(given["high"])
    if isinstance(low, str | bool) or not low <= high:
        raise InputError(f"{key} should be a range of numbers with low at most high, got {low!r} and {high!r}.")
    log = given.get("log", isinstance(parameter.searched, Range) and parameter.searched.log and low > 0)
    if log and low <= 0:
        raise InputError(f"{key} is on a log scale, so low should be above 0, got {low}.")
    return Range(low, high, log) if low < high else Choice((low,))


def _nearest(value: Value | None, dimension: Choice | Range) -> Value:
    if isinstance(dimension, Range):
        return min(max(value, dimension.low), dimension.high) if isinstance(value, int | float) else dimension.low
    numbers = [option for option in dimension.options if not isinstance(option, str)]
    if isinstance(value, int | float) and numbers:
        return min(numbers, key=lambda option: abs(option - value))
    return value if value in dimension.options else dimension.options[0]
