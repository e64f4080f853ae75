"""A panel seen one day at a time."""

import warnings
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from stocktune.market.days import by_day
from stocktune.market.panel import Examples, Panel


@dataclass(frozen=True, eq=False)
class TrainingDay:
    rows: np.ndarray  # every stock that traded: which of them will have a label is not known that day
    positions: np.ndarray  # the day's examples


@lru_cache(maxsize=1)
def training_days(panel: Panel, examples: Examples) -> list[TrainingDay]:
    example_day = panel.day[examples.rows]
    traded = np.flatnonzero(np.isin(panel.day, example_day)).astype(np.int32)
    return [
        TrainingDay(traded[today], positions.astype(np.int32))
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
