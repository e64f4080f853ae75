"""From a file, a folder, an archive or a URI to the streams of bytes that it holds."""

import bz2
import glob
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
from pyarrow.fs import FileSelector, FileType
from python_calamine import CalamineError

from stocktune.errors import InputError
from stocktune.locations import filesystem, redacted
from stocktune.market.reading.capacity import check_limit
from stocktune.spec import is_uri

TABLE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".pq", ".feather", ".arrow"}
    | {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".zip", ".gz", ".bz2", ".xz", ".zst"}
)
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
}
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_DAMAGE = (
    OSError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    pa.ArrowException,
    CalamineError,
)


@dataclass(frozen=True)
class Source:
    name: str  # as messages show it
    relative: PurePosixPath  # below the folder or archive that was given
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    alone: bool  # named by the user, not found in a folder

    @property
    def is_table(self) -> bool:
        """False for what is plainly something else: hidden files, Excel's locks, documents, scripts."""
        hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in self.relative.parts)
        suffix = self.relative.suffix.lower()
        return self.alone or (not hidden and (not suffix or suffix in TABLE_SUFFIXES))


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turns a library's complaint about a file into a message for the user."""
    try:
        yield
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).split("\n")[0].rstrip(".")
        raise InputError(f"{name}: cannot be read: {cause}. Check the file, or export it again.") from None


def list_sources(location: str) -> list[Source]:
    """The file at `location`, or all the files below it or matched by it, in the order of their names."""
    with explained(redacted(location)):
        sources = _remote_sources(location) if is_uri(location) else _local_sources(Path(location))
    if not sources:
        raise InputError(f"{redacted(location)}: no such file, or an empty folder. Check the path.")
    return sorted(sources, key=lambda source: source.relative.parts)


def _open_local(path: Path) -> IO[bytes]:
    return path.open("rb")


def pattern_matches(pattern: Path) -> tuple[Path, list[Path]]:
    """For a path such as `jpx/*_files/prices.csv`: the deepest folder that exists, and the files matched."""
    base = next(folder for folder in pattern.parents if folder.is_dir())
    # Path.glob would not enter linked folders under "**", as reading a plain folder does.
    names = glob.iglob(str(pattern.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    found = (base / name for name in names)
    return base, sorted(path for path in found if path.is_file())


def _local_sources(root: Path) -> list[Source]:
    if root.is_file():
        return [Source(str(root), PurePosixPath(root.name), partial(_open_local, root), alone=True)]
    if not root.exists():
        base, files = pattern_matches(root)
        return [
            Source(str(path), PurePosixPath(path.relative_to(base)), partial(_open_local, path), alone=False)
            for path in files
        ]

    def fail(error: OSError) -> None:
        raise error

    sources = []
    seen = {root.resolve()}
    for folder, subfolders, names in os.walk(root, onerror=fail, followlinks=True):
        subfolders[:] = [name for name in subfolders if name[0] != "." and Path(folder, name).resolve() not in seen]
        seen.update(Path(folder, name).resolve() for name in subfolders)
        for path in (Path(folder, name) for name in names):
            relative = PurePosixPath(path.relative_to(root))
            sources.append(Source(str(path), relative, partial(_open_local, path), alone=False))
        check_limit(str(root), len(sources), "files")
    return sources


def _remote_sources(uri: str) -> list[Source]:
    files, root = filesystem(uri)
    root = root.rstrip("/")
    if files.get_file_info(root).type == FileType.File:
        name = PurePosixPath(PurePosixPath(root).name)
        return [Source(redacted(uri), name, partial(files.open_input_file, root), alone=True)]
    listing = files.get_file_info(FileSelector(root, recursive=True, allow_not_found=True))
    check_limit(redacted(uri), len(listing), "files")
    paths = [info.path for info in listing if info.type == FileType.File]
    return [
        Source(path, PurePosixPath(path).relative_to(root), partial(files.open_input_file, path), alone=False)
        for path in paths
    ]


def is_within(path: Path, location: str) -> bool:
    """Whether `path` is the file at `location`, under any name, lies in that folder or fits that pattern."""
    if is_uri(location) and not location.startswith("file:"):
        return False
    root = Path(filesystem(location)[1] if is_uri(location) else location).resolve()
    if path.parent.resolve().is_relative_to(root):
        return True
    spellings = (path.absolute(), path.resolve())
    patterns = () if root.exists() else (Path(location).absolute(), root)
    if any(_fits(spelling.parts, pattern.parts) for spelling in spellings for pattern in patterns):
        return True
    return path.exists() and any(
        path.samefile(source.name) for source in _local_sources(root) if Path(source.name).exists()
    )


def _fits(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Whether `pattern_matches` would find this path, which need not exist yet."""
    if not parts or not pattern:
        return not parts and not pattern
    if pattern[0] == "**":
        return _fits(parts, pattern[1:]) or _fits(parts[1:], pattern) or _fits(parts[1:], pattern[1:])
    fits = parts[0] == pattern[0] or fnmatch(parts[0], pattern[0])
    return fits and _fits(parts[1:], pattern[1:])


def first_bytes(source: Source, count: int = 8) -> bytes:
    with source.open() as stream:
        return stream.read(count)


def unpacked(source: Source) -> Iterator[Source]:
    """`source` without its compression, or each member if it is a zip archive. The content decides."""
    with explained(source.name):
        magic = first_bytes(source) if source.is_table else b""
        for start, decompress in _DECOMPRESSORS.items():
            if magic.startswith(start):
                yield replace(source, open=partial(_decompressed, source, decompress))
                return
        if not magic.startswith(b"PK\x03\x04"):
            yield source
            return
        with source.open() as stream, zipfile.ZipFile(stream) as archive:
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # a workbook
                yield source
            else:
                yield from _members(source, archive)


@contextmanager
def _decompressed(source: Source, decompress: Callable[[IO[bytes]], Any]) -> Iterator[IO[bytes]]:
    with source.open() as packed, decompress(packed) as stream:
        yield stream


def _members(source: Source, archive: zipfile.ZipFile) -> Iterator[Source]:
    members = sorted((info for info in archive.infolist() if not info.is_dir()), key=lambda info: info.filename)
    check_limit(source.name, len(members), "files")
    check_limit(source.name, sum(info.file_size for info in members), "bytes unpacked")
    for info in members:
        if info.flag_bits & 1 or info.compress_type not in _ZIP_METHODS:
            raise InputError(f"{source.name}: is encrypted or packed in an unusual way. Unpack it first.")
        alone = source.alone and len(members) == 1
        yield Source(f"{source.name}/{info.filename}", PurePosixPath(info.filename), partial(archive.open, info), alone)
