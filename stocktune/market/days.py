"""Arithmetic across the stocks of one day."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike


def by_day(day: np.ndarray) -> Iterator[np.ndarray]:
    """For each distinct value of `day`, earliest first, the rising positions that hold it."""
    if not len(day):
        return
    # NumPy sorts 16-bit keys by radix, several times faster.
    order = np.argsort(day.astype(np.min_scalar_type(day.max())), kind="stable")
    for start, stop in pairwise([0, *np.cumsum(np.bincount(day))]):
        if stop > start:
            yield order[start:stop]


def centred_ranks(values: np.ndarray, scale: float = 1.0, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Ranks of finite `values` along the last axis, within +-scale/2 with mean 0. Ties share their mean."""
    count = values.shape[-1]
    order, ordered = stable_sort(values)
    places = np.arange(count, dtype=np.int32)
    differs = ordered[..., 1:] != ordered[..., :-1]
    # A tie's first place from the front, less its first place from the back, is twice its centred rank.
    from_front, from_back = np.zeros((2, *values.shape), np.int32)
    np.maximum.accumulate(differs * places[1:], axis=-1, out=from_front[..., 1:])
    np.maximum.accumulate(differs[..., ::-1] * places[1:], axis=-1, out=from_back[..., 1:])
    from_front += count - from_back[..., ::-1]
    rank_of = (np.arange(-count, count) * (scale / 2 / count)).astype(dtype)
    ranks = np.empty(values.shape, dtype)
    ranks.ravel()[order + np.arange(0, values.size, count).reshape(*values.shape[:-1], 1)] = rank_of.take(from_front)
    return ranks


def stable_sort(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising order of finite `values` along the last axis, and in that order keys that tie as they do."""
    count, bits = values.shape[-1], 8 * values.itemsize
    if values.dtype not in (np.float16, np.float32) or count > 2**bits:
        order = np.argsort(values, axis=-1, kind="stable")
        return order, np.take_along_axis(values, order, axis=-1)
    # A float's bits and its place, packed into one integer, sort several times faster than an argsort.
    raw = values.view(f"i{values.itemsize}")
    sign = raw >> (bits - 1)
    packed = (((raw & (2 ** (bits - 1) - 1)) ^ sign) - sign).astype(f"i{2 * values.itemsize}") << bits
    packed |= np.arange(count, dtype=packed.dtype)
    packed.sort(axis=-1)
    return packed & (2**bits - 1), packed >> bits
