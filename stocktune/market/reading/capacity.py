"""How much input is accepted. Each limit is checked before the memory that it guards is spent."""

from stocktune.errors import InputError

LIMITS = {
    "rows": 60_000_000,
    "columns": 20_000,
    "files": 200_000,
    "bytes unpacked": 8_000_000_000,
    "bytes in a workbook or a nested archive": 500_000_000,
    "cells in a sheet": 20_000_000,
    "characters in a line": 1_000_000,
}


def check_limit(place: str, count: int, what: str) -> None:
    if count > LIMITS[what]:
        raise InputError(f"{place}: more than the limit of {LIMITS[what]:,} {what}. Give a smaller export.")
