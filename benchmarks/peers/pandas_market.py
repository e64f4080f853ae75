"""From files to the arrays that the peers train on, and the scores that they select by."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.peers.pandas_features import feature_sets, ranked_by_day, read_bars

Data = Mapping[str, np.ndarray]  # a row for each stock and traded day, by stock and then by date

_EDGES = (-0.075, -0.05, -0.025, 0.0, 0.025, 0.05, 0.075)


def prepare(workload: dict[str, Any]) -> Data:
    bars = read_bars(workload["bars"])
    date, stock = bars["date"], bars["code"].cat.codes
    periods = {name: date.between(first, last) for name, (first, last) in workload["periods"].items()}
    training = periods["training"]
    sector_of = pd.read_csv(workload["sectors"], dtype=str).set_index("code")["sector"]
    sector_of = sector_of.reindex(bars["code"].cat.categories)
    features = feature_sets(bars, pd.Series(sector_of.to_numpy()[stock]), training)

    # Labels look at the market's next days, so a stock that is suspended on one of them has none.
    closes, day = bars["close"].set_axis([date, stock]).unstack(), pd.factorize(date, sort=True)[0]
    moves = (closes.shift(-1) / closes - 1).round(9)
    ahead, target = (
        pd.Series(table.to_numpy()[day, closes.columns.get_indexer(stock)]) for table in (moves, moves.shift(-1))
    )
    by_day = target.groupby(date)
    labels = {
        "binary": (ahead > 0).astype(float).where(ahead.notna()),
        "eight-class": pd.cut(ahead, [-np.inf, *_EDGES, np.inf], right=False, labels=False),
        "rank": target,
        "raw": target / target[training].std(),
        "standardised": ((target - by_day.transform("mean")) / by_day.transform("std")).clip(-5, 5),
        "ranked": ranked_by_day(target, date),
    }
    periods["rung_stocks"] = periods["validation"] & bars["code"].isin(workload["rung_stocks"])
    periods["rung_days"] = date.isin(pd.to_datetime(workload["rung_days"]))
    return {
        **{name: np.ascontiguousarray(values, np.float32) for name, values in (features | labels).items()},
        **{name: np.flatnonzero(inside) for name, inside in periods.items()},
        "day": day,
        "stock": stock.to_numpy(),
        "age": bars.groupby(stock).cumcount().to_numpy(),
        "memberships": pd.get_dummies(sector_of).to_numpy(np.float32),
    }


def labelled(data: Data, period: str, task: str) -> np.ndarray:
    rows = data[period]
    return rows[~np.isnan(data[task][rows])]


def windows(features: np.ndarray, age: np.ndarray, rows: np.ndarray, steps: int) -> np.ndarray:
    """(rows, steps, width), zero before a stock's first day. Made by the batch, or they would not fit."""
    back = np.arange(steps - 1, -1, -1)
    gathered = features.take(rows[:, None] - back, axis=0, mode="clip")
    gathered[back > age[rows, None]] = 0
    return gathered


def merit(data: Data, task: str, rows: np.ndarray, outputs: np.ndarray) -> float:
    """Rank IC of scores, or minus the log loss of logits: higher is better."""
    labels = data[task][rows]
    if task == "rank":
        return rank_ic(outputs.ravel(), labels, data["day"][rows])
    logits = np.pad(outputs, ((0, 0), (1, 0))) if task == "binary" else outputs
    chosen = logits[np.arange(len(rows)), labels.astype(int)]
    return float((chosen - np.logaddexp.reduce(logits, axis=1)).mean())


def rank_ic(scores: np.ndarray, targets: np.ndarray, day: np.ndarray) -> float:
    """The mean daily Spearman correlation; -1 for a forecast that ranks nothing."""
    ranks = pd.DataFrame({"score": scores, "target": targets}).groupby(day).rank()
    ranks -= ranks.groupby(day).transform("mean")
    sums = (ranks**2).assign(both=ranks["score"] * ranks["target"]).groupby(day).sum()
    return float(np.nan_to_num((sums["both"] / np.sqrt(sums["score"] * sums["target"])).mean(), nan=-1))
