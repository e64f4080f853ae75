"""The training rows as LightGBM datasets of one-byte codes, which a node's workers share."""

import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import xxhash

from stocktune.market.cache import Arrays, cached
from stocktune.market.panel import Examples, Panel
from stocktune.trainables.forest import Bins

_SETTINGS = {
    "max_bin": 256,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "enable_bundle": False,
    "is_enable_sparse": False,
    "use_missing": False,
    "verbosity": -1,
}


@dataclass(frozen=True, eq=False)
class Shard:
    positions: slice  # of the examples
    codes: np.ndarray
    dataset: lightgbm.Dataset


class _CodeRows(lightgbm.Sequence):
    """LightGBM reads only floats, so it is handed a few rows at a time."""

    def __init__(self, codes: np.ndarray) -> None:
        self._rows = codes.T

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._rows[index].astype(np.float32, order="C")


@lru_cache(maxsize=2)
def binned_shards(
    panel: Panel, examples: Examples, feature_set: str, bin_count: int, dealt: int, kept: int, threads: int
) -> tuple[Bins, list[Shard]]:
    """Examples are dealt out in turn, so that each shard spans all stocks and years."""
    features = panel.features[feature_set]
    bins = Bins.at_quantiles(features, examples.rows, bin_count)
    shards = []
    for first in range(kept):
        positions = slice(first, None, dealt)
        codes = bins.encode(features, examples.rows[positions])
        shards.append(Shard(positions, codes, _dataset(codes, bin_count, threads)))
    return bins, shards


def _dataset(codes: np.ndarray, bin_count: int, threads: int) -> lightgbm.Dataset:
    """LightGBM loads its own file far faster than it takes in rows, so a node's workers share that by the cache."""
    settings = _SETTINGS | {"num_threads": threads}
    digest = xxhash.xxh3_128_hexdigest(codes.data)
    key = f"lightgbm {lightgbm.__version__} {_SETTINGS} {bin_count} {codes.shape} {digest}"
    with tempfile.TemporaryDirectory(prefix="stocktune-") as folder:
        file = Path(folder, "shard.bin")

        def load() -> lightgbm.Dataset:
            return lightgbm.Dataset(file, params=settings).construct()

        def build() -> Arrays:
            # A dataset that holds every code once gives LightGBM one bin for each.
            every_code = np.tile(np.arange(bin_count, dtype=np.float32)[:, None], len(codes))
            layout = lightgbm.Dataset(every_code, params=settings)
            lightgbm.Dataset(_CodeRows(codes), reference=layout, params=settings).save_binary(file)
            load()  # LightGBM does not notice a full disk, and half a file must not be cached
            return {"file": np.fromfile(file, np.uint8)}

        cached(key, build)["file"].tofile(file)
        return load()
