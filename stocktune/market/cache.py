"""Prepared arrays kept on disk, so that the same data is not prepared twice."""

import json
import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs
import xxhash

MAX_BYTES = 8 * 2**30
_ALIGNMENT = 64
_ABANDONED_SECONDS = 3600

Arrays = dict[str, np.ndarray]


def cached(key: str, build: Callable[[], Arrays]) -> Arrays:
    """What `build` returns, read-only, from disk when this key and this code have built it before.

    The arrays may have any dtype but object. A cache that cannot be read or written only costs time.
    """
    folder = Path(os.environ.get("STOCKTUNE_CACHE") or platformdirs.user_cache_dir("stocktune"))
    path = folder / f"{xxhash.xxh3_128_hexdigest(f'{_source_digest()}:{key}'.encode())}.arrays"
    with suppress(OSError, ValueError):
        return _load(path)
    arrays = {name: np.asarray(array, order="C").view() for name, array in build().items()}
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise TypeError(f'Cannot cache "{name}": it holds Python objects.')
        array.flags.writeable = False
    with suppress(OSError, ValueError):
        if _make_room(folder, sum(array.nbytes for array in arrays.values())):
            _store(path, arrays)
            return _arrays(np.memmap(path, mode="r").data)  # such pages can be given back when memory is short
    return arrays


@cache
def _source_digest() -> str:
    digest = xxhash.xxh3_128()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _store(path: Path, arrays: Arrays) -> None:
    """One file: the arrays, a JSON index, the index's length, and a checksum of all that."""
    partial = path.with_name(f"{path.stem}.{uuid.uuid4().hex}.partial")
    digest = xxhash.xxh3_128(path.name.encode())
    index = []
    try:
        with partial.open("wb") as file:

            def write(content: bytes | memoryview) -> None:
                file.write(content)
                digest.update(content)

            for name, array in arrays.items():
                write(bytes(-file.tell() % _ALIGNMENT))
                index.append((name, array.dtype.str, array.shape, file.tell()))
                write(array.reshape(-1).view(np.uint8).data)
            listing = json.dumps(index).encode()
            write(listing + len(listing).to_bytes(8))
            file.write(digest.digest())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _load(path: Path) -> Arrays:
    content = np.memmap(path, mode="r").data
    digest = xxhash.xxh3_128(path.name.encode())
    digest.update(content[:-16])
    if digest.digest() != bytes(content[-16:]):
        raise ValueError(f"{path} is damaged")
    with suppress(OSError):
        os.utime(path)
    return _arrays(content)


def _arrays(content: memoryview) -> Arrays:
    index = json.loads(bytes(content[-24 - int.from_bytes(content[-24:-16]) : -24]))
    return {name: np.ndarray(shape, dtype, content, offset) for name, dtype, shape, offset in index}


def _make_room(folder: Path, needed: int) -> bool:
    """Drops the least recently used entries until `needed` bytes fit, unless they never could."""
    if needed > MAX_BYTES:
        return False
    folder.mkdir(parents=True, exist_ok=True)
    entries = []
    # The user may have named a folder that holds other things: only our own kind of name is touched.
    for path in folder.glob("[0-9a-f]" * 32 + ".*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            if path.suffix == ".arrays":
                entries.append((status.st_mtime_ns, status.st_size, path))
            elif path.suffix == ".partial" and time.time() - status.st_mtime > _ABANDONED_SECONDS:
                path.unlink()
    for _, size, path in sorted(entries, reverse=True):
        needed += size
        if needed > MAX_BYTES:
            path.unlink(missing_ok=True)
    return True
