"""Where a search writes: the run's own folder, or for a URI a local copy that outlives a kill."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import platformdirs

from stocktune.errors import InputError
from stocktune.locations import redacted
from stocktune.results import remote
from stocktune.results.reader import open_run, read_meta
from stocktune.results.schema import FILE_NAME
from stocktune.results.store import LOCK_NAME, Store, locked, writing
from stocktune.spec import is_uri


@dataclass
class WorkingCopy:
    folder: Path
    uri: str | None = None
    is_ahead: bool = False  # of the run at the URI

    @contextmanager
    def store(self, new_meta: Mapping[str, Any] | None = None) -> Iterator[Store]:
        """The store, uploaded as it changes if the run has a URI. With `new_meta`, a new one."""
        if self.uri and new_meta:
            self._clear()
        with writing(self.folder, new_meta, self.uri and redacted(self.uri)) as store:
            if not self.uri:
                yield store
                return
            if not self.is_ahead:
                store.set_meta(copy=secrets.token_hex(8))
            uploader = remote.Uploader(self.folder, self.uri)
            try:
                with uploader:
                    self.is_ahead = True
                    yield store
            finally:
                self.is_ahead = self.is_ahead and not uploader.is_current

    def catch_up(self) -> None:
        """Gets the run at the URI. If that is a snapshot of the copy here, it is this that is uploaded."""
        assert self.uri
        self.is_ahead = (self.folder / FILE_NAME).exists()  # until the URI is known to hold more
        fetched = self.folder / "fetched"
        remote.download(self.uri, fetched)
        if self.is_ahead and _copy_name(self.folder) == _copy_name(fetched):
            with self.store():
                return
        self._clear(fetched.name)
        (fetched / FILE_NAME).rename(self.folder / FILE_NAME)

    def _clear(self, *kept: str) -> None:
        self.is_ahead = False
        for path in sorted(self.folder.iterdir()):  # the store before its log, without which it is not whole
            if path.name not in (LOCK_NAME, *kept):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def working_copy(out: str, is_new: bool) -> Iterator[WorkingCopy]:
    """Locks the run at `out` against other searches on this machine."""
    if not is_uri(out):
        folder = Path(out).parent if Path(out).name == FILE_NAME else Path(out)
        with locked(folder):
            yield WorkingCopy(folder)
        return
    uri = out.removesuffix(f"/{FILE_NAME}")
    cache = Path(os.environ.get("STOCKTUNE_CACHE") or platformdirs.user_cache_dir("stocktune"))
    name = sha256(redacted(uri).rstrip("/").encode()).hexdigest()[:16]
    copy = WorkingCopy(cache / "uploads" / name, uri)
    with locked(copy.folder, redacted(uri)):
        try:
            if not is_new:
                copy.catch_up()
            yield copy
        finally:
            if not copy.is_ahead:
                shutil.rmtree(copy.folder, ignore_errors=True)


def _copy_name(folder: Path) -> str | None:
    with suppress(InputError), closing(open_run(folder)) as connection:
        return read_meta(connection, "copy")
    return None
