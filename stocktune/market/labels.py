"""What happened after each row, and its class."""

import numpy as np

from stocktune.market.bars import Bars
from stocktune.spec import LabelSpec, Task

# Returns are rounded so that 10.00 -> 10.25 is on the 2.5% edge whatever scale the prices are in.
_DECIMALS = 9


def forward_returns(bars: Bars, start: int, end: int) -> np.ndarray:
    """(rows,) float64: the return from the close `start` market days ahead to the close `end` days ahead.

    NaN unless the stock traded at both ends, with no break in its series between them.
    """
    returns = np.full(len(bars.day), np.nan)
    row_on_day = np.empty(len(bars.calendar) + end, np.intp)
    for first, stop in bars.spans():
        day, close = bars.day[first:stop], bars.close[first:stop]
        row_on_day[:] = -1
        row_on_day[day] = np.arange(len(day))
        bought, sold = row_on_day[day + start], row_on_day[day + end]
        breaks = np.cumsum(bars.broken[first:stop])
        known = (bought >= 0) & (sold >= 0) & (breaks[bought] == breaks[sold])
        np.copyto(returns[first:stop], close[sold] / close[bought] - 1, where=known)
    return returns.round(_DECIMALS, out=returns)


def classes(returns: np.ndarray, task: Task, labels: LabelSpec) -> np.ndarray:
    """int8 classes of `returns`, lowest first; -1 where a return is missing."""
    if task == "binary":
        found = (returns > labels.threshold).astype(np.int8)
    else:
        reaches = np.greater_equal if labels.closed == "left" else np.greater
        found = np.zeros(len(returns), np.int8)
        for edge in labels.edges:
            found += reaches(returns, edge)
    found[np.isnan(returns)] = -1
    return found


def scores_of(outputs: np.ndarray, task: Task, labels: LabelSpec) -> np.ndarray:
    """(rows,): a ranker's own score, the probability of a rise, or the return expected from eight classes."""
    if task == "rank":
        return outputs
    if task == "binary":
        return outputs[:, 1]
    edges = np.pad(labels.edges, 1, mode="reflect", reflect_type="odd")
    # Not a matrix product, whose rounding depends on a row's place and so would break ties.
    return np.einsum("ij,j->i", outputs, (edges[:-1] + edges[1:]) / 2)
