"""Dated rows from many tables, gathered into one array for each column."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stocktune.errors import InputError
from stocktune.market.reading.capacity import check_limit
from stocktune.market.reading.codes import tidy, unify
from stocktune.market.reading.dates import DATE_SHAPE, FIRST_DAY, LAST_DAY, NO_DAY, parse_days, typed_days
from stocktune.market.reading.findings import Findings
from stocktune.market.reading.numbers import as_text, matches, read_numbers
from stocktune.market.reading.table import Table

# Columns of yes and no: the cells that say the unusual one of the two.
_FLAGS = {"trading": ("0", "0.0", "false", "停牌"), "st": ("1", "1.0", "true", "是")}
_NUMBER_SHAPE = r"^[^a-z]*\d[^a-z]*$"
_MOST_TOTALS = 5


class Places:
    """Where each gathered row came from."""

    def __init__(self) -> None:
        self.tables: list[Table] = []  # without their cells
        self.starts = [0]

    def add(self, table: Table) -> None:
        self.tables.append(replace(table, columns={}))
        self.starts.append(self.starts[-1] + len(table))

    def table(self, row: int | np.integer) -> Table:
        return self.tables[bisect_right(self.starts, row) - 1]

    def __call__(self, row: int | np.integer) -> str:
        index = bisect_right(self.starts, row) - 1
        return self.tables[index].place(int(row) - self.starts[index])


@dataclass
class Rows:
    codes: np.ndarray  # (stocks,) str, sorted
    stock: np.ndarray  # (rows,) int32, index into codes
    day: np.ndarray  # (rows,) int32, days since 1970
    # float64, NaN where blank or absent. "trading" is True where it says suspended, "st" where it says so.
    values: dict[str, np.ndarray]
    places: Places

    def take(self, rows: np.ndarray) -> None:
        """Keeps those rows, a column at a time to spare memory. `places` still counts them as gathered."""
        self.stock, self.day = self.stock[rows], self.day[rows]
        for name in self.values:
            self.values[name] = self.values[name][rows]

    def label(self, row: int | np.integer) -> str:
        return f"{self.codes[self.stock[row]]} on {np.datetime64(int(self.day[row]), 'D')}"


def gather(tables: Iterable[Table], main: Sequence[str], date_order: str | None, findings: Findings) -> Rows:
    """All the dated rows of `tables`. A row with a number in one of the `main` columns must have a date."""
    places = Places()
    spellings: dict[str, int] = {}
    stocks, days, parts = [], [], []
    for table in tables:
        check_limit(table.origin.name, places.starts[-1] + len(table), "rows")
        table, day = _dated(table, main, findings)
        if not len(table):
            continue
        places.add(table)
        days.append(day)
        stocks.append(_stocks(table, spellings))
        flags = {name: _flag(cells, name) for name, cells in table.columns.items() if name in _FLAGS}
        numbers = [name for name in table.columns if name not in ("date", "code", *flags)]
        parts.append(read_numbers(table, numbers) | flags)
    codes, stock_of = unify(list(spellings))
    stock = stock_of[np.concatenate([np.empty(0, np.int32), *stocks])]
    del stocks
    values = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        values[name] = np.empty(len(stock), bool if name in _FLAGS else float)
        for part, start, stop in zip(parts, places.starts, places.starts[1:], strict=False):
            values[name][start:stop] = part.pop(name, False if name in _FLAGS else np.nan)
        pa.default_memory_pool().release_unused()
    return Rows(codes, stock, _days(days, places, date_order), values, places)


def _dated(table: Table, main: Sequence[str], findings: Findings) -> tuple[Table, np.ndarray | pa.Array]:
    """The table without its titles, notes and empty rows; and its days, or the text still to be parsed."""
    days = typed_days(table.columns["date"])
    if days is not None and (days != NO_DAY).all():
        return table, days
    text = as_text(table.columns["date"])
    present = {name: cells.is_valid().to_numpy(zero_copy_only=False) for name, cells in table.columns.items()}
    filled = np.any([present[name] for name in present if name != "date"], axis=0)
    dated = filled & matches(text, DATE_SHAPE)
    if dated.all():
        return table, text
    rest = table.where(~dated)
    numeric = np.any([matches(rest.columns[name], _NUMBER_SHAPE) for name in main if name in present], axis=0)
    # A few totals may stand above or below the dated rows. Any other numbers have lost their date.
    inside = (np.maximum.accumulate(dated) & np.maximum.accumulate(dated[::-1])[::-1])[~dated]
    lost = numeric & (inside | matches(rest.columns["date"], r"[\d#]") | (np.sum(numeric) > _MOST_TOTALS))
    if lost.any():
        rest.refuse("date", int(lost.argmax()), "a date")
    notes = np.flatnonzero((filled | present["date"])[~dated])
    findings.add("skipped", "lines that are not data", len(notes), map(rest.place, notes))
    table = table.where(dated)
    days = typed_days(table.columns["date"])
    return table, text.filter(dated) if days is None else days


def _days(parts: list[np.ndarray | pa.Array], places: Places, order: str | None) -> np.ndarray:
    day = np.empty(places.starts[-1], np.int32)
    spelled = np.zeros(len(day), bool)
    for part, start in zip(parts, places.starts, strict=False):
        if isinstance(part, np.ndarray):
            day[start : start + len(part)] = part
        else:
            spelled[start : start + len(part)] = True
    texts: list[str] = []
    index = np.empty(0, np.int32)
    if spelled.any():  # each distinct text is parsed once, and all files together prove the order
        encoded = pa.chunked_array(part for part in parts if isinstance(part, pa.Array)).dictionary_encode()
        texts = encoded.chunks[-1].dictionary.to_pylist()
        index = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])

        def first_seen(text: int) -> str:
            return places(np.flatnonzero(spelled)[(index == text).argmax()])

        day[spelled] = parse_days(texts, order, first_seen)[index]
    if (bad := (day < FIRST_DAY) | (day > LAST_DAY)).any():
        row = bad.argmax()
        got = texts[index[np.count_nonzero(spelled[:row])]][:60] if spelled[row] else np.datetime64(int(day[row]), "D")
        header = places.table(row).headers["date"] or "date"
        expected = f"a {order} date" if order else "a date"
        raise InputError(
            f'{places(row)}: "{header}" should be {expected}, got "{got}". Fix the cell or remove the row.'
        )
    return day


def _stocks(table: Table, spellings: dict[str, int]) -> np.ndarray:
    """Each row's index in `spellings`, which grows."""
    if "code" not in table.columns:
        return np.full(len(table), spellings.setdefault(table.code or "", len(spellings)), np.int32)
    encoded = table.columns["code"].dictionary_encode()
    if encoded.null_count:
        table.refuse("code", pc.index(encoded.is_null(), True).as_py(), "a stock's code")
    index = encoded.indices.to_numpy()
    used = np.flatnonzero(np.bincount(index))
    numbers = np.zeros(len(encoded.dictionary), np.int32)
    for at, code in zip(used, encoded.dictionary.take(used).to_pylist(), strict=True):
        code = str(code)
        if code not in spellings and not 0 < len(tidy(code).strip("-")) <= 100:
            table.refuse("code", int((index == at).argmax()), "a stock's code")
        numbers[at] = spellings.setdefault(code, len(spellings))
    if table.code and len(used) == 1 and table.code.isdigit() and table.code.lstrip("0") == tidy(code):
        spellings.setdefault(table.code, len(spellings))  # the file's name has kept the zeros
    return numbers[index]


def _flag(cells: pa.Array, name: str) -> np.ndarray:
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return cells.to_numpy() == int(_FLAGS[name][0])
    encoded = cells.dictionary_encode()
    says = [str(cell).strip().lower() in _FLAGS[name] for cell in encoded.dictionary.to_pylist()]
    return np.array([*says, False])[encoded.indices.cast(pa.int32()).fill_null(len(says)).to_numpy()]
