"""Exchanges' daily price limits: how far a stock may move, and the days on which it closed there."""

import numpy as np

from stocktune.market.reading.adjustments import History

_NEAR = 0.003  # limit prices are rounded to a tick, which adjusted prices hide
_LOCKED_MOVE = 0.095
_ST_LIMIT = 0.05  # the narrowest
_LISTING_DAYS = 5
_PROOF = 5


def _day(text: str) -> int:
    return int(np.datetime64(text).astype(int))


_LIMITS_BEGIN = _day("1996-12-16")
_ST_BEGINS, _ST_ENDS = _day("1998-04-22"), _day("2026-07-06")
_CHINEXT_REFORM = _day("2020-08-24")
_MAIN_BOARD_REFORM = _day("2023-04-10")


def china_limits(number: str, day: np.ndarray) -> np.ndarray:
    """The board's limit on each of a share's days, as a fraction; NaN where there is none."""
    limit = np.where(day >= _LIMITS_BEGIN, 0.1, np.nan)
    free_listing_from = _MAIN_BOARD_REFORM
    if number.startswith(("688", "689")):
        limit[:], free_listing_from = 0.2, _LIMITS_BEGIN
    elif number.startswith("30"):
        limit[day >= _CHINEXT_REFORM], free_listing_from = 0.2, _CHINEXT_REFORM
    elif number.startswith(("4", "8", "92")):
        limit[:] = 0.3
    elif number.startswith(("1", "5")):  # a fund's limit is 10% or 20%, by what it holds
        limit[:] = np.nan
    limit[: _LISTING_DAYS if day[0] >= free_listing_from else 1] = np.nan
    return limit


def moves(history: History) -> np.ndarray:
    """0 on each stock's first row."""
    close = history["close"]
    move = np.empty(len(close))
    np.divide(close[1:], close[:-1], out=move[1:])
    move[history["age"] == 0] = 1
    return np.subtract(move, 1, out=move)


def at_extreme(history: History, move: np.ndarray) -> np.ndarray:
    """Rises that closed at the day's high, and falls that closed at its low."""
    return np.where(move > 0, history["high"], history["low"]) == history["close"]


def limit_evidence(history: History, limit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that stopped at `limit`, and those that ran a little past it, which no repair touches."""
    move = moves(history)
    past = np.where(at_extreme(history, move), np.abs(move) - limit, np.nan)
    return np.flatnonzero(np.abs(past) <= _NEAR), np.flatnonzero((past > 0.01) & (past < 0.05))


def limits_proven(stopped: np.ndarray, passed: np.ndarray) -> np.ndarray:
    """From each market day's counts of `limit_evidence`, whether the days up to it show China's limits.

    Six bare digits may as well be a Korean code, and there many more moves run past 10% than stop at it.
    """
    return np.cumsum(stopped) >= _PROOF + 3 * np.cumsum(passed)


def closed_at_limit(history: History, day: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """1 for limit-up, -1 for limit-down, else 0. Without known limits: a large move at one price all day."""
    all_moves = moves(history)
    at = np.flatnonzero(np.abs(all_moves) > _ST_LIMIT - 2 * _NEAR)
    history = {name: history[name][at] for name in ("high", "low", "close", "st") if name in history}
    move, day, limit = all_moves[at], day[at], limit[at]
    size, locked = np.abs(move), history["high"] == history["low"]
    # Without a column that marks ST shares, only a day locked at 5% shows one.
    special = (history.get("st", False) | locked) & (limit == 0.1) & (day >= _ST_BEGINS) & (day < _ST_ENDS)
    near = (np.abs(size - limit) <= _NEAR) | (special & (np.abs(size - _ST_LIMIT) <= _NEAR))
    closed = np.zeros(len(all_moves), np.int8)
    closed[at] = np.sign(move) * ((locked & (size >= _LOCKED_MOVE)) | (near & at_extreme(history, move)))
    return closed
