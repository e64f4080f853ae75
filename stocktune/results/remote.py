"""A run kept at a URI: written locally, and uploaded in consistent snapshots as it grows."""

import logging
import sqlite3
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

import pyarrow.fs

from stocktune.errors import InputError, SearchError
from stocktune.locations import explained, filesystem, redacted
from stocktune.results.schema import FILE_NAME

_CURE = "Check the bucket's name, the network and your credentials."
_PAUSES_BEFORE_READING = (0, 0.2, 1)  # seconds, for each attempt

_log = logging.getLogger(__name__)


def exists(uri: str) -> bool:
    """Whether there is a run at `uri`."""
    storage, path = _run_file(uri)
    try:
        found = storage.get_file_info(path).is_file
    except OSError as error:
        raise InputError(f"{redacted(uri)}: cannot be reached: {explained(error, uri)}. {_CURE}") from None
    if not found and storage.type_name == "s3":
        bucket = path.partition("/")[0]
        with suppress(OSError):  # keys that are limited to a prefix may not ask
            if storage.get_file_info(bucket).type == pyarrow.fs.FileType.NotFound:
                raise InputError(f"{redacted(uri)}: there is no bucket {bucket}. Create it, or correct its name.")
    return found


def download(uri: str, folder: Path) -> None:
    """Makes `folder` a local copy of the run at `uri`, which a search may still be writing."""
    if not exists(uri):
        raise InputError(f"{redacted(uri)}: there is no run here. Give the URI that the search had as --out.")
    storage, path = _run_file(uri)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        copy = Path(scratch, FILE_NAME)
        # The size is asked for first, so a snapshot that arrives in between is cut short or refused.
        for pause in _PAUSES_BEFORE_READING:
            time.sleep(pause)
            try:
                # One read is one request, so its bytes all come from one snapshot.
                with storage.open_input_file(path) as source:
                    copy.write_bytes(source.read_buffer(source.size()))
            except OSError as error:
                problem = f"cannot be read: {explained(error, uri)}. {_CURE}"
                continue
            if _is_whole(copy):
                copy.replace(folder / FILE_NAME)
                return
            problem = f"{FILE_NAME} is damaged, or is not a run. Restore it from another copy."
    raise InputError(f"{redacted(uri)}: {problem}")


class Uploader:
    """Keeps the run at `uri` up to date with the one in `folder`, which must already hold its store.

    Uploads on entry, then every `interval` seconds in which it changed, and on exit. If that last upload
    fails, the error names `folder`, which must then be kept.
    """

    def __init__(self, folder: Path, uri: str, interval: float = 15.0) -> None:
        self._source, self._uri, self._interval = folder.absolute() / FILE_NAME, uri, interval
        self._storage, self._target = _run_file(uri)
        self._uploaded: object = None
        self.is_current = False  # once the last upload has succeeded
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="uploader", daemon=True)

    def __enter__(self) -> Self:
        if problem := self._upload():
            raise InputError(f"{redacted(self._uri)}: cannot write the run here: {problem}. {_CURE}")
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._thread.join()
        if problem := self._upload():
            raise SearchError(
                f"{redacted(self._uri)}: the last upload failed: {problem}. "
                f"The whole run is in {self._source.parent}: "
                f'"stocktune resume {redacted(self._uri)}" on this machine uploads it.'
            )
        self.is_current = True

    def _follow(self) -> None:
        while not self._stop.wait(self._interval):
            if self._version() != self._uploaded and (problem := self._upload()):
                _log.warning("%s: an upload failed and will be tried again: %s.", redacted(self._uri), problem)

    def _version(self) -> list[tuple[int, int] | None]:
        return [_stamp(self._source), _stamp(self._source.with_name(f"{FILE_NAME}-wal"))]

    def _upload(self) -> str | None:
        """Returns what went wrong, if anything."""
        version = self._version()
        try:
            with (
                tempfile.TemporaryDirectory(dir=self._source.parent) as scratch,
                ThreadPoolExecutor(1) as uninterrupted,
            ):
                snapshot = Path(scratch, FILE_NAME)
                _back_up(self._source, snapshot)
                # Ctrl-C in this thread would close the stream, and so publish what it held by then.
                uninterrupted.submit(self._replace_with, snapshot).result()
        except (OSError, sqlite3.Error) as error:
            return explained(error, self._uri)
        self._uploaded = version
        return None

    def _replace_with(self, snapshot: Path) -> None:
        # An object store shows nothing of a file until it is closed; a file system needs a rename.
        renames = self._storage.type_name not in ("s3", "gcs")
        written = f"{self._target}.part" if renames else self._target
        if renames:
            self._storage.create_dir(self._target.rpartition("/")[0])
        # Not pyarrow's copy_files, which ignores an error on closing the stream.
        with pyarrow.memory_map(str(snapshot)) as source, self._storage.open_output_stream(written) as target:
            target.write(source.read_buffer())
        if renames:
            self._storage.move(written, self._target)


def _run_file(uri: str) -> tuple[pyarrow.fs.FileSystem, str]:
    storage, path = filesystem(uri)
    return storage, f"{path.rstrip('/')}/{FILE_NAME}"


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return (status.st_mtime_ns, status.st_size) if status.st_size else None


def _back_up(source: Path, snapshot: Path) -> None:
    with (
        closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", uri=True)) as store,
        closing(sqlite3.connect(snapshot)) as copy,
    ):
        copy.execute("PRAGMA synchronous = OFF")
        store.backup(copy)  # in one step, so in one read transaction, which the writer need not wait for
        copy.execute("PRAGMA journal_mode = DELETE")


def _is_whole(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as copy:
            return path.stat().st_size > 0 and copy.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.DatabaseError:
        return False
