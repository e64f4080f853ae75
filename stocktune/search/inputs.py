"""A search's data: read, prepared, and described for the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stocktune.errors import InputError
from stocktune.market.bars import Market
from stocktune.market.dataset import Prepared, prepare
from stocktune.market.encoding import fingerprints
from stocktune.market.reading import read_market
from stocktune.search.baselines import price_rules
from stocktune.search.ladder import Ladder, build_ladder
from stocktune.search.observer import Observer
from stocktune.search.plan import Plan

Frames = Mapping[str, pd.DataFrame]

_FRAMEWORK_BYTES = 1_000_000_000
_BYTES_PER_TRAINING_ROW = 150  # LightGBM's binned copy, labels and gradients


@dataclass(eq=False)
class Inputs:
    prepared: Prepared
    ladders: dict[str, Ladder]  # by study
    rules: dict[str, dict[str, np.ndarray]]  # the price baselines' scores, for val and test
    description: dict[str, Any]

    @property
    def shared_bytes(self) -> int:
        """What each node holds once, in Ray's object store."""
        return _array_bytes(self.prepared.dataset) + _array_bytes(self.prepared.test)

    @property
    def slot_bytes(self) -> int:
        rows = max(len(examples.rows) for examples in self.prepared.dataset.examples.values())
        return _FRAMEWORK_BYTES + _BYTES_PER_TRAINING_ROW * rows


def load_inputs(plan: Plan, frames: Frames, observer: Observer, expected: Mapping[str, Any] | None = None) -> Inputs:
    """With `expected`, a stored description, any other data is refused."""
    spec = plan.spec
    market = read_market(spec.data, spec.split.end, frames)
    description = _describe(market)
    if expected:
        _require_same(expected, description)
    for sentence in market.summary:
        observer.note(sentence)

    prepared = prepare(market, spec, plan.tasks, plan.feature_sets)
    periods = {
        name: [str(market.bars.calendar[days[end]]) for end in (0, -1)] for name, days in vars(prepared.split).items()
    }
    observer.note("; ".join(f"{name} {first} to {last}" for name, (first, last) in periods.items()).capitalize() + ".")
    dataset = prepared.dataset
    return Inputs(
        prepared,
        {
            name: build_ladder(study, spec, len(dataset.examples[study.task].rows))
            for name, study in plan.studies.items()
        },
        {
            "val": price_rules(market.bars, dataset.validation.rows),
            "test": price_rules(market.bars, prepared.test.rows),
        },
        {**description, "periods": periods},
    )


def _describe(market: Market) -> dict[str, Any]:
    bars = market.bars
    return {
        "fingerprints": fingerprints(market),
        "rows": len(bars.day),
        "stocks": len(bars.codes),
        "days": len(bars.calendar),
        "first": str(bars.calendar[0]),
        "last": str(bars.calendar[-1]),
        "summary": list(market.summary),
    }


def _require_same(stored: Mapping[str, Any], found: Mapping[str, Any]) -> None:
    changes = []
    for name, before in stored["fingerprints"].items():
        now = found["fingerprints"][name]
        if before == now:
            continue
        keys = ("rows", "stocks", "days", "first", "last") if name == "bars" else ()
        details = ", ".join(f"{key} was {stored[key]} and is {found[key]}" for key in keys if stored[key] != found[key])
        how = "missing" if now is None else "new" if before is None else f"changed ({details or 'in their values'})"
        changes.append(f"the {name} are {how}")
    if changes:
        raise InputError(
            f"This is not the run's data: {'; '.join(changes)}. "
            "Point --bars, --sectors and --options at the original, or start a new search."
        )


def _array_bytes(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return sum(map(_array_bytes, parts.values()))
