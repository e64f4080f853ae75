"""Every family's space and learner, built in or from a user's plugin."""

import pkgutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from stocktune.errors import InputError
from stocktune.spaces.dimensions import Space
from stocktune.spaces.registry import SPACES
from stocktune.spaces.tailoring import EVERY_FAMILY
from stocktune.trainables.learner import Learner

# Named, not imported: only a worker that trains with a framework should pay for importing it.
_NETWORK = "stocktune.trainables.networks.learner:NetworkLearner"
_RANKERS = {
    "lightgbm": "stocktune.trainables.boosting:BoostingLearner",
    "hypergraph": "stocktune.trainables.hypergraph.learner:HypergraphLearner",
}


@dataclass(frozen=True)
class Family:
    space: Space
    learner: type[Learner] | str  # the class, or "module:name"

    @property
    def study(self) -> str:
        """Families with the same answer share a study and a ladder of rungs in each task."""
        return "networks" if self.learner == _NETWORK else self.space.family

    @property
    def source(self) -> ModuleType | None:
        """The user's own file or package, if it is not installed and so must travel to the workers."""
        if isinstance(self.learner, str):
            return None
        module = sys.modules[self.learner.__module__.partition(".")[0]]
        return None if "site-packages" in str(module.__file__) else module

    def learner_class(self) -> type[Learner]:
        return pkgutil.resolve_name(self.learner) if isinstance(self.learner, str) else self.learner


def load_families(plugins: Iterable[str] = ()) -> dict[str, Family]:
    families = {name: Family(space, _RANKERS.get(name, _NETWORK)) for name, space in SPACES.items()}
    for plugin in plugins:
        found = getattr(import_plugin(plugin), "FAMILIES", None)
        if not isinstance(found, list | tuple) or not found or not all(isinstance(each, Family) for each in found):
            raise InputError(f"{plugin}: a plugin should define FAMILIES, a list of Family(space, learner).")
        for family in found:
            name = family.space.family
            if name in (*families, "ensemble", "networks", EVERY_FAMILY):
                raise InputError(f'{plugin}: the family name "{name}" is taken. Choose another.')
            if not family.space.starts or "features" not in [each.name for each in family.space.parameters]:
                raise InputError(f'{plugin}: the space of "{name}" needs a "features" parameter and a start.')
            if missing := sorted(getattr(family.learner, "__abstractmethods__", ())):
                raise InputError(f'{plugin}: the learner of "{name}" should define {", ".join(missing)}.')
            families[name] = family
    return families


def import_plugin(plugin: str) -> ModuleType:
    """`plugin` is the path of a .py file, or the name of an importable module."""
    try:
        if not plugin.endswith(".py"):
            return import_module(plugin)
        # A name of our own, so that a file called search.py or torch.py shadows nothing.
        name = f"stocktune_plugin_{Path(plugin).stem.replace('.', '_')}"
        found = spec_from_file_location(name, plugin)
        assert found and found.loader
        sys.modules[name] = module = module_from_spec(found)
        found.loader.exec_module(module)
        return module
    except (Exception, SystemExit) as error:
        raise InputError(f"{plugin}: cannot import the plugin: {type(error).__name__}: {error}") from error
