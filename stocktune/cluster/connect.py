"""The one way in to Ray: a private instance on this machine, or a cluster that is already running."""

import errno
import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray

from stocktune.cluster.embedded import embedded_options
from stocktune.cluster.environment import set_environment
from stocktune.cluster.joining import joining_options
from stocktune.cluster.scratch import disk_full, session_folder
from stocktune.cluster.signals import uninterrupted
from stocktune.cluster.slots import check_local
from stocktune.errors import InputError
from stocktune.spec import ResourceSpec

# Ray notices a dead node after 15 s to a minute. Waiting for that tells its trials from those that crashed.
_AWAIT_CAUSE_OF_DEATH = {"RAY_timeout_ms_task_wait_for_death_info": "90000"}

_log = logging.getLogger(__name__)


@contextmanager
def connected(resources: ResourceSpec, shared_bytes: int) -> Iterator[None]:
    """Connects this process to Ray for the length of the block.

    Without `resources.address`, Ray is started on loopback with room for `shared_bytes` of shared data,
    and nothing of it outlives the block. Its workers inherit this process's environment variables.
    With an address, the cluster is joined and then left running.
    """
    if ray.is_initialized():
        raise InputError(
            "This process is already connected to Ray. Call ray.shutdown() first, "
            "and give the search an address if it should run on that cluster."
        )
    check_local(resources)
    with ExitStack() as session:
        # Ray prints news of lost workers whatever its log level. The search reports those in its own words.
        session.enter_context(patch("ray._private.worker.print_to_stdstream", _log_quietly))
        set_environment(session, {"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT")})  # Ray sets it
        if threading.current_thread() is threading.main_thread():
            _keep_sigterm_handler(session)
        with uninterrupted(), ExitStack() as startup:  # a half-started Ray can crash the process
            set_environment(startup, _AWAIT_CAUSE_OF_DEATH)
            if resources.address is None:
                options = embedded_options(resources, shared_bytes, session, startup)
            else:
                options = joining_options(resources.address, startup)
            session.callback(uninterrupted()(ray.shutdown))
            # The hook that is skipped would upload the working folder when run under `uv run`.
            ray.init(**options, log_to_driver=False, logging_level=logging.ERROR, _skip_env_hook=True)
        folder = session_folder()
        try:
            yield
        except OSError as error:
            if error.errno == errno.ENOSPC and str(error.filename).startswith(str(folder)):
                raise disk_full(folder) from None
            raise


def _log_quietly(news: dict[str, Any], ignore_prefix: bool) -> None:
    _log.debug("Ray: %s", "\n".join(news["lines"]))


def _keep_sigterm_handler(session: ExitStack) -> None:
    """Ray would replace the handler with one that dumps a stack. The caller's stays; by default we unwind."""
    session.enter_context(patch("ray._private.utils.set_sigterm_handler"))
    session.enter_context(patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True))
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        session.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _unwind))


def _unwind(number: int, frame: object) -> None:
    raise SystemExit(128 + number)
