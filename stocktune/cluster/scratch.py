"""Ray's temporary folder on this machine. When its disk is full Ray stalls, and does not say why."""

import shutil
from pathlib import Path

from ray._private import worker

from stocktune.errors import SearchError

_LEAST_FREE_BYTES = 4 * 2**20  # logs and sockets


def session_folder() -> Path:
    """The connected Ray's own. A private Ray's is removed even after `kill -9`."""
    return Path(worker._global_node.get_session_dir_path())


def require_room(folder: Path) -> None:
    if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
        raise disk_full(folder)


def disk_full(folder: Path | str) -> SearchError:
    return SearchError(
        f"{folder}: the disk that holds Ray's temporary files is full. Make room on it, then run "
        '"stocktune resume", or the search again if it made no run.'
    )
