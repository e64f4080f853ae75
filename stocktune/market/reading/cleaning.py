"""From gathered rows to clean bars."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from itertools import chain, pairwise

import numpy as np

from stocktune.errors import InputError
from stocktune.market.bars import Bars, ages, stock_bounds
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
from stocktune.market.threads import in_parallel

EXTRA = "extra:"  # marks the user's own feature columns among ours
_MANY_BREAKS = 10
_BLOCK_ROWS = 65_536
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
    listed = np.diff(_bounds(rows)) > 0
    if not keep.all():
        rows.take(keep)
    present = np.diff(_bounds(rows)) > 0
    lost = rows.codes[listed & ~present]
    findings.add("dropped", "stocks that never traded", len(lost), map(str, lost))
    if not present.all():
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


def _bounds(rows: Rows) -> np.ndarray:
    return stock_bounds(rows.stock, len(rows.codes))


def _history(rows: Rows, bounds: np.ndarray) -> tuple[slice, History]:
    """Of the stocks that lie between `bounds`."""
    span = slice(bounds[0], bounds[-1])
    return span, {name: values[span] for name, values in rows.values.items()} | {"age": ages(bounds)}


def _histories(rows: Rows) -> Iterator[tuple[slice, History]]:
    bounds = _bounds(rows)
    return (_history(rows, bounds[stock : stock + 2]) for stock in range(len(rows.codes)))


def _exchange_limits(rows: Rows, day: np.ndarray, proven: np.ndarray) -> Callable[[int, slice], np.ndarray]:
    """A function from a stock and its span to its limit on each row: NaN where there is none or none is known.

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

    def limits(stock: int, span: slice) -> np.ndarray:
        number, named = numbers[stock]
        if not number:
            return np.full(span.stop - span.start, np.nan)
        limit = price_limits.china_limits(number, rows.day[span])
        return limit if named else np.where(proven[day[span]], limit, np.nan)

    return limits


def _splice(
    rows: Rows, day: np.ndarray, calendar: np.ndarray, limits: Callable[[int, slice], np.ndarray], findings: Findings
) -> tuple[np.ndarray, np.ndarray]:
    """Splices every break to a return of 0. Returns `Bars.broken` and `Bars.limit`."""
    broken, at_limit, bounds = np.zeros(len(day), bool), np.zeros(len(day), np.int8), _bounds(rows)
    # With few stocks, a suspension leaves a hole in the calendar itself.
    apart = np.busday_count(calendar[:-1], calendar[1:])
    elapsed = np.cumsum(np.append(0, np.where(apart >= 5, apart, 1)))

    def splice(stocks: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """For each of the neighbouring `stocks` that has breaks: it, their rows, and their moves."""
        span, history = _history(rows, bounds[stocks[0] : stocks[-1] + 2])
        limit = np.concatenate([limits(stock, slice(*bounds[stock : stock + 2])) for stock in stocks])
        breaks = span.start + find_breaks(history, np.diff(elapsed.take(day[span]), prepend=0), limit)
        close, spliced = rows.values["close"], []
        for stock in np.unique(rows.stock[breaks]):
            own = breaks[rows.stock[breaks] == stock]
            spliced.append((stock, own, close[own] / close[own - 1] - 1))
            rechain(_history(rows, bounds[stock : stock + 2])[1], own - bounds[stock], close[own])
        broken[breaks] = True
        at_limit[span] = price_limits.closed_at_limit(history, rows.day[span], limit)
        return spliced

    blocks = np.split(np.arange(len(rows.codes)), np.flatnonzero(np.diff(bounds[:-1] // _BLOCK_ROWS)) + 1)
    for stock, breaks, moves in chain(*in_parallel(splice, blocks, len(day))):
        examples = (f"{rows.label(row)}: {move:+,.0%}" for row, move in zip(breaks, moves, strict=True))
        findings.add("spliced", "jumps that are no returns", len(breaks), examples)
        if len(breaks) >= max(_MANY_BREAKS, (bounds[stock + 1] - bounds[stock]) / 100):
            code = str(rows.codes[stock])
            findings.add("noted", "stocks with too many such jumps to trust their adjustment", 1, [code])
    return broken, at_limit
