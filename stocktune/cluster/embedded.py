"""A Ray for one search on this machine: on loopback, silent to the outside, and no more than Tune needs.

Ray has no options for most of this, so its start-up is patched while it runs. That is why the project
pins Ray's minor version, and why the tests watch the processes and sockets that result.
"""

import secrets
import shlex
import shutil
import site
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any
from unittest.mock import patch

import psutil
from ray._private import services
from ray._private.node import Node
from ray._private.utils import estimate_available_memory
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from stocktune.cluster.environment import set_environment
from stocktune.cluster.scratch import require_room
from stocktune.cluster.signals import uninterrupted
from stocktune.cluster.slots import local_cpus
from stocktune.errors import InputError
from stocktune.spec import ResourceSpec

_ROOM_BYTES = 512 * 2**20  # for models and predictions in flight; untouched pages cost nothing
_LONGEST_TEMP_FOLDER = 20  # Ray's sockets lie 80 characters deeper, and a socket's path may have 103

# The dashboard (which is what asks cloud metadata addresses), the autoscaler and the log forwarder.
_UNUSED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")

# A shell whose input closes when this process is killed. It then removes the temporary folder, its $0.
_SWEEPER = 'read line; sleep 2; rm -rf -- "$0"'
# The raylet starts two agents, each with a pipe that closes when the raylet dies, as it does if this process
# is killed. In place of the metrics agent, a shell only waits for that.
_IDLE_AGENT = "/bin/sh -c 'read line'"
# The runtime environment agent would linger for a minute, trying to report the death.
_WATCHED = 'exec 3<&0; (read line <&3; kill -9 $$) & exec "$@"'
_WATCHED_FLAG = "--runtime_env_agent_command="
# Or the raylet waits for the metrics agent to announce them.
_NO_PORTS = ("--dashboard_agent_listen_port=-1", "--metrics_agent_port=-1", "--metrics_export_port=-1")
_SYSTEM_CONFIG = {
    "enable_pipe_based_agent_to_parent_health_check": True,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
}


def embedded_options(
    resources: ResourceSpec, shared_bytes: int, session: ExitStack, startup: ExitStack
) -> dict[str, Any]:
    """Prepares this process and returns the arguments for `ray.init`.

    `startup` undoes what only Ray's own processes should see; `session` clears up after `ray.shutdown`.
    """
    free = estimate_available_memory()
    if shared_bytes + _ROOM_BYTES > free:
        raise InputError(
            f"The prepared data takes {shared_bytes / 1e9:.1f} GB, too much for this machine's "
            f"{free / 1e9:.1f} GB of free memory. Use fewer days (--start) or a larger machine."
        )
    folder = session.enter_context(_temporary_folder())

    # A token for this search alone keeps out the machine's other users. Ray caches the last one it read.
    session.callback(AuthenticationTokenLoader.instance().reset_cache)
    set_environment(
        session,
        {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ADDRESS": None,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        },
    )
    AuthenticationTokenLoader.instance().reset_cache()
    # The variable above was read when Ray was imported.
    session.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))

    # With this file in HOME, no part of Ray asks which cloud it is in.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    set_environment(
        startup,
        {
            "PYTHONUSERBASE": site.getuserbase(),  # or `pip install --user` would move with HOME
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE": "1",  # a file stands in for too small a /dev/shm
            "RAY_JOB_CONFIG_JSON_ENV_VAR": None,
            "RAY_REDIS_ADDRESS": None,
        },
    )
    _manage_processes(folder, session, startup)
    # Tune gives its actors a variable that only Lightning reads. With it they cannot take over the workers
    # that Ray has already started.
    session.enter_context(patch.dict("ray.tune.execution.class_cache.DEFAULT_ENV_VARS", clear=True))
    return {
        "address": "local",
        "num_cpus": resources.cpus or local_cpus(),
        "num_gpus": None if resources.gpus_per_trial else 0,
        "object_store_memory": shared_bytes + _ROOM_BYTES,
        "_memory": free - shared_bytes,
        "include_dashboard": False,
        "_temp_dir": str(folder),
        "_system_config": dict(_SYSTEM_CONFIG),
    }


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    try:
        usual = tempfile.gettempdir()
    except FileNotFoundError:  # Python could write to none of its candidates
        usual = "/tmp"
    parent = Path(usual if len(usual) <= _LONGEST_TEMP_FOLDER else "/tmp")
    require_room(parent)
    folder = Path(tempfile.mkdtemp(prefix="ray-", dir=parent))
    quiet: dict[str, Any] = {"stdout": DEVNULL, "stderr": DEVNULL, "start_new_session": True}
    with Popen(["/bin/sh", "-c", _SWEEPER, folder], stdin=PIPE, **quiet) as sweeper:
        try:
            yield folder
        finally:
            with uninterrupted():
                shutil.rmtree(folder, ignore_errors=True)
                sweeper.kill()


def _manage_processes(folder: Path, session: ExitStack, startup: ExitStack) -> None:
    """Leaves out the helpers that a search does not use, and ends the rest, even after a failed start."""
    start_process = services.start_ray_process
    started: list[psutil.Process] = []

    def start_and_record(command: list[str], *args: Any, **kwargs: Any) -> Any:
        is_raylet = command[0] == services.RAYLET_EXECUTABLE
        service = start_process(_lean_raylet(command) if is_raylet else command, *args, **kwargs)
        started.append(psutil.Process(service.process.pid))
        if is_raylet:
            _await_agent(folder)
        return service

    startup.enter_context(patch.object(services, "start_ray_process", start_and_record))
    for service in _UNUSED_SERVICES:
        startup.enter_context(patch.object(Node, service))
    session.enter_context(patch.object(Node, "kill_all_processes"))
    session.callback(_end, started)


def _lean_raylet(command: list[str]) -> list[str]:
    (agent,) = (flag.removeprefix(_WATCHED_FLAG) for flag in command if flag.startswith(_WATCHED_FLAG))
    return [
        *command,  # of a flag given twice, the last counts
        f"--dashboard_agent_command={_IDLE_AGENT}",
        f"{_WATCHED_FLAG}{shlex.join(['/bin/sh', '-c', _WATCHED, 'sh'])} {agent}",
        *_NO_PORTS,
    ]


def _await_agent(folder: Path) -> None:
    """The raylet is ready once its agent has a port. Ray would look for that only once a second."""
    deadline = time.monotonic() + 3
    while not any(folder.glob("session_*/runtime_env_agent_port*")) and time.monotonic() < deadline:
        time.sleep(0.02)


@uninterrupted()
def _end(services_started: list[psutil.Process]) -> None:
    """Kills Ray's services and their workers. None has anything to save, and asking nicely takes a second."""
    doomed = []
    for service in services_started:
        with suppress(psutil.NoSuchProcess):
            service.suspend()  # so that it starts no worker that we miss
            doomed += [*service.children(recursive=True), service]
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    # Killed workers are orphans, which stay listed until init collects them, and in a container it may never.
    deadline = time.monotonic() + 10
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)
    psutil.wait_procs(services_started, timeout=1)
    services_started.clear()
