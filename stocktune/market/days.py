"""Arithmetic across the stocks of one day."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np


def by_day(day: np.ndarray) -> Iterator[np.ndarray]:
    """For each distinct value of `day`, earliest first, the rising positions that hold it."""
    if not len(day):
        return
    # NumPy sorts 16-bit keys by radix, several times faster.
    order = np.argsort(day.astype(np.min_scalar_type(day.max())), kind="stable")
    for start, stop in pairwise([0, *np.cumsum(np.bincount(day))]):
        if stop > start:
            yield order[start:stop]


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks of finite `values` along the last axis, from -0.5 to 0.5 with mean 0. Ties share their mean."""
    count = values.shape[-1]
    order = np.argsort(values, axis=-1)
    order += np.arange(0, values.size, count).reshape(*values.shape[:-1], 1)
    order = order.ravel()
    ordered = values.ravel()[order]
    is_first = np.empty(values.size, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    is_first[::count] = True
    firsts = np.flatnonzero(is_first)
    ties = np.diff(firsts, append=values.size)
    ranks = np.empty(values.size, np.float32)
    ranks[order] = np.repeat((firsts % count + (ties - count) / 2) / count, ties)
    return ranks.reshape(values.shape)
