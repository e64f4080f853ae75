"""Which rows are days on which a stock really traded. No row's fate depends on a later day."""

from datetime import date

import numpy as np

from stocktune.errors import InputError
from stocktune.market.reading.findings import Findings
from stocktune.market.reading.rows import Rows

PRICES = ("open", "high", "low", "close")
OHLCV = (*PRICES, "volume")
_SAME = 1e-5  # relative: exports of one row differ in their last digits
_FAR = 1.15  # a close this far outside its own day's range is not of that day
_HOLIDAY_SHARE = 0.05


def sort_rows(rows: Rows, end: date | None, findings: Findings) -> None:
    """Orders the rows up to `end` by stock and day, one for each. Repeats must agree."""
    key = (rows.stock.astype(np.int64) << 32) + rows.day
    late = rows.day > np.datetime64(end or date.max, "D").astype(int)
    if not late.any() and (key[1:] > key[:-1]).all():
        return
    order = np.argsort(key, kind="stable").astype(np.int32)
    order = order[~late[order]]
    key = key[order]
    repeats = np.flatnonzero(key[1:] == key[:-1]) + 1
    del key
    if len(repeats):
        is_first = np.ones(len(order), bool)
        is_first[repeats] = False
        firsts = np.flatnonzero(is_first)
        _merge_repeats(rows, order[firsts[np.searchsorted(firsts, repeats) - 1]], order[repeats])
        findings.add("dropped", "repeated rows", len(repeats), map(rows.places, order[repeats]))
        order = order[firsts]
    rows.take(order)


def _merge_repeats(rows: Rows, first: np.ndarray, repeat: np.ndarray) -> None:
    for name, values in rows.values.items():
        if values.dtype == bool:
            continue
        fills = np.isnan(values[first]) & ~np.isnan(values[repeat])
        values[first[fills]] = values[repeat[fills]]
        differs = np.abs(values[first] - values[repeat]) > _SAME * np.abs(values[first])
        if differs.any():
            one, other = first[differs.argmax()], repeat[differs.argmax()]
            table = rows.places.table(other)
            cure = "Keep one of the two; there should be one row for each stock and day."
            if "code" not in table.headers and table.origin == rows.places.table(one).origin:
                cure += ' If the file holds several stocks, name their column "code".'
            raise InputError(
                f'{rows.places(other)}: {rows.label(other)} has "{table.headers.get(name, name)}" '
                f"{values[other]:.10g}, but {rows.places(one)} has {values[one]:.10g}. {cure}"
            )


def adjusted_by_subtraction(rows: Rows) -> np.ndarray:
    """The stocks whose prices slide through zero, as only taking dividends off earlier prices makes them."""
    below = np.flatnonzero(rows.values["low"] < 0)
    high, low, close = (rows.values[name][below] for name in PRICES[1:])
    orderly = (low <= close) & (close <= high) & (low < high)
    crossing = orderly & (high >= 0)
    return np.intersect1d(rows.stock[below[orderly & (close < 0)]], rows.stock[below[crossing]])


def traded(rows: Rows, findings: Findings) -> np.ndarray:
    """(rows,) bool, for sorted rows."""
    keep = np.ones(len(rows.day), bool)

    def drop(unwanted: np.ndarray, what: str) -> None:
        dropped = np.flatnonzero(unwanted & keep)
        findings.add("dropped", what, len(dropped), map(rows.label, dropped[:: len(dropped) // 3 + 1]))
        keep[dropped] = False

    close, volume = rows.values["close"], rows.values["volume"]
    drop(~(volume > 0) | np.isinf(volume) | rows.values.pop("trading", False), "rows without trading")
    drop(~(close > 0) | np.isinf(close), "rows whose close is no price")
    drop(_stray_closes(rows, keep), "rows whose close is far outside the day's range")
    if keep.any():
        day = rows.day - rows.day.min()
        drop(_copies(rows, day, keep), "rows copied from the day before")
        if (holidays := _holidays(np.bincount(day[keep], minlength=day.max() + 1))).any():
            drop(holidays[day], "rows on days when almost no stock traded")
    return keep


def _stray_closes(rows: Rows, keep: np.ndarray) -> np.ndarray:
    """Where the close and the rest of the bar disagree, the one nearer to the last close is believed."""
    open_, high, low, close = (rows.values[name] for name in PRICES)
    stray = np.zeros(len(close), bool)
    at = np.flatnonzero(keep & ((close > high * _FAR) | (close * _FAR < low)))
    at = at[(low[at] > 0) & (low[at] <= open_[at]) & (open_[at] <= high[at])]
    if len(at):
        kept = np.flatnonzero(keep)
        last = kept[np.maximum(np.searchsorted(kept, at) - 1, 0)]
        known = (last < at) & (rows.stock[last] == rows.stock[at])
        nearer = np.abs(np.log(close[at] / close[last])) < np.abs(np.log(open_[at] / close[last]))
        stray[at[~(known & nearer)]] = True
        for prices in (open_, high, low):
            prices[at] = np.nan
    return stray


def _copies(rows: Rows, day: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Filled-forward rows. A bar can repeat by chance, but not twice running, nor everyone's at once."""
    copy = np.zeros(len(day), bool)
    copy[1:] = keep[1:] & (rows.stock[1:] == rows.stock[:-1])
    for name in OHLCV:
        copy[1:] &= rows.values[name][1:] == rows.values[name][:-1]
    if not copy.any():
        return copy
    ranged = copy & (rows.values["high"] > rows.values["low"])
    copies, with_range, stocks = (np.bincount(day[mask], minlength=day.max() + 1) for mask in (copy, ranged, keep))
    holiday = (copies >= 0.9 * stocks) & (with_range > 1)
    return (copy & holiday[day]) | (ranged & np.roll(ranged, 1))


def _holidays(stocks: np.ndarray) -> np.ndarray:
    """A stray row on a holiday would add a market day, and so cost every other stock its labels around it."""
    holiday = np.zeros(len(stocks), bool)
    usual = 0
    for day in np.flatnonzero(stocks):
        holiday[day] = stocks[day] < _HOLIDAY_SHARE * usual
        usual = usual if holiday[day] else stocks[day]
    return holiday


def repair_ranges(rows: Rows, findings: Findings) -> None:
    """Makes each traded row's open, high and low positive and consistent with its close."""
    open_, high, low, close = (rows.values[name] for name in PRICES)
    sound = (low <= open_) & (open_ <= high) & (low <= close) & (close <= high) & (high < 4 * low)
    at = np.flatnonzero(~sound)
    before = np.array([open_[at], high[at], low[at]])
    usable = (before > close[at] / 8) & (before < close[at] * 8)
    first, top, bottom = np.where(usable, before, np.nan)
    outside = (first > np.fmax(top, close[at]) * _FAR) & usable[1] | (
        first * _FAR < np.fmin(bottom, close[at])
    ) & usable[2]
    open_[at] = np.where(usable[0] & ~outside, first, close[at])
    candidates = [open_[at], close[at], top, bottom]
    high[at], low[at] = np.nanmax(candidates, axis=0), np.nanmin(candidates, axis=0)
    changed = at[(before != [open_[at], high[at], low[at]]).any(axis=0)]
    findings.add(
        "repaired",
        "rows with a missing or impossible open, high or low",
        len(changed),
        map(rows.label, changed),
    )
