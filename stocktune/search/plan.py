"""What a spec comes to: its studies and their spaces. Made before any data is read."""

from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from random import Random
from typing import TypeVar

from stocktune.errors import InputError, suggest
from stocktune.results.records import Metric
from stocktune.spaces.dimensions import Choice, Params, Space
from stocktune.spaces.published import published
from stocktune.spaces.tailoring import changes_to, check_names, draw, grid, tailor
from stocktune.spec import TASKS, Spec, Task
from stocktune.trainables.registry import Family, load_families

_DEFAULT_TRIALS = 200
_LARGEST_GRID = 100_000
_SHARE_OF_STARTS = 1 / 3  # of a study's trials, the most that go to known configurations beyond the first

_Item = TypeVar("_Item")
Point = tuple[str, Params]  # a family and its parameters


@dataclass(frozen=True)
class StudyPlan:
    name: str
    task: Task
    metric: Metric
    spaces: dict[str, Space]  # by family, tailored
    points: tuple[Point, ...]  # tried first, in this order
    sampled: bool  # whether a sampler goes on after them

    @property
    def first_space(self) -> Space:
        """Its budget and device are those of the study's other families too."""
        return next(iter(self.spaces.values()))


@dataclass(frozen=True)
class Plan:
    spec: Spec
    trials: int
    families: dict[str, Family]
    studies: dict[str, StudyPlan]
    opening: tuple[str, ...]  # the studies of the first trials: once round the (task, family) cells

    @property
    def tasks(self) -> list[Task]:
        return [task for task in TASKS if any(study.task == task for study in self.studies.values())]

    @property
    def feature_sets(self) -> list[str]:
        names = set()
        for study in self.studies.values():
            names |= {params["features"] for _, params in study.points}
            for space in study.spaces.values() if study.sampled else ():
                (searched,) = [each.searched for each in space.parameters if each.name == "features"]
                assert isinstance(searched, Choice)
                names |= set(searched.options)
        return sorted(map(str, names))


def make_plan(spec: Spec) -> Plan:
    search = spec.search
    families = load_families(search.plugins)
    check_names({name: family.space for name, family in families.items()}, spec)
    cells = _cells(spec, families)
    spaces: dict[str, dict[str, Space]] = {}
    opening = tuple(f"{task}/{families[family].study}" for task, family in cells)
    for name, (task, family) in zip(opening, cells, strict=True):
        spaces.setdefault(name, {})[family] = tailor(families[family].space, task, spec)

    sampled = not search.networks and search.sampler != "grid"
    share = (search.trials or _DEFAULT_TRIALS) / len(spaces)
    studies = {}
    for name, of_study in spaces.items():
        (task,) = next(iter(of_study.values())).tasks
        if search.networks:
            points = _networks(spec, families, task)
        else:
            points = _starts(of_study, share) if sampled else _grid(of_study, spec)
        studies[name] = StudyPlan(name, task, _metric(spec, task), of_study, tuple(points), sampled)

    if search.objective in ("accuracy", "log-loss") and all(task == "rank" for task, _ in cells):
        raise InputError(f"The rank task has no {search.objective}. Use rank-ic, sharpe or net-sharpe.")
    listed = sum(len(study.points) for study in studies.values())
    if not sampled and search.trials and (search.trials > listed or (search.networks and search.trials < listed)):
        what = "--networks makes" if search.networks else "The grid has"
        raise InputError(f"{what} {listed} trials, but --trials is {search.trials}. Leave --trials out.")
    return Plan(spec, search.trials or (_DEFAULT_TRIALS if sampled else listed), families, studies, opening)


def _cells(spec: Spec, families: dict[str, Family]) -> list[tuple[Task, str]]:
    """Rankers first, and then in rounds, so that even a few trials reach every family."""
    search = spec.search
    names, tasks = search.families or tuple(families), search.tasks or TASKS
    if search.networks:
        if search.families or search.sampler == "grid":
            raise InputError("--networks names the models to train, so leave out --families and --sampler.")
        names = tuple(dict.fromkeys(published(number)[0] for number in search.networks))
        tasks = search.tasks or ("binary", "eight-class")
    for name in names:
        if name not in families:
            raise InputError(f'Unknown family "{name}". {suggest(name, families)}')
        if search.families and not set(tasks) & set(families[name].space.tasks):
            raise InputError(f"{name} does {', '.join(families[name].space.tasks)}, which --tasks leaves out.")
    rounds = []
    for turn, name in enumerate(name for name in families if name in names):
        own = [task for task in TASKS if task in tasks and task in families[name].space.tasks]
        if turn % 2 and own[:2] == ["binary", "eight-class"]:
            own[:2] = own[1::-1]
        rounds.append([(task, name) for task in own])
    cells = _in_turn(rounds)
    for task in search.tasks or ():
        if all(task != own_task for own_task, _ in cells):
            raise InputError(f"None of {', '.join(names)} does {task}. Add a family, or drop the task.")
    return cells


def _metric(spec: Spec, task: Task) -> Metric:
    name = spec.search.objective.replace("-", "_")
    if name in ("auto", "log_loss", "accuracy") and task == "rank":
        name = "rank_ic"
    elif name == "auto":
        name = "log_loss"
    return Metric(name, maximised=name != "log_loss")


def _starts(spaces: dict[str, Space], trials: float) -> list[Point]:
    def whole(space: Space, start: Params) -> Params:
        return draw(space, lambda parameter: start[parameter.name])

    starts = [_buildable(space, [whole(space, start) for start in space.starts]) for space in spaces.values()]
    return _in_turn(starts)[: max(len(spaces), round(trials * _SHARE_OF_STARTS))]


def _grid(spaces: dict[str, Space], spec: Spec) -> list[Point]:
    if not spec.spaces:
        raise InputError("A grid needs values to try. List them in a spec: under [spaces.lstm], units = [16, 32].")
    grids = []
    for space in spaces.values():
        points = list(islice(grid(space, spec), _LARGEST_GRID + 1))
        if len(points) > _LARGEST_GRID:
            raise InputError(f"The grid of {space.family} has over {_LARGEST_GRID:,} points. List fewer values.")
        Random(spec.search.seed).shuffle(points)  # so that a part of a grid is a fair sample of it
        grids.append(_buildable(space, points))
    return _in_turn(grids)


def _networks(spec: Spec, families: dict[str, Family], task: Task) -> list[Point]:
    points = []
    for number in spec.search.networks or ():
        family, params = published(number)
        if task == "rank":
            params |= {name: families[family].space.starts[0][name] for name in ("label", "loss")}
        for name, dimension in changes_to(families[family].space, spec).items():
            if name not in (*params, "smoothing", "label", "loss") and name in spec.spaces.get(family, {}):
                raise InputError(f'"spaces.{family}.{name}" is part of network {number} and cannot be changed.')
            if not isinstance(dimension, Choice) or len(dimension.options) > 1:
                raise InputError(f'--networks searches nothing, so "{name}" of {family} should be one value.')
            if name in (*params, "smoothing"):
                params[name] = dimension.options[0]
        points.append((family, params))
    return points


def _buildable(space: Space, configurations: list[Params]) -> list[Point]:
    points = [(space.family, params) for params in configurations if not space.conflict(params)]
    if not points:
        raise InputError(f"[spaces.{space.family}] cannot be built: {space.conflict(configurations[0])}.")
    return points


def _in_turn(lists: list[list[_Item]]) -> list[_Item]:
    """Each list's first item, then each one's second, and so on."""
    return [item for item in chain(*zip_longest(*lists)) if item is not None]
