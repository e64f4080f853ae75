"""Dates in any common spelling, as days since 1970. Day and month are never told apart by a guess."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stocktune.errors import InputError
from stocktune.market.reading.numbers import is_text

NO_DAY = np.iinfo(np.int32).min
FIRST_DAY, LAST_DAY = (int(np.datetime64(day).astype(int)) for day in ("1850-01-01", "2100-01-01"))
# What could be a date, as opposed to a title, a note or a repeated header.
DATE_SHAPE = r"^[\s'\x22=\x{feff}\x{200b}]*[0-9０-９]|^\W*[A-Za-z]{3,9}\W+([A-Za-z]{3,9}\W+)?\d\d?\D.*\d"

_EPOCH = date(1970, 1, 1).toordinal()
_EXCEL_EPOCH = date(1899, 12, 30).toordinal() - _EPOCH
_MONTH_NAMES = "jan feb mar,mär,mrz apr may,mai jun jul aug sep oct,okt nov dec,dez"
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES.split(), 1) for name in names.split(",")}
_REPUBLIC_OF_CHINA = 1911  # Taiwan's year 110 is 2021
# Midnight from Sydney to Mumbai, in half hours of UTC.
_EASTERN_MIDNIGHTS = (26, 28, 30, 32, 34, 37)
_TIME = re.compile(r"(?:t|\s+|,\s*)(?:[上下]午\s*)?\d\d?:\d\d.*|(?<=\d{8})[t ]?\d{6}z?$")
_WEEKDAY = re.compile(r"\(.{1,3}\)|[星周]期?.|,[一二三四五六日]$|\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b\.?,?")
_ORDERS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}

Parts = tuple[int, int, int]


def typed_days(cells: pa.Array) -> np.ndarray | None:
    """The days of a column of dates, timestamps or plain ISO text; None for one that needs `parse_days`."""
    if pa.types.is_timestamp(cells.type):
        if any(_is_eastern_midnight(str(cell)) for cell in cells[:1].cast(pa.string()).to_pylist()):
            return None
        cells = pc.local_timestamp(cells) if cells.type.tz else cells
    elif not (pa.types.is_date(cells.type) or is_text(cells)):
        return None
    try:
        cells[:32].cast(pa.date32(), safe=False)
        return cells.cast(pa.date32(), safe=False).cast(pa.int32()).fill_null(NO_DAY).to_numpy()
    except pa.ArrowException:
        return None


def parse_days(texts: Sequence[str], order: str | None, place: Callable[[int], str]) -> np.ndarray:
    """The day of each distinct text, NO_DAY where it is none. `place` names where a text is first seen."""
    readings = [_read(text) for text in texts]
    days = np.array([reading if isinstance(reading, int) else NO_DAY for reading in readings], np.int32)
    eastern = np.array([_is_eastern_midnight(text) for text in texts], bool) & (days != NO_DAY)
    weekdays = (days[eastern] + 3) % 7
    if 6 in weekdays and 4 not in weekdays:  # Sundays and no Fridays: Asia's days, written in UTC
        days[eastern] += 1
    unordered = {index: reading for index, reading in enumerate(readings) if isinstance(reading, tuple)}
    if not unordered:
        return days
    indices = np.array(list(unordered))
    options = {
        name: np.array([_day(*(parts[at] for at in positions)) for parts in unordered.values()], np.int32)
        for name, positions in _ORDERS.items()
    }

    def cite(at: np.intp) -> str:
        return f'{place(indices[at])}: "{texts[indices[at]]}"'

    chosen = options[order or _proven_order(options, cite)]
    settled = days[days != NO_DAY].astype("datetime64[D]")
    day_of_month = (settled - settled.astype("datetime64[M]")).astype(int) + 1
    if len(settled) > 5 and day_of_month.max() <= 12 and all(max(parts[:2]) > 12 for parts in unordered.values()):
        raise InputError(
            f"{cite(np.intp(0))} is text, while the dates up to the 12th of each month are not: a "
            "spreadsheet has probably swapped their day and month. Use the file as it was exported."
        )
    days[indices] = chosen
    return days


def _is_eastern_midnight(text: str) -> bool:
    if clock := re.search(r"[T ](\d\d):(\d\d):00(\.0+)?(Z|\+00:?00)?$", text):
        return int(clock[1]) * 2 + int(clock[2]) / 30 in _EASTERN_MIDNIGHTS
    is_number = re.fullmatch(r"\d+(\.\d+)?(e\+?\d\d?)?", text)
    return bool(is_number) and _unix_seconds(float(text)) % 86_400 / 1800 in _EASTERN_MIDNIGHTS


def _proven_order(options: dict[str, np.ndarray], cite: Callable[[np.intp], str]) -> str:
    day_first, month_first, year_first = options.values()
    only_day_first = (day_first != NO_DAY) & (month_first == NO_DAY)
    only_month_first = (month_first != NO_DAY) & (day_first == NO_DAY)
    if (year_first != NO_DAY).all():
        # 19/01/04: read from the wrong end, the days of one month spread over thirty years.
        spans = [np.ptp(days) for days in (day_first, month_first) if (days != NO_DAY).all()]
        if not spans or 4 * np.ptp(year_first) < min(spans):
            return "year-first"
        if np.ptp(year_first) < 1.5 * min(spans):
            raise InputError(f"{cite(np.intp(0))} could start or end with its year. Write years with four digits.")
    if only_day_first.any() and only_month_first.any():
        raise InputError(
            f"{cite(only_day_first.argmax())} has the day first, but {cite(only_month_first.argmax())} "
            "has the month first. Write all dates in one way."
        )
    if not only_day_first.any() and not only_month_first.any() and (day_first != month_first).any():
        raise InputError(
            f"{cite((day_first != month_first).argmax())} could have the day or the month first. Set "
            'date_order = "day-first" or "month-first" under [data] in a spec, or write dates as 2019-01-31.'
        )
    return "day-first" if only_day_first.any() else "month-first"


def _day(year: int, month: int, day: int) -> int:
    if year < 100:
        year += 2000 if year < 60 else 1900
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return NO_DAY


def _read(text: str) -> int | Parts:
    """A day, or three numbers whose order the text leaves open."""
    text = unicodedata.normalize("NFKC", text[:100]).lower().strip(" \t'\"=\ufeff\u200b")
    text = _WEEKDAY.sub("", _TIME.sub("", text)).strip()
    if re.fullmatch(r"\d+(\.\d+)?(e\+?\d\d?)?", text):
        return _from_number(float(text))
    if parts := re.fullmatch(r"(\d{1,4}) ?[-/.年 ] ?(\d\d?) ?[-/.月 ] ?(\d{1,4})[日.]?", text):
        numbers = int(parts[1]), int(parts[2]), int(parts[3])
        if len(parts[1]) == 3:
            return _day(numbers[0] + _REPUBLIC_OF_CHINA, *numbers[1:])
        return _day(*numbers) if len(parts[1]) == 4 or "年" in text else numbers
    words = re.findall(r"[a-zä]{3,}", text)
    digits = re.findall(r"\d+", text)
    if len(words) == 1 and words[0][:3] in _MONTHS and len(digits) == 2:
        year, day = digits if len(digits[0]) == 4 else digits[::-1]
        return _day(int(year), _MONTHS[words[0][:3]], int(day))
    return NO_DAY


def _from_number(number: float) -> int:
    if 10_000 <= number < 73_000:
        return int(number) + _EXCEL_EPOCH
    if 18_500_101 <= number < 21_000_101:
        return _day(int(number) // 10_000, int(number) // 100 % 100, int(number) % 100)
    return _unix_seconds(number) // 86_400 or NO_DAY


def _unix_seconds(number: float) -> int:
    """0 where the number is no Unix time in any unit."""
    return next((int(number / unit) for unit in (1, 1e3, 1e6, 1e9) if 1e8 <= number / unit < 4e9), 0)
