"""Which stocks belong together: the user's sectors, or clusters of stocks that moved alike in training."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stocktune.market.bars import Bars, Market

_CLUSTER_DAYS = 500
_FEWEST_CLUSTER_DAYS = 20
_MOST_CLUSTERS = 30
_STOCKS_PER_CLUSTER = 20


@dataclass(frozen=True)
class Groups:
    members: dict[str, dict[str, str]]  # way of grouping, the industry first -> stock code -> group
    hyperedges: list[tuple[str, str]]  # the (way, group) pairs that had a member in training
    clustered: bool

    def memberships(self, codes: np.ndarray) -> np.ndarray:
        """(stocks, hyperedges) bool."""
        column_of = {(way, group): column for column, (way, group) in enumerate(self.hyperedges)}
        found = np.zeros((len(codes), len(column_of)), bool)
        for way, group_of in self.members.items():
            for stock, code in enumerate(codes):
                if (edge := (way, group_of.get(code, ""))) in column_of:
                    found[stock, column_of[edge]] = True
        return found

    def sectors(self, codes: np.ndarray) -> np.ndarray:
        """(stocks,) a number for each stock's industry, or -1."""
        group_of = next(iter(self.members.values()))
        return pd.factorize(pd.Series([group_of.get(code) for code in codes], dtype=object))[0]


def fit_groups(market: Market, training_days: range) -> Groups:
    bars = market.bars
    members = sector_members(market) or {"cluster": _clusters(bars, training_days)}
    in_training = bars.rows_on(training_days)
    trained = bars.codes[np.bincount(bars.stock[in_training], minlength=len(bars.codes)) > 0]
    hyperedges = {(way, group_of[code]) for way, group_of in members.items() for code in trained if code in group_of}
    return Groups(members, sorted(hyperedges), clustered=market.sectors is None)


def sector_members(market: Market) -> dict[str, dict[str, str]]:
    if market.sectors is None:
        return {}
    table = market.sectors.set_axis(market.bars.codes.tolist())
    return {str(way): table[way].dropna().astype(str).to_dict() for way in table}


def _clusters(bars: Bars, training_days: range) -> dict[str, str]:
    """K-means on the last training days' returns, less the market's."""
    from scipy.cluster.vq import kmeans, vq  # slow to import, and workers never cluster

    days = training_days[-_CLUSTER_DAYS:]
    rows = bars.rows_on(days)
    rows = rows[(rows > 0) & (bars.stock[rows] == bars.stock[rows - 1])]
    rows = rows[np.bincount(bars.stock[rows])[bars.stock[rows]] >= _FEWEST_CLUSTER_DAYS]
    stocks, position = np.unique(bars.stock[rows], return_inverse=True)
    if not len(stocks):
        return {}
    day = bars.day[rows] - days.start
    move = np.clip(bars.close[rows] / bars.close[rows - 1] - 1, -0.1, 0.1).round(9)
    move /= np.sqrt(np.bincount(position, move**2) / np.bincount(position) + 1e-12)[position]
    moves = np.zeros((len(stocks), len(days)))
    moves[position, day] = move - np.bincount(day, move)[day] / np.bincount(day)[day]
    moves = _unit(moves)

    count = int(np.clip(round(len(stocks) / _STOCKS_PER_CLUSTER), 2, _MOST_CLUSTERS))
    # Judged on the leading factors, to see past each stock's own noise.
    factors = _unit(moves @ np.linalg.eigh(moves.T @ moves)[1][:, 1 - count :])
    nearest, _ = vq(factors, kmeans(factors, min(count, len(factors)), rng=0)[0])
    return {str(code): str(cluster) for code, cluster in zip(bars.codes[stocks], nearest, strict=True)}


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
