"""A table as plain text. Columns that do not fit go on below, so that nothing is cut."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd
from rich.cells import cell_len

from stocktune.results.columns import formatted
from stocktune.results.export import printable

_GAP = "  "


@dataclass(frozen=True)
class _Column:
    name: str
    heading: list[str]
    texts: list[str]
    width: int
    numeric: bool

    def padded(self, text: str) -> str:
        space = " " * (self.width - _width(text))
        return space + text if self.numeric else text + space


def lay_out(frame: pd.DataFrame, keys: int = 1) -> str:
    """The first `keys` columns name a row, and are repeated when the table goes on below."""
    names = [str(name) for name in frame]
    texts = [formatted(name, frame.iloc[:, place]) for place, name in enumerate(names)]
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    columns = [_column(*each, stacked=False) for each in zip(names, texts, numeric, strict=True)]
    if _span(columns) <= screen_width():
        return _block(columns, len(columns))
    if len(frame) == 1 and keys == 1:
        return listed(dict(zip(names, (each[0] for each in texts), strict=True)))
    columns = [_column(*each, stacked=True) for each in zip(names, texts, numeric, strict=True)]
    first, *later = list(_blocks(columns[keys:], screen_width() - _span(columns[:keys]) - len(_GAP))) or [[]]
    blocks = [
        _block(columns[:keys] + first, len(columns)),
        *(_block(columns[:keys] + each, keys) for each in later),
    ]
    return "\n\n".join(blocks)


def listed(values: dict[str, str]) -> str:
    """One name and its value on each line."""
    width = max(map(_width, values), default=0)
    return "\n".join(f"{name}{' ' * (width - _width(name))}{_GAP}{text}".rstrip() for name, text in values.items())


def paragraph(text: str) -> str:
    """Wrapped for a terminal; one line for a pipe, where it may be searched."""
    if not sys.stdout.isatty():
        return text
    return textwrap.fill(text, min(screen_width(), 110), break_long_words=False, break_on_hyphens=False)


def screen_width() -> int:
    return shutil.get_terminal_size((120, 24)).columns


def _column(name: str, texts: list[str], numeric: bool, stacked: bool) -> _Column:
    width, name = max(map(_width, texts), default=0), printable(name)
    heading = [name]
    if stacked:
        period, _, rest = name.partition("_")
        words = rest if period in ("train", "val", "test") and rest else name
        words = words.replace("_", " ")
        heading = textwrap.wrap(words, max(width, 7), break_long_words=False) or [name]
        if len(words) < len(name):
            heading.insert(0, period)
    return _Column(name, heading, texts, max(width, *map(_width, heading)), numeric)


def _blocks(columns: list[_Column], room: int) -> Iterator[list[_Column]]:
    block: list[_Column] = []
    for unit in _units(columns, room):
        if block and _span(block + unit) > room:
            yield block
            block = []
        block = block + unit
    if block:
        yield block


def _units(columns: list[_Column], room: int) -> Iterator[list[_Column]]:
    """What stays together: an accuracy and its majority rate, the test figures, and what follows them."""
    groups = groupby(columns, key=lambda column: column.name.startswith("test_"))
    for place, (_, found) in enumerate(groups):
        group = list(found)
        if place > 0 and _span(group) <= room:
            yield group
            continue
        while group:
            size = 2 if len(group) > 1 and group[1].name.endswith("majority") else 1
            yield group[:size]
            group = group[size:]


def _block(columns: Sequence[_Column], keys: int) -> str:
    """Rows that hold nothing beyond their first `keys` columns are left out."""
    depth = max((len(column.heading) for column in columns), default=0)
    head = [[*[""] * (depth - len(each.heading)), *each.heading, "-" * each.width] for each in columns]
    body = zip(*(column.texts for column in columns), strict=True)
    rows = [*zip(*head, strict=True), *(row for row in body if keys >= len(row) or any(row[keys:]))]
    return "\n".join(_GAP.join(map(_Column.padded, columns, row)).rstrip() for row in rows)


def _span(columns: Sequence[_Column]) -> int:
    return sum(column.width for column in columns) + len(_GAP) * (len(columns) - 1)


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)
