"""Numbers as people and spreadsheets write them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stocktune.market.reading.table import Table
from stocktune.market.threads import in_parallel

BLANKS = pa.array(
    {
        "",
        "-",
        "--",
        "---",
        "—",
        "–",
        "―",
        "ー",
        ".",
        "null",
        "none",
        "nan",
        "nat",
        "na",
        "n/a",
        "n.a.",
        "nil",
        "<na>",
    }
    | {"\\n", "#n/a", "#n/a n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "停牌"}
)
_WRAPPING = " \t\u00a0\u200b\ufeff'\"=$¥￥€£₩₹円元株股"
_CURRENCY = r"^(?:[A-Z]{1,2}\$|USD|EUR|GBP|JPY|CNY|RMB|HKD|CHF)|(?:USD|EUR|GBP|JPY|CNY|RMB|HKD|CHF)$|[$¥€£'’ ]"
_EVENT = r"(?i)dividend|split|分割|併合|配当"  # Yahoo's pages give each a row of its own
# CRSP gives a letter for a missing return. A change is only a help, and may be written with arrows.
_NO_NUMBER = {"total_return": r"^[A-Z]$", "change": r"[^\d.,+-]"}
_UNITS = {
    "K": 1e3,
    "k": 1e3,
    "M": 1e6,
    "m": 1e6,
    "B": 1e9,
    "千": 1e3,
    "万": 1e4,
    "亿": 1e8,
    "億": 1e8,
    "%": 0.01,
}
_PRICES = ("open", "high", "low", "close", "adjusted_close", "previous_close")


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_nested(cells.type):
        return pa.array(map(str, cells.to_pylist()), pa.string())
    return cells.cast(pa.string())


def read_numbers(table: Table, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Those columns as float64, NaN where blank. They share one decimal mark, which any of them may prove."""
    numbers = dict(zip(names, in_parallel(_plain, [table.columns[name] for name in names], len(table)), strict=True))
    if all(values is not None for values in numbers.values()) and "," not in table.origin.decimal_marks:
        return numbers  # type: ignore[return-value]
    texts = {
        name: _bare(table.columns[name])
        for name, values in numbers.items()
        if values is None or is_text(table.columns[name])
    }
    mark = _decimal_mark(table, texts)
    for name, text in texts.items():
        if numbers[name] is None or mark == ",":
            numbers[name] = _spelled(table, name, text, mark)
    return numbers  # type: ignore[return-value]


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(as_text(cells), pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _plain(cells: pa.Array) -> np.ndarray | None:
    if pa.types.is_decimal128(cells.type) and cells.type.precision <= 15 and not cells.null_count:
        # Several times faster than Arrow's cast, and rounded as the same digits in a CSV file are.
        words = np.frombuffer(cells.buffers()[1], np.int64)
        return words[2 * cells.offset : 2 * (cells.offset + len(cells)) : 2] / 10.0**cells.type.scale
    if pa.types.is_decimal(cells.type):
        cells = as_text(cells)
    try:
        cells[:32].cast(pa.float64(), safe=False)  # a cast that fails on every cell is slow
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowException:
        return None


def _bare(cells: pa.Array) -> pa.Array:
    text = pc.utf8_trim(as_text(cells), _WRAPPING)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), BLANKS), None, text)


def _first(text: pa.Array, pattern: str) -> int:
    return pc.index(pc.match_substring_regex(text, pattern), True).as_py()


def _decimal_mark(table: Table, texts: dict[str, pa.Array]) -> str:
    marks = table.origin.decimal_marks
    for mark, other in ((r"\.", ","), (",", r"\.")):
        # "1,234" could be either; "1,23", "0,123", "1234,567" and "1.234.567" could not.
        proof = rf"{mark}(\d\d?|\d{{4,}})([^\d.,]|$)|(^-?0|\d{{4}}){mark}\d|{other}\d+{mark}\d|{other}\d+{other}"
        if not marks and any(_first(text, proof) >= 0 for text in texts.values()):
            marks.add(mark[-1])
    if not marks and table.origin.delimiter == ";":
        for name, text in texts.items():
            if (row := _first(text, ",")) >= 0:
                if any(_first(other, r"^\d{4,}$") >= 0 for other in texts.values()):
                    return ","  # thousands are not marked in this file
                cure = "Its comma could mark decimals or thousands: export without thousands separators."
                table.refuse(name, row, "a number with one reading", cure)
    return next(iter(marks), ".")


def _spelled(table: Table, name: str, text: pa.Array, mark: str) -> np.ndarray:
    grouping = "," if mark == "." else "."
    digits = rf"(\d+|\d{{1,3}}([{grouping}]\d{{2,3}})*[{grouping}]\d{{3}})"
    number = rf"(?i)^[-+]?(({digits}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf)$"
    scale: float | np.ndarray = 1.0
    if not pc.all(pc.match_substring_regex(text, number), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        text = pc.if_else(pc.match_substring_regex(text, _NO_NUMBER.get(name, _EVENT)), None, text)
        text = pc.replace_substring_regex(_bare(text), _CURRENCY, "")
        text = pc.replace_substring_regex(text, r"^\((.*)\)$", r"-\1")
        units = {unit: size for unit, size in _UNITS.items() if name not in _PRICES or unit != "%"}
        unit = pc.index_in(pc.utf8_slice_codeunits(text, -1), pa.array(list(units)))
        scale = np.array([*units.values(), 1.0])[unit.fill_null(len(units)).to_numpy()]
        text = pc.if_else(unit.is_valid(), pc.utf8_slice_codeunits(text, 0, -1), text)
        if (row := pc.index(pc.match_substring_regex(text, number), False).as_py()) >= 0:
            table.refuse(name, row, "a price" if name in _PRICES else "a number")
    text = pc.replace_substring(text, grouping, "")
    text = pc.replace_substring(text, ",", ".") if mark == "," else text
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False) * scale
