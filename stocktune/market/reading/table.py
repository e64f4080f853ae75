"""A block of rows as a file holds them, with enough of their origin to name a bad cell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np
import pyarrow as pa

from stocktune.errors import InputError
from stocktune.market.reading.headers import Layout


@dataclass(frozen=True)
class Origin:
    name: str
    unit: str  # "line" or "row"
    delimiter: str = ""
    decimal_marks: set[str] = field(default_factory=set)  # those that the blocks so far have proved


@dataclass(frozen=True)
class Table:
    origin: Origin
    numbers: range | np.ndarray  # of each row's line in the file, from 1
    columns: dict[str, pa.Array]  # by our names
    headers: dict[str, str]  # our name -> the file's
    code: str | None = None  # of all its rows, where the header or the sheet's name gives one

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, row: int | np.integer) -> str:
        return f"{self.origin.name}, {self.origin.unit} {self.numbers[int(row)]}"

    def where(self, keep: np.ndarray) -> "Table":
        columns = {name: cells.filter(keep) for name, cells in self.columns.items()}
        return replace(self, numbers=np.asarray(self.numbers, np.int32)[keep], columns=columns)

    def refuse(self, name: str, row: int, expected: str, cure: str = "Fix the cell or remove the row.") -> NoReturn:
        cell = self.columns[name][int(row)].as_py()
        got = "an empty cell" if cell is None else f'"{str(cell)[:60]}"'
        raise InputError(f'{self.place(row)}: "{self.headers[name] or name}" should be {expected}, got {got}. {cure}')


def laid_out(
    layout: Layout, origin: Origin, numbers: range | np.ndarray, column: Callable[[int], pa.Array]
) -> Iterator[Table]:
    """One table for each stock that `layout` has side by side; `column` gives the cells at a position."""
    for code, positions in layout.groups.items():
        columns = {name: column(position) for name, position in positions.items()}
        headers = {name: layout.headers[position].strip() for name, position in positions.items()}
        yield Table(origin, numbers, columns, headers, code)
