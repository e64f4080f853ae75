"""Which examples go into a batch, and which panel rows their windows need."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stocktune.market.panel import Panel

# Longer runs share more rows, but leave a batch with fewer independent stocks and dates.
RUN = 16


class Layout(NamedTuple):
    """Windows laid end to end, with the rows that neighbours share given once."""

    rows: np.ndarray  # (length,) panel rows
    padding: np.ndarray  # (length,) bool: before the stock's first row, and so read as zeros
    starts: np.ndarray  # (windows,) int32, where each window begins


def lay_out(panel: Panel, last_rows: np.ndarray, lookback: int) -> Layout:
    """The windows of `Panel.windows`, for `last_rows` in any order."""
    gaps = np.diff(last_rows, prepend=last_rows[0])
    age = panel.age[last_rows]
    overlaps = (gaps > 0) & (gaps < lookback) & (gaps <= age)
    added = np.where(overlaps, gaps, lookback)
    ends = added.cumsum()
    days_back = ends.repeat(added) - np.arange(1, ends[-1] + 1)
    padding = days_back > age.repeat(added)
    rows = np.where(padding, 0, last_rows.repeat(added) - days_back)
    return Layout(rows, padding, (ends - lookback).astype(np.int32))


def shuffled_runs(examples: int, batch_size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless batches of positions below `examples`, in runs of neighbours. A pass has each position once."""
    runs = -(-examples // RUN)
    waiting = np.empty(0, np.int64)
    while True:
        shift = rng.integers(RUN)
        for chosen in np.array_split(rng.permutation(runs), -(-runs // 4096)):
            positions = (chosen[:, None] * RUN + np.arange(RUN)).ravel()
            waiting = np.concatenate([waiting, (positions[positions < examples] + shift) % examples])
            while len(waiting) >= batch_size:
                yield waiting[:batch_size]
                waiting = waiting[batch_size:]
