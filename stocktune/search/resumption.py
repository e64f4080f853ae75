"""What a spec may change when a run is taken up again."""

from collections.abc import Mapping
from typing import Any

from stocktune.errors import InputError
from stocktune.spec import Spec, SpecSource, load_spec

# These say where the data is, how much to search and on what. None changes what a trial learns.
_MAY_CHANGE = {
    "data": ("bars", "sectors", "options"),
    "search": ("trials", "time", "plugins"),
    "training": ("step_timeout",),
    "resources": ("address", "cpus", "cpus_per_trial", "gpus_per_trial"),
}


def resumed_spec(stored: Mapping[str, Any], given: SpecSource | None, flags: Mapping[str, Any]) -> Spec:
    """The stored spec under the keys that `given` and `flags` set, unless they make it another search."""
    before = load_spec(stored)
    merged = before.model_dump()
    for section, values in (load_spec(given).model_dump(exclude_unset=True) if given else {}).items():
        merged[section] = {**merged[section], **values} if section not in ("out", "spaces") else values
    spec = load_spec(merged, **flags)

    old, new = (each.model_dump(mode="json", exclude={"out"}) for each in (before, spec))
    changes = [
        f"{section}.{key} was {old[section].get(key)} and is now {new[section].get(key)}"
        for section in old
        for key in old[section] | new[section]
        if old[section].get(key) != new[section].get(key) and key not in _MAY_CHANGE.get(section, ())
    ]
    if changes:
        raise InputError(f"This is not the run's spec: {'; '.join(changes)}. Start a new search for that.")
    return spec
