"""Turning bars into a panel: what is fitted on the training period, and stored for later bars."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Self

import numpy as np
import xxhash

from stocktune.market.bars import Bars, Market, ages
from stocktune.market.cache import cached
from stocktune.market.features import Scaler, apply_features, fit_features
from stocktune.market.groups import Groups, fit_groups
from stocktune.market.panel import Panel


@dataclass(frozen=True)
class Encoding:
    scalers: dict[str, Scaler]  # by feature set
    groups: Groups

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        return cls({name: Scaler(**scaler) for name, scaler in stored["scalers"].items()}, Groups(**stored["groups"]))


def fingerprints(market: Market) -> dict[str, str | None]:
    """A hash of each cleaned input, the same wherever its files lie."""
    bars = market.bars
    columns = (bars.calendar, bars.stock, bars.day, bars.open, bars.high, bars.low, bars.close, bars.volume)
    names = json.dumps([bars.codes.tolist(), list(bars.extras)])
    return {
        "bars": _digest(names, *columns, bars.broken, *bars.extras.values()),
        "sectors": None if market.sectors is None else _digest(market.sectors.to_csv(index=False)),
        "options": None if market.options is None else _digest("", market.options),
    }


def fit_panel(market: Market, training_days: range, feature_sets: Iterable[str]) -> tuple[Panel, Encoding]:
    bars = market.bars
    groups = fit_groups(market, training_days)

    def fit(name: str) -> dict[str, np.ndarray]:
        values, scaler = fit_features(name, market, groups.sectors(bars.codes), bars.rows_on(training_days))
        return {"values": values, **{part: np.array(stored) for part, stored in asdict(scaler).items()}}

    inputs = _digest(f"{fingerprints(market)} {training_days}")
    features, scalers = {}, {}
    for name in feature_sets:
        arrays = dict(cached(f"features-{name}-{inputs}", partial(fit, name)))
        features[name] = np.asarray(arrays.pop("values"))
        scalers[name] = Scaler(**{part: stored.tolist() for part, stored in arrays.items()})
    return _panel(bars, features, groups), Encoding(scalers, groups)


def apply_panel(market: Market, encoding: Encoding, first_day: int = 0) -> Panel:
    """Features before `first_day` are left out, as zeros."""
    sectors = encoding.groups.sectors(market.bars.codes)
    features = {
        name: apply_features(name, market, sectors, scaler, first_day) for name, scaler in encoding.scalers.items()
    }
    return _panel(market.bars, features, encoding.groups)


def _panel(bars: Bars, features: dict[str, np.ndarray], groups: Groups) -> Panel:
    stock, day = np.asarray(bars.stock), np.asarray(bars.day)
    return Panel(bars.codes, bars.calendar, stock, day, ages(bars.bounds), features, groups.memberships(bars.codes))


def _digest(text: str, *arrays: np.ndarray) -> str:
    digest = xxhash.xxh3_128(text.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()
