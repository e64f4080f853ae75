"""CSV and its relatives, read block by block so that memory does not hold a large file twice."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from stocktune.errors import InputError
from stocktune.market.reading.capacity import LIMITS, check_limit
from stocktune.market.reading.headers import Layout, MissingColumns, Schema, find_layout
from stocktune.market.reading.sources import Source
from stocktune.market.reading.table import Origin, Table, laid_out

HEAD_ROWS = 100
_BLOCK = 2**24
_SAMPLE = 2**15
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp932", "cp1252"]
_DELIMITERS = ",\t;| "
# A spreadsheet that expected another delimiter saves each line as one cell.
_ONE_CELL = re.compile(r'(?m)^"((?:[^"\n]|"")*+)"$')


def read_delimited(source: Source, schema: Schema, given: Iterable[str]) -> Iterator[Table]:
    blocks = _blocks(source)
    block = next(blocks, "").lstrip("\ufeff")
    if not block.strip(_DELIMITERS + '\n"'):
        return
    if all(map(_ONE_CELL.fullmatch, block[:_SAMPLE].split("\n", 2)[:2])):
        block, blocks = _unquoted(block), map(_unquoted, blocks)
    *head, rest = block.split("\n", HEAD_ROWS)
    longest = max(head or [rest], key=len)
    check_limit(source.name, len(longest), "characters in a line")
    check_limit(source.name, max(map(longest.count, _DELIMITERS[:-1])) + 1, "columns")
    layout, header_delimiter = _header(head or [rest], schema, source.name, given)
    # Some vendors part the header with tabs and the rows with commas.
    body = head[layout.start :]
    full = (d for d in header_delimiter + _DELIMITERS[:-1] if any(line.count(d) >= _last(layout) for line in body))
    origin = Origin(source.name, "line", next(full, header_delimiter))
    first_line = layout.start + 1
    block = block[sum(len(line) + 1 for line in head[: layout.start]) :]
    while block:
        yield from _parse(block, first_line, layout, origin)
        first_line += block.count("\n")
        block = next(blocks, "")


def _unquoted(block: str) -> str:
    return _ONE_CELL.sub(lambda line: line[1].replace('""', '"'), block)


def _last(layout: Layout) -> int:
    return max(max(positions.values()) for positions in layout.groups.values())


def _blocks(source: Source) -> Iterator[str]:
    """The file's text in whole lines."""
    with source.open() as stream:
        sample = stream.read(_SAMPLE)
        _check_size(source.name, sample, iter(lambda: stream.read(2**20), b""))
    if len(sample) == _SAMPLE and (end := sample.rfind(b"\n")) > 0:  # end on a whole character
        sample = sample[: end - 1 if end % 2 and not sample[end - 1] else end]
    encoding = "utf_8"
    if not sample.isascii() or b"\0" in sample:
        match = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0).best()
        encoding = match.encoding if match else encoding
    with source.open() as stream, io.TextIOWrapper(stream, encoding, errors="replace") as text:
        while block := text.read(_BLOCK):
            block += text.readline(LIMITS["characters in a line"])
            for _ in range(HEAD_ROWS):  # a quoted cell may span lines
                if '"' not in block or block.count('"') % 2 == 0:
                    break
                block += text.readline(LIMITS["characters in a line"])
            yield block if block.endswith("\n") else block + "\n"


def _check_size(name: str, sample: bytes, chunks: Iterator[bytes]) -> None:
    size, lines, line_length = len(sample), sample.count(b"\n"), 0
    for chunk in chunks:
        size += len(chunk)
        lines += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        line_length = 0 if b"\n" in chunk or b"\r" in chunk else line_length + len(chunk)
        check_limit(name, size, "bytes unpacked")
        check_limit(name, lines, "rows")
        check_limit(name, line_length, "characters in a line")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def _header(lines: Sequence[str], schema: Schema, name: str, given: Iterable[str]) -> tuple[Layout, str]:
    top = "".join(lines[:5])
    failures = []
    for delimiter in sorted(_DELIMITERS, key=lambda d: (d == " ", -top.count(d))):
        try:
            return find_layout((_cells(line, delimiter) for line in lines), schema, name, given), delimiter
        except MissingColumns as failure:
            if delimiter != " ":  # any sentence splits at its spaces
                failures.append(failure)
    raise max(failures, key=lambda failure: len(failure.found))


def _parse(block: str, first_line: int, layout: Layout, origin: Origin) -> Iterator[Table]:
    delimiter = origin.delimiter
    if delimiter == " ":
        block = re.sub(r"(?m)^ +| +$| +(?= )", "", block)
    elif f'{delimiter} "' in block[:_SAMPLE]:
        block = re.sub(f'{re.escape(delimiter)} +"', f'{delimiter}"', block)
    widths = [len(_cells(line, delimiter)) for line in block[:_SAMPLE].split("\n", 9)[:9]]
    width = max(sorted(widths)[len(widths) // 2], _last(layout) + 1)
    named = len(layout.headers)
    used = {position for positions in layout.groups.values() for position in positions.values()}
    wanted = [str(position) for position in sorted({*used, *range(named, width)})]
    odd: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    content = block.encode()
    cells = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(
            column_names=list(map(str, range(width))), use_threads=False, block_size=len(content) + 1
        ),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(wanted, pa.string()),
            include_columns=wanted,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    count = cells.num_rows + len(odd)
    if '"' in block and count < block.count("\n"):
        _refuse_open_quote(block, first_line, origin)
    numbers: range | np.ndarray = range(first_line, first_line + count)
    if odd:
        numbers = np.delete(np.arange(first_line, first_line + count, dtype=np.int32), list(odd))
    for position in range(named, width):
        for row in np.flatnonzero(cells[str(position)].is_valid()):
            _refuse_surplus([cells[str(position)][row].as_py()], numbers[row], layout, origin)
    yield from laid_out(layout, origin, numbers, lambda position: cells[str(position)].combine_chunks())
    if odd:
        yield from _ragged({first_line + row: text for row, text in odd.items()}, layout, origin)


def _ragged(lines: dict[int, str], layout: Layout, origin: Origin) -> Iterator[Table]:
    """Lines with more or fewer cells than the rest: footers, and rows that omit empty cells at the end."""
    rows = [_cells(line, origin.delimiter) for line in lines.values()]
    for number, row in zip(lines, rows, strict=True):
        _refuse_surplus(row[len(layout.headers) :], number, layout, origin)

    def column(position: int) -> pa.Array:
        return pa.array([row[position] or None if position < len(row) else None for row in rows], pa.string())

    yield from laid_out(layout, origin, np.array(list(lines), np.int32), column)


def _refuse_surplus(cells: Sequence[str], line: int, layout: Layout, origin: Origin) -> None:
    if any(re.fullmatch(r"[\d.,eE+-]*\d", cell.strip()) for cell in cells):
        raise InputError(
            f"{origin.name}, line {line}: more cells than the header's {len(layout.headers)}. "
            "Put quotes around any number or name that holds the separator, or add the missing header."
        )


def _refuse_open_quote(block: str, first_line: int, origin: Origin) -> None:
    """A quote that is never closed would swallow the rows after it."""
    opened = None
    for number, line in enumerate(block.split("\n"), first_line):
        if line.count('"') % 2:
            opened = number if opened is None else None
        elif opened is not None and line.count(origin.delimiter) > 3:
            break
    if opened is not None:
        raise InputError(f'{origin.name}, line {opened}: a quote (") is opened and not closed. Remove or close it.')
