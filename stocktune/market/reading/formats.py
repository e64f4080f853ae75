"""Tables from any source: text, Parquet, Arrow, workbooks and DataFrames."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from stocktune.market.reading.capacity import check_limit
from stocktune.market.reading.delimited import HEAD_ROWS, read_delimited
from stocktune.market.reading.headers import MissingColumns, Schema, find_layout, plain
from stocktune.market.reading.sources import Source, explained, first_bytes
from stocktune.market.reading.table import Origin, Table, laid_out
from stocktune.market.threads import one_ahead

_BATCH_ROWS = 2**19
_HELD_WHOLE = "bytes in a workbook or a nested archive"


def read_tables(source: Source, schema: Schema) -> Iterator[Table]:
    """The rows of an unpacked source. Folders named like `code=7203` count as columns, and so does the date
    in the name of a file that has one row for each stock."""
    folders = dict(part.split("=", 1) for part in source.relative.parent.parts if "=" in part)
    given = {}
    if folders:
        positions = find_layout([list(folders)], replace(schema, required=(), optional=("date", "code")), "").groups
        given = {name: list(folders.values())[position] for name, position in positions[None].items()}
    try:
        yield from _read(source, schema, given)
    except MissingColumns as failure:
        day = re.search(r"(?<!\d)(19|20)\d\d-?[01]\d-?[0-3]\d(?!\d)", source.relative.name)
        if not day or "code" not in failure.found or set(schema.required) - failure.found != {"date"}:
            raise
        for table in _read(source, schema, given | {"date": day[0]}):
            if _repeats(table.columns["code"]):  # more than one day after all
                raise
            yield table


def _repeats(cells: pa.Array) -> bool:
    return len(cells.drop_null().unique()) < len(cells.drop_null())


def _read(source: Source, schema: Schema, given: dict[str, str]) -> Iterator[Table]:
    with explained(source.name):
        magic = first_bytes(source)
        if magic.startswith((b"PAR1", b"ARROW1")):
            tables = _read_columnar(source, schema, given, parquet=magic.startswith(b"PAR1"))
        elif magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            tables = _read_workbook(source, schema, given)
        else:
            tables = read_delimited(source, schema, given)
        for table in tables:
            for name in given.keys() - table.columns.keys():
                table.columns[name], table.headers[name] = pa.repeat(given[name], len(table)), name
            yield table


def frame_tables(frame: pd.DataFrame, schema: Schema, name: str) -> Iterator[Table]:
    """The rows of a DataFrame. Its index counts as columns; a second level of columns names the stocks."""
    check_limit(name, len(frame), "rows")
    check_limit(name, frame.shape[1], "columns")
    index = [] if isinstance(frame.index, pd.RangeIndex) else range(frame.index.nlevels)
    columns = [frame.index.get_level_values(level) for level in index]
    index_names = [_index_name(level, frame) for level in columns]
    columns += [frame.iloc[:, position] for position in range(frame.shape[1])]
    levels = [list(map(str, frame.columns.get_level_values(level))) for level in range(frame.columns.nlevels)]
    rows = [index_names + level for level in levels]
    layout = find_layout(_side_by_side(*rows) if len(levels) == 2 and index else rows, schema, name)
    yield from laid_out(layout, Origin(name, "row"), range(1, len(frame) + 1), lambda at: _arrow(columns[at]))


def _side_by_side(upper: list[str], lower: list[str]) -> list[list[str]]:
    """Two levels of column names as header rows. The level that names the stocks may be either one."""
    if "close" in map(plain, upper):
        return [upper, ["ticker", *lower[1:]]]
    return [["ticker", *upper[1:]], lower]


def _index_name(level: pd.Index, frame: pd.DataFrame) -> str:
    if level.name is not None:
        return str(level.name)
    # Low in the table of names, so that a column which says the same wins.
    if level.inferred_type in ("datetime64", "datetime", "date", "period"):
        return "dt"
    return "asset" if frame.index.nlevels > 1 or not level.inferred_type.startswith("int") else ""


def _arrow(values: Any) -> pa.Array:
    """A column of one type as it is; one of mixed types as text."""
    try:
        cells = pa.array(values, from_pandas=True)
        if not isinstance(cells.type, pa.BaseExtensionType):
            return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if pd.isna(value) is True else str(value) for value in values], pa.string())


def _seekable(stream: IO[bytes], name: str) -> IO[bytes]:
    if isinstance(stream, io.BufferedReader | pa.NativeFile) and stream.seekable():
        return stream
    return io.BytesIO(_whole(stream, name))


def _whole(stream: IO[bytes], name: str) -> bytes:
    content = bytearray()
    while chunk := stream.read(2**24):
        content += chunk
        check_limit(name, len(content), _HELD_WHOLE)
    return bytes(content)


def _read_columnar(source: Source, schema: Schema, given: Iterable[str], parquet: bool) -> Iterator[Table]:
    with source.open() as stream:
        stream = _seekable(stream, source.name)
        file = pq.ParquetFile(stream) if parquet else pa.ipc.open_file(stream)
        headers = (file.schema_arrow if parquet else file.schema).names
        check_limit(source.name, len(headers), "columns")
        if parquet:
            check_limit(source.name, file.metadata.num_rows, "rows")
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_limit(source.name, sum(group.total_byte_size for group in groups), "bytes unpacked")
        # pandas writes two levels of names as "('Close', 'AAPL')", and its index last.
        pairs = {name: re.fullmatch(r"\('(.*)', '(.*)'\)", name) for name in headers}
        headers = sorted(headers, key=lambda name: bool(pairs[name]))
        names = ["dt" if name == "__index_level_0__" else name for name in headers]
        upper, lower = ([pair[level] if (pair := pairs.get(name)) else name for name in names] for level in (1, 2))
        rows = _side_by_side(upper, lower) if any(pairs.values()) else [names]
        layout = find_layout(rows, schema, source.name, given)
        used = {position for positions in layout.groups.values() for position in positions.values()}
        if parquet:
            if (code := layout.groups.get(None, {}).get("code")) is not None:
                file = pq.ParquetFile(stream, metadata=file.metadata, read_dictionary=[headers[code]])
            wanted = list({headers[position] for position in used})
            batches = file.iter_batches(_BATCH_ROWS, columns=wanted, use_threads=False)
            if file.metadata.num_rows > _BATCH_ROWS:
                batches = one_ahead(batches)
        else:
            batches = map(file.get_batch, range(file.num_record_batches))
        origin, start = Origin(source.name, "row"), 1
        for batch in batches:
            columns = {position: batch[headers[position]] for position in used}
            yield from laid_out(layout, origin, range(start, start + len(batch)), columns.__getitem__)
            start += len(batch)


def _read_workbook(source: Source, schema: Schema, given: Iterable[str]) -> Iterator[Table]:
    """Every sheet that has the columns. Where there are several, each one's name may be its stock's code."""
    with source.open() as stream:
        content = io.BytesIO(_whole(stream, source.name))
    if zipfile.is_zipfile(content):
        _check_workbook_size(content, source.name)
    content.seek(0)
    workbook = CalamineWorkbook.from_filelike(content)
    sheets, failures = [], []
    for title in workbook.sheet_names:
        name = f'{source.name}, sheet "{title}"' if len(workbook.sheet_names) > 1 else source.name
        rows = workbook.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
        if not rows:
            continue
        try:
            layout = find_layout(([str(cell) for cell in row] for row in rows[:HEAD_ROWS]), schema, name, given)
        except MissingColumns as failure:
            if len(failure.found & {"open", "high", "low", "close"}) > 1:
                raise
            failures.append(failure)
            continue
        numbers = range(layout.start + 1, len(rows) + 1)
        tables = laid_out(layout, Origin(name, "row"), numbers, _sheet_column(rows[layout.start :]))
        sheets.append((title, list(tables)))
    if failures and not sheets:
        raise max(failures, key=lambda failure: len(failure.found))
    for title, sheet in sheets:
        by_sheet = len(sheets) > 1 and not re.fullmatch(r"(?i)sheet\s*\d*|(19|20)\d\d", title)
        yield from (replace(table, code=table.code or title) if by_sheet else table for table in sheet)


def _sheet_column(rows: Sequence[Sequence[Any]]) -> Any:
    def column(position: int) -> pa.Array:
        cells = [None if row[position] == "" else row[position] for row in rows]
        # Arrow would take a number among dates for days since 1970.
        if len({type(cell) for cell in cells} - {type(None)}) > 1:
            cells = [None if cell is None else str(cell) for cell in cells]
        return _arrow(cells)

    return column


def _check_workbook_size(content: io.BytesIO, name: str) -> None:
    """A sheet is loaded as a full grid, however few of its cells are filled."""
    with zipfile.ZipFile(content) as archive:
        check_limit(name, sum(info.file_size for info in archive.infolist()), _HELD_WHOLE)
        for member in (member for member in archive.namelist() if member.startswith("xl/worksheets/sheet")):
            with archive.open(member) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner:
                columns = sum((letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1]))
                check_limit(name, columns * int(corner[2]), "cells in a sheet")
