"""Spreading array work over the machine's cores. NumPy and Arrow let go of the GIL on large arrays."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_THREADS = 8  # more would only queue for the GIL
_ROWS_WORTH_A_THREAD = 50_000


def in_parallel(function: Callable[[_Item], _Result], items: Iterable[_Item], rows: int) -> list[_Result]:
    """`function` of each item, in order. `rows` is the size of the whole job; a small one gets no threads."""
    threads = min(pa.cpu_count(), _MOST_THREADS, rows // _ROWS_WORTH_A_THREAD)
    if threads < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def one_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """The same items, none of them None. Each next one is made while the caller works on the last."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
