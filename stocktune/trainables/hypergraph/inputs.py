"""A panel seen one day at a time."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from stocktune.market.days import by_day
from stocktune.market.panel import Examples, Panel


@dataclass(frozen=True, eq=False)
class DayBatch:
    rows: np.ndarray  # chosen without regard to labels: who will have one is not known that day
    labelled: np.ndarray  # places in `rows`
    positions: np.ndarray  # the same stocks' places in the examples


def day_batches(panel: Panel, examples: Examples, most_stocks: int, random: np.random.Generator) -> Iterator[DayBatch]:
    """Goes round the days for ever, in shuffled passes, and draws `most_stocks` from any day that has more.

    Stocks move together, so a few hundred of them on each of many days teach more than thousands on few.
    """
    days = _rows_and_examples_by_day(panel, examples)
    while True:
        for index in random.permutation(len(days)):
            rows, positions = days[index]
            if len(rows) > most_stocks:
                rows = np.sort(random.choice(rows, most_stocks, replace=False, shuffle=False))
            example_rows = examples.rows[positions]
            nearest = example_rows.searchsorted(rows).clip(max=len(positions) - 1)
            labelled = np.flatnonzero(example_rows[nearest] == rows)
            if len(labelled):
                yield DayBatch(rows, labelled, positions[nearest[labelled]])


@lru_cache(maxsize=1)
def _rows_and_examples_by_day(panel: Panel, examples: Examples) -> list[tuple[np.ndarray, np.ndarray]]:
    example_day = panel.day[examples.rows]
    traded = np.flatnonzero(np.isin(panel.day, example_day)).astype(np.int32)
    return [
        (traded[today], positions.astype(np.int32))
        for today, positions in zip(by_day(panel.day[traded]), by_day(example_day), strict=True)
    ]


@lru_cache(maxsize=5)
def _resident_features(panel: Panel, feature_set: str, device: torch.device) -> Tensor:
    """Copied to a GPU once per worker. On the CPU it is the panel's own memory, and is only read."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(panel.features[feature_set]).to(device)


def windows_on(device: torch.device, panel: Panel, feature_set: str, rows: np.ndarray, steps: int) -> Tensor:
    """`Panel.windows` as (steps, rows, width) float32, gathered on the device."""
    days_back = np.arange(steps - 1, -1, -1)[:, None]
    wanted = torch.as_tensor((rows - days_back).clip(0).ravel(), device=device)
    before_listing = torch.as_tensor(np.flatnonzero(days_back > panel.age[rows]), device=device)
    gathered = _resident_features(panel, feature_set, device).index_select(0, wanted)
    return gathered.index_fill_(0, before_listing, 0).float().view(steps, len(rows), -1)
