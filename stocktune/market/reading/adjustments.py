"""Splits and dividends, from whichever columns tell of them.

Each source is turned into a *reference*: for every row after a stock's first, the previous close in that
row's own units, so that `close / reference - 1` is the true return. Prices are then chained forward from the
first row, which leaves the past as it was whatever comes later.
"""

import re
from collections.abc import Mapping

import numpy as np

from stocktune.market.reading.findings import Findings
from stocktune.market.reading.headers import plain
from stocktune.market.reading.rows import Rows
from stocktune.market.reading.trading_days import PRICES

# The most trusted first. "events" is no column: it is made from those that mark single days.
SOURCES = ("adjusted_close", "total_return", "previous_close", "factor", "events", "change")
ADJUSTING = (*(name for name in SOURCES if name != "events"), "divisor", "reinvested", "split", "dividend")
_NOISE = 5e-5  # relative; some vendors compute adjusted closes in single precision
_PLAIN_TO_SEE = 0.18  # in logarithms: a split that no ordinary day's move hides

# Views of the columns of one or more whole stocks, and "age": each row's place among its stock's.
History = Mapping[str, np.ndarray]


def accumulate_factors(rows: Rows, traded: np.ndarray) -> None:
    """Leaves cumulative factors (adjusted = price x factor), while days without trading still have theirs."""
    values = rows.values
    if "factor" in values:
        _accumulate_marks(rows, traded)
    if "divisor" in values:  # Compustat keeps dividends in a second factor, which is blank without any
        reinvested = np.nan_to_num(values.pop("reinvested", np.ones(1)), nan=1.0)
        factor = reinvested / _positive(values.pop("divisor"))
        values["factor"] = np.where(np.isnan(factor), values.get("factor", np.nan), factor)
    if values.keys() & {"split", "dividend"}:
        paid = _positive(values.pop("dividend", np.zeros(1))) / _positive(values["close"])
        steps = np.nan_to_num(_positive(values.pop("split", np.ones(1))), nan=1.0) * (1 + np.nan_to_num(paid))
        by_stock = np.split(steps, np.flatnonzero(np.diff(rows.stock)) + 1)
        values["events"] = values.get("events", 1.0) * np.concatenate(list(map(np.cumprod, by_stock)))


def orient_factors(rows: Rows, findings: Findings) -> None:
    """Settles what a factor column means, where prices clearly do not follow it: they are adjusted already,
    or are to be divided by it. That is a fact about the whole export, like its date order."""
    close = rows.values["close"]
    for name in {"factor", "events"} & rows.values.keys():
        factor = rows.values[name]
        at = np.flatnonzero((np.abs(np.diff(factor)) > 0) & (np.diff(rows.stock) == 0))
        step, move = np.log(factor[at] / factor[at + 1]), np.log(close[at + 1] / close[at])
        followed, ignored, opposed = (np.abs(move - power * step).sum() for power in (1, 0, -1))
        if followed < min(ignored, opposed) + _PLAIN_TO_SEE:
            continue
        if opposed < ignored:
            findings.add("noted", "factor columns that divide prices", 1)
            np.reciprocal(factor, out=factor)
        else:
            findings.add("noted", "factor columns that the prices include already", 1)
            del rows.values[name]


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where((values > 0) & np.isfinite(values), values, np.nan)


def _accumulate_marks(rows: Rows, traded: np.ndarray) -> None:
    """Where "factor" marks single events, replaces it by their running product, "events"."""
    factor = rows.values["factor"]
    factor[~(factor > 0) | np.isinf(factor)] = np.nan
    headers = next(table.headers for table in rows.places.tables if "factor" in table.headers)
    marked = np.flatnonzero(np.abs(factor - 1) > 0)
    followed = marked[marked + 1 < len(factor)]
    followed = followed[rows.stock[followed] == rows.stock[followed + 1]]
    if len(followed):  # a factor for one event is back at 1 the next day; a cumulative one stays
        per_event = np.mean(~(np.abs(factor[followed + 1] - 1) > 0)) > 0.5
    else:
        per_event = bool(re.fullmatch(r"(?i:adjustment.?factor)|AdjFactor|調整係数", headers["factor"]))
    if not per_event:
        return
    # JPX marks the last day before a split, J-Quants the first day after. A large one shows which it is.
    usually_before = plain(headers.get("code", "")) == "securitiescode"
    close, kept = rows.values["close"], np.flatnonzero(traded)
    events = factor[marked]
    factor[:] = 1.0
    rows.values["events"] = rows.values.pop("factor")
    for row, event in zip(marked, events, strict=True):
        before = usually_before
        last = kept[max(int(np.searchsorted(kept, row)) - 1, 0)] if traded[row] else row
        if last < row and rows.stock[last] == rows.stock[row] and abs(np.log(event)) > _PLAIN_TO_SEE:
            move = close[row] / close[last]
            before = abs(np.log(move)) < abs(np.log(move / event))
        factor[row + before : np.searchsorted(rows.stock, rows.stock[row], "right")] /= event


def adjust(history: History) -> np.ndarray:
    """Adjusts one stock's prices and volume in place. Returns the rows on which an adjustment begins."""
    close = history["close"]
    last = close[:-1]
    move = np.log(close[1:] / last)
    reference = np.full(len(last), np.nan)
    for name in SOURCES:
        if name in history:
            found = _reference(name, history[name], close)
            undecided = np.isnan(reference)
            if name == "events":  # an adjusted close fetched day by day knows of no split
                step = np.log(found / last)
                undecided |= (reference == last) & (np.abs(step) > 0.04) & (np.abs(move - step) < np.abs(move))
                undecided &= step != 0
            reference = np.where(undecided, found, reference)
    step = np.log(reference / last)
    # A split that the prices do not show has been applied to them already.
    shown = (np.abs(step) < _PLAIN_TO_SEE) | (np.abs(move - step) < np.abs(move))
    events = np.flatnonzero((np.abs(step) > 0) & shown) + 1
    if len(events):
        reference = reference[events - 1]
        reference = np.where(np.abs(reference / close[events] - 1) < 1e-12, close[events], reference)
        lengths = np.diff(events, append=len(close))
        history["volume"][events[0] :] *= np.repeat(np.cumprod(reference / close[events - 1]), lengths)
        rechain(history, events, reference)
    return events


def _reference(name: str, given: np.ndarray, close: np.ndarray) -> np.ndarray:
    last = close[:-1]
    given = _positive(close - given if name == "change" else 1 + given if name == "total_return" else given)
    if name == "total_return":
        reference, rounding = close[1:] / given[1:], np.zeros(len(last))
    elif name in ("previous_close", "change"):
        reference, rounding = given[1:], _rounding(given)[1:]
        if name == "change":  # believed only after a day on which it was the difference of the two closes
            fits = np.abs(reference - last) < np.abs(close[1:] - last) / 1000
            reference[~np.append(False, fits)[:-1]] = np.nan
    else:
        known = np.maximum.accumulate(np.where(np.isnan(given), 0, np.arange(len(given))))
        factor = given / close if name == "adjusted_close" else given
        reference = last * (factor[known][:-1] / factor[1:])
        rounding = _rounding(given) if name == "adjusted_close" else np.zeros(len(given))
        rounding = rounding[known][:-1] + rounding[1:]
    return np.where(np.abs(reference / last - 1) <= rounding + _NOISE, last, reference)


def _rounding(prices: np.ndarray) -> np.ndarray:
    """The most that rounding can have moved each price, relative to it, by the decimals seen so far."""
    unit = np.zeros(len(prices))
    for decimals in range(5, -1, -1):
        scaled = prices * 10.0**decimals
        unit[~(np.abs(scaled - np.rint(scaled)) > 1e-6)] = 10.0**-decimals
    # A few round prices at the start do not make a coarse column.
    return 0.51 * np.minimum(np.minimum.accumulate(unit), np.maximum(0.01, prices / 500)) / prices


def rechain(history: History, events: np.ndarray, reference: np.ndarray) -> None:
    """Rescales prices in place, so that the return on each of `events` is measured from its `reference`."""
    close = history["close"]
    # Dividing first makes a close that equals its reference come out as exactly the last close.
    anchors = np.cumprod(close[events - 1] / np.append(1.0, reference[:-1]))
    lengths = np.diff(events, append=len(close))
    references, anchors = np.repeat(reference, lengths), np.repeat(anchors, lengths)
    for name in PRICES:
        history[name][events[0] :] /= references
        history[name][events[0] :] *= anchors
