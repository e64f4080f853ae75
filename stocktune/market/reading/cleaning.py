"""From gathered rows to clean bars."""

import re
from collections.abc import Iterator
from datetime import date
from itertools import pairwise

import numpy as np

from stocktune.errors import InputError
from stocktune.market.bars import Bars
from stocktune.market.reading import price_limits
from stocktune.market.reading.adjustments import (
    SOURCES,
    History,
    accumulate_factors,
    adjust,
    orient_factors,
    rechain,
)
from stocktune.market.reading.codes import mainland_number
from stocktune.market.reading.findings import Findings
from stocktune.market.reading.jumps import find_breaks
from stocktune.market.reading.rows import Rows
from stocktune.market.reading.trading_days import (
    OHLCV,
    adjusted_by_subtraction,
    repair_ranges,
    sort_rows,
    traded,
)

EXTRA = "extra:"  # marks the user's own feature columns among ours
_MANY_BREAKS = 10
_LONGEST_HOLIDAY = 20  # days
_CHINESE_CLOSE = re.compile(r"(?i)收盘|clsprc|s_dq_")


def clean(rows: Rows, end: date | None, name: str, findings: Findings) -> Bars:
    """Uses up `rows`: their arrays are changed in place and become the bars'."""
    chinese_from = _first_day_from_chinese_vendor(rows)
    sort_rows(rows, end, findings)
    if not len(rows.day):
        raise InputError(f"{name}: has no dated rows{f' up to {end}' if end else ''}. Check the file and the dates.")
    findings.add("read", "dated rows", len(rows.day))
    distorted = rows.codes[adjusted_by_subtraction(rows)]
    findings.add("unusable", "stocks adjusted by subtracting dividends", len(distorted), map(str, distorted))
    _keep_traded(rows, name, findings)
    repair_ranges(rows, findings)
    first = rows.day.min()
    is_open = np.bincount(rows.day - first) > 0
    calendar = (np.flatnonzero(is_open) + first).astype("datetime64[D]")
    day = (np.cumsum(is_open, dtype=np.int32) - 1)[rows.day - first]
    orient_factors(rows, findings)
    if rows.values.keys() & SOURCES:
        for span, history in _histories(rows):
            events = adjust(history) + span.start
            findings.add("adjusted", "splits and dividends", len(events), map(rows.label, events[-1:]))
    limits = _exchange_limits(rows, day, calendar.astype(int) >= chinese_from)
    broken, limit = _splice(rows, day, calendar, limits, findings)
    _note_calendar(calendar, findings)
    findings.add("read", "rows kept", len(day))
    findings.add("read", "stocks", len(rows.codes))
    findings.add("read", "trading days", len(calendar), [f"{calendar[0]} to {calendar[-1]}"])
    with np.errstate(over="ignore"):
        extras = {
            key.removeprefix(EXTRA): rows.values[key].astype(np.float32) for key in rows.values if key.startswith(EXTRA)
        }
    for values in extras.values():
        values[np.isinf(values)] = np.nan
    prices = {name: rows.values[name] for name in OHLCV}
    return Bars(rows.codes, calendar, rows.stock, day, **prices, broken=broken, limit=limit, extras=extras)


def _keep_traded(rows: Rows, name: str, findings: Findings) -> None:
    keep = traded(rows, findings)
    if not keep.any():
        raise InputError(f"{name}: no row has both a close and a volume above zero. Check those two columns.")
    accumulate_factors(rows, keep)
    listed = np.bincount(rows.stock, minlength=len(rows.codes)) > 0
    if not keep.all():
        rows.take(keep)
    present = np.bincount(rows.stock, minlength=len(rows.codes)) > 0
    lost = rows.codes[listed & ~present]
    findings.add("dropped", "stocks that never traded", len(lost), map(str, lost))
    rows.codes, rows.stock = rows.codes[present], (np.cumsum(present, dtype=np.int32) - 1)[rows.stock]


def _note_calendar(calendar: np.ndarray, findings: Findings) -> None:
    weekends = calendar[~np.is_busday(calendar)]
    findings.add("noted", "trading days on a Saturday or Sunday", len(weekends), map(str, weekends))
    holes = np.flatnonzero(np.diff(calendar).astype(int) > _LONGEST_HOLIDAY)
    spans = (f"{calendar[day]} to {calendar[day + 1]}" for day in holes)
    findings.add("noted", "long stretches without any bars", len(holes), spans)


def _first_day_from_chinese_vendor(rows: Rows) -> float:
    tables = zip(rows.places.tables, pairwise(rows.places.starts), strict=True)
    chinese = (span for table, span in tables if _CHINESE_CLOSE.search(table.headers["close"]))
    return min((rows.day[start:stop].min() for start, stop in chinese), default=np.inf)


def _histories(rows: Rows) -> Iterator[tuple[slice, History]]:
    for start, stop in pairwise(np.searchsorted(rows.stock, np.arange(len(rows.codes) + 1, dtype=np.int32))):
        yield slice(start, stop), {name: values[start:stop] for name, values in rows.values.items()}


def _exchange_limits(rows: Rows, day: np.ndarray, proven: np.ndarray) -> Iterator[np.ndarray | None]:
    """For each stock, its limit on each of its rows, or None where its exchange's rules are not known.

    `proven` marks the days on which bare six-digit codes are known to be Chinese without a look at prices.
    """
    numbers = [mainland_number(str(code)) for code in rows.codes]
    if not proven.all() and any(number and not named for number, named in numbers):
        counts = np.zeros((2, len(proven)), int)
        for (number, _), (span, history) in zip(numbers, _histories(rows), strict=True):
            if number:
                evidence = price_limits.limit_evidence(history, price_limits.china_limits(number, rows.day[span]))
                for count, found in zip(counts, evidence, strict=True):
                    count[day[span][found]] += 1
        proven = proven | price_limits.limits_proven(*counts)
    for (number, named), (span, _) in zip(numbers, _histories(rows), strict=True):
        limit = price_limits.china_limits(number, rows.day[span]) if number else None
        yield limit if limit is None or named else np.where(proven[day[span]], limit, np.nan)


def _splice(
    rows: Rows, day: np.ndarray, calendar: np.ndarray, limits: Iterator[np.ndarray | None], findings: Findings
) -> tuple[np.ndarray, np.ndarray]:
    """Splices every break to a return of 0. Returns `Bars.broken` and `Bars.limit`."""
    broken, at_limit = np.zeros(len(day), bool), np.zeros(len(day), np.int8)
    # With few stocks, a suspension leaves a hole in the calendar itself.
    apart = np.busday_count(calendar[:-1], calendar[1:])
    elapsed = np.cumsum(np.append(0, np.where(apart >= 5, apart, 1)))
    for limit, (span, history) in zip(limits, _histories(rows), strict=True):
        close = history["close"]
        breaks = find_breaks(history, np.diff(elapsed[day[span]], prepend=0), limit)
        if len(breaks):
            examples = (f"{rows.label(span.start + row)}: {close[row] / close[row - 1] - 1:+,.0%}" for row in breaks)
            findings.add("spliced", "jumps that are no returns", len(breaks), examples)
            if len(breaks) >= max(_MANY_BREAKS, len(close) / 100):
                code = str(rows.codes[rows.stock[span.start]])
                findings.add("noted", "stocks with too many such jumps to trust their adjustment", 1, [code])
            rechain(history, breaks, close[breaks])
            broken[span.start + breaks] = True
        at_limit[span] = price_limits.closed_at_limit(history, rows.day[span], limit)
    return broken, at_limit
