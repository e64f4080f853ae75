"""Tables as CSV, JSON, Markdown and Parquet, in which users' text stays text."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stocktune.errors import InputError
from stocktune.results.schema import FILE_NAME

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^-\d+(\.\d*)?([eE][+-]?\d+)?$"
# An underscore inside a word means nothing in Markdown.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_JSON_CHUNK_ROWS = 100_000


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Writes `frame` in the format that the suffix names. The file appears whole or not at all."""
    path = table_path(path)
    with replacing(path) as file:
        WRITERS[path.suffix.lower()](frame, file)


def table_path(path: str | os.PathLike[str]) -> Path:
    """`path`, if a table can go there. Call it before long work."""
    return destination(path, tuple(WRITERS))


def destination(location: str | os.PathLike[str], suffixes: tuple[str, ...]) -> Path:
    path = Path(location).expanduser()
    if path.name.lower() in (FILE_NAME, f"{FILE_NAME}-wal", f"{FILE_NAME}-shm"):
        raise InputError(f"{location}: this is a run's own file. Choose another name.")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{location}: the name should end in {' or '.join(suffixes)}.")
    if not os.path.isdir(path.parent):  # noqa: PTH112 (Path.is_dir raises where access is denied)
        raise InputError(f"{location}: there is no local folder {path.parent}. Create it first.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    partial = path.with_name(f".stocktune-{os.urandom(6).hex()}.part")
    try:
        file = partial.open("xb")
        try:
            with file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write the file: {error.strerror or error}.") from None


def write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    import pyarrow.csv

    table = _as_arrow(frame)
    columns, quoted = [], table.num_columns == 1  # unquoted, an empty cell would be a blank line
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            distinct = pc.unique(column)  # codes repeat, so a long column is searched once for each
            quoted = quoted or bool(pc.any(pc.match_substring_regex(distinct, '[",\r\n]')).as_py())
            if not (safe := _spreadsheet_safe(distinct)).equals(distinct):
                column = safe.take(pc.index_in(column, distinct))
        columns.append(column)
    header = io.StringIO()
    csv.writer(header).writerow(_spreadsheet_safe(pa.array(table.column_names, pa.string())).to_pylist())
    file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=65_536, quoting_style="needed" if quoted else "none"
    )
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)


def write_parquet(frame: pd.DataFrame, file: BinaryIO) -> None:
    import pyarrow.parquet

    pyarrow.parquet.write_table(_as_arrow(frame), file)


def write_json(frame: pd.DataFrame, file: BinaryIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=as_text).encode
    file.write(b"[")
    for first in range(0, len(frame), _JSON_CHUNK_ROWS):
        columns = {str(name): cells(each) for name, each in frame[first : first + _JSON_CHUNK_ROWS].items()}
        if "params" in columns:
            columns["params"] = [_as_object(params) for params in columns["params"]]
        rows = (encode(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True))
        file.write(((",\n" if first else "\n") + ",\n".join(rows)).encode())
    file.write(b"\n]\n" if len(frame) else b"]\n")


def write_markdown(frame: pd.DataFrame, file: BinaryIO) -> None:
    def escaped(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.0f}"
        return _MARKUP.sub(r"\\\g<0>", printable(as_text(value) or ""))

    columns = [
        [escaped(name), "---:" if pd.api.types.is_numeric_dtype(each) else "---", *map(escaped, cells(each))]
        for name, each in frame.items()
    ]
    file.writelines(f"| {' | '.join(row)} |\n".encode() for row in zip(*columns, strict=True))


WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    ".csv": write_csv,
    ".json": write_json,
    ".md": write_markdown,
    ".markdown": write_markdown,
    ".parquet": write_parquet,
}


def cells(column: pd.Series) -> list[Any]:
    """Plain Python values, with None for whatever is missing or infinite."""
    if column.dtype.kind == "M":
        return _dated(column).to_pylist()
    if column.dtype == np.float32:
        column = pd.Series(column.to_numpy().astype(str).astype(float))  # 0.1, not 0.10000000149
    values = column.to_numpy(object, na_value=None).tolist()
    if column.dtype == object:
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
    return [None if isinstance(value, float) and not math.isfinite(value) else value for value in values]


def as_text(value: Any) -> str | None:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, bytes):
        return value.hex()
    return None if value is None else str(value)


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out so that they cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(" " if each.isspace() else each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _as_object(params: Any) -> Any:
    try:
        return json.loads(params, parse_constant=lambda _: None) if params[0] == "{" else params
    except (TypeError, ValueError, LookupError):
        return params


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    def converted(column: pd.Series) -> pa.Array:
        if column.dtype.kind == "M":
            return _dated(column)
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith(("mixed", "bytes", "empty")):
            return pa.array([as_text(value) for value in cells(column)], pa.string())
        return pa.array(column, from_pandas=True)

    return pa.table([converted(each) for _, each in frame.items()], names=[str(name) for name in frame])


def _dated(column: pd.Series) -> pa.Array:
    """Dates, unless there are times of day to keep."""
    moments = pa.array(column, from_pandas=True)
    days = moments.cast(pa.date32())
    return days if moments.type.tz is None and days.cast(moments.type).equals(moments) else moments


def _spreadsheet_safe(texts: pa.Array) -> pa.Array:
    """An apostrophe before any text that a spreadsheet would run as a formula."""
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)
