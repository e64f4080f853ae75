"""What a model may see: features, and for training the labels of the training period alone."""

from dataclasses import dataclass

import numpy as np

from stocktune.spec import Task

OUTPUTS: dict[Task, int] = {"binary": 2, "eight-class": 8, "rank": 1}


@dataclass(frozen=True, eq=False)
class Panel:
    """One row per stock and traded day, sorted by stock and then by day. Arrays may be read-only."""

    codes: np.ndarray  # (stocks,) str
    calendar: np.ndarray  # (days,) datetime64[D]
    stock: np.ndarray  # (rows,) int32, index into codes
    day: np.ndarray  # (rows,) int32, index into calendar
    age: np.ndarray  # (rows,) int32, how many earlier rows the stock has
    features: dict[str, np.ndarray]  # feature set -> (rows, width), scaled and finite, float16 or float32
    memberships: np.ndarray  # (stocks, hyperedges) bool

    def windows(self, feature_set: str, last_rows: np.ndarray, length: int) -> np.ndarray:
        """(len(last_rows), length, width): each stock's rows up to `last_rows`, zero before its first."""
        days_back = np.arange(length - 1, -1, -1)
        windows = self.features[feature_set].take(last_rows[:, None] - days_back, axis=0, mode="clip")
        windows[days_back > self.age[last_rows][:, None]] = 0
        return windows


@dataclass(frozen=True, eq=False)
class Examples:
    """The training rows that have a label. A worker keeps one per task, so learners may cache by identity."""

    rows: np.ndarray  # (examples,) rising indices into the panel
    labels: np.ndarray  # (examples,) int8 classes, or for `rank` the float32 return from t+1 to t+1+horizon
