"""Which moves are not returns: bad ticks, and splits that no column accounts for.

A move is judged from its own day and earlier ones, and by ratios alone. What tells a crash from a split is
that people trade on it: volume surges, or the price ranges widely through the day.
"""

import numpy as np

from stocktune.market.reading.adjustments import History
from stocktune.market.reading.price_limits import at_extreme, moves

_LARGE = 1.4  # no close within this factor of the last is doubted, unless an exchange forbids the move
# Sizes are logarithms of close / previous close.
_TWO_FOR_ONE, _THREE_FOR_TWO = np.log([1 / 2, 2 / 3])
_QUIET_FALL, _QUIET_RISE = np.log([0.36, 1.8])  # beyond these a quiet move is no return, round or not
_COMMON_SPLITS = np.log([2, 3, 4, 5, 10, 20])
_HUGE = np.log(4.5)
_ABSURD = np.log(40)
_LONG_SUSPENSION = 10  # market days
_SURGE = 4.0
_WIDE_RANGE = 1.2
_TIGHT_RANGE = 1.08
_TICK_LASTS = 5  # rows


def find_breaks(history: History, gap: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """The rows whose move is no return. `gap` counts market days since each row's previous one."""
    move = moves(history)
    broken = _past_limit(history, move, gap, limit)
    for row in np.flatnonzero((move > _LARGE - 1) | (move < 1 / _LARGE - 1)).tolist():
        first = row - min(history["age"][row], _TICK_LASTS)
        sizes = np.log1p(np.maximum(move[first : row + 1], -1 + 1e-15))
        recent, size = sizes[:-1], sizes[-1]
        undoes_break = (broken[first:row] & (np.abs(recent + size) < np.abs(recent) / 3)).any()
        broken[row] |= undoes_break or _is_break(history, row, size, gap[row])
    return np.flatnonzero(broken)


def _past_limit(history: History, move: np.ndarray, gap: np.ndarray, limit: np.ndarray) -> np.ndarray:
    past = np.zeros(len(move), bool)
    at = np.flatnonzero(np.abs(move) > limit + 0.01)
    if len(at):
        # A hole in the file may hide several limit moves. At a penny price, rounding stretches the limit.
        allowed = np.abs((1 + np.sign(move[at]) * limit[at]) ** np.minimum(gap[at], 100) - 1)
        slack = np.where(at_extreme(history, move)[at], 0.05, 0.01)
        # A range wider than both limits together shows that the day had none.
        had_limit = history["high"][at] / history["low"][at] < (1 + limit[at]) / (1 - limit[at]) + 0.01
        past[at] = (np.abs(move[at]) > allowed + slack) & had_limit & (gap[at] < _LONG_SUSPENSION)
    return past


def _is_break(history: History, row: int, size: float, gap: int) -> bool:
    if abs(size) > _ABSURD:
        return True
    spread = history["high"][row] / history["low"][row]
    # A split multiplies the shares traded too, which is no surge.
    usual = np.median(history["volume"][row - min(history["age"][row], 20) : row])
    busy = history["volume"][row] / usual
    surge = busy * min(np.exp(size), 1.0)
    overnight = np.log(history["open"][row] / history["close"][row - 1])
    # Only a takeover opens at just such a ratio and then trades calmly, and that on great volume.
    exact = np.abs(np.abs(overnight) - _COMMON_SPLITS).min() < 0.03 and 1 < spread < _TIGHT_RANGE
    if exact and surge < 3 * _SURGE:
        return True
    if gap >= _LONG_SUSPENSION:
        return False
    if abs(size) > _QUIET_RISE and abs(overnight) < 0.1 and busy < _SURGE / 2:
        return True  # a wrong close, which took the high or the low with it
    if spread > _WIDE_RANGE or surge > _SURGE * (2 if abs(size) > _HUGE else 1):
        return False
    if not _QUIET_FALL < size < _QUIET_RISE:
        return True
    if min(abs(overnight - _TWO_FOR_ONE), abs(size - _TWO_FOR_ONE)) < 0.06:
        return True
    # Tokyo's limits can lock a stock a third lower, on little volume.
    return abs(overnight - _THREE_FOR_TWO) < 0.02 and spread > 1 and surge < _SURGE / 2
