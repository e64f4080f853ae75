"""Which groups each stock belongs to."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stocktune.errors import InputError
from stocktune.market.reading.codes import match_codes, tidy
from stocktune.market.reading.findings import Findings
from stocktune.market.reading.headers import Schema
from stocktune.market.reading.inputs import Input, input_tables, name_of
from stocktune.market.reading.numbers import BLANKS, as_text
from stocktune.spec import DataSpec

_CURE = 'Name the columns "code" and "sector", or set sector_columns under [data] in the spec.'


def read_sectors(given: Input, data: DataSpec, codes: np.ndarray, findings: Findings) -> pd.DataFrame:
    """One row for each of `codes`, and one text column for each way of grouping them."""
    mapped = {f"group:{header}": header for header in data.sector_columns}
    if not mapped and "sector" in data.columns:
        mapped = {"sector": data.columns["sector"]}
    names = list(mapped) or ["sector"]
    # The bars' header for the code is tried here too, but this file may have a usual one.
    if "code" in data.columns:
        mapped["own_code"] = data.columns["code"]
    required = tuple(names) if "own_code" in mapped else ("code", *names)
    schema = Schema(required, ("code",) if "own_code" in mapped else (), tuple(mapped.items()), _CURE)
    blanks = set(BLANKS.to_pylist())
    listed: list[str] = []
    places: list[str] = []
    groups: dict[str, list[str | None]] = {name: [] for name in names}
    headers = {}
    for table in input_tables(given, "sectors", schema, findings):
        cells = table.columns.get("own_code", table.columns.get("code"))
        if cells is None:
            raise InputError(f'{table.origin.name}: no column for "code". {_CURE}')
        headers = table.headers
        listed += [cell or "" for cell in as_text(cells).to_pylist()]
        places += map(table.place, range(len(table)))
        for name in names:
            texts = (" ".join(tidy(cell or "").split()) for cell in as_text(table.columns[name]).to_pylist())
            groups[name] += [None if text.lower() in blanks else text for text in texts]
    stock = match_codes(listed, codes)
    columns = {headers[name]: _by_stock(groups[name], stock, codes, places) for name in names}
    sectors = pd.DataFrame(columns, dtype="str")
    missing = codes[sectors.iloc[:, 0].isna().to_numpy()]
    if len(missing) == len(codes):
        raise InputError(
            f"{name_of(given, 'sectors')}: gives a sector to none of the stocks. Its codes look like "
            f'"{next(filter(None, listed), "")}" and the bars\' like "{codes[0]}". Give this market\'s list.'
        )
    for header, column in sectors.items():
        findings.add("read", f'groups in "{header}"', column.nunique())
    findings.add("noted", "stocks in no sector", len(missing), map(str, missing))
    return sectors


def _by_stock(
    groups: Sequence[str | None], stock: np.ndarray, codes: np.ndarray, places: Sequence[str]
) -> list[str | None]:
    spellings: dict[str, str] = {}
    first_row: dict[int, int] = {}
    result: list[str | None] = [None] * len(codes)
    for row, (group, index) in enumerate(zip(groups, stock, strict=True)):
        if group is None or index < 0:
            continue
        group = spellings.setdefault(group.casefold().lstrip("0"), group)
        earlier = first_row.setdefault(index, row)
        if result[index] not in (None, group):
            raise InputError(
                f'{places[row]}: {codes[index]} is in "{group}", but {places[earlier]} has it in '
                f'"{result[index]}". Keep one row for each stock.'
            )
        result[index] = group
    return result
