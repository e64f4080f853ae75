"""Joining a running cluster as a driver, with quick answers where Ray would retry for minutes."""

import json
import os
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc
from ray._private import ray_constants, services
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.grpc_utils import init_grpc_channel
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.core.generated.gcs_service_pb2 import GetAllNodeInfoRequest
from ray.core.generated.gcs_service_pb2_grpc import NodeInfoGcsServiceStub
from ray.exceptions import AuthenticationError

import stocktune
from stocktune.cluster.environment import set_environment
from stocktune.errors import InputError
from stocktune.locations import redacted

# How workers get the driver's own stocktune, whatever version they have installed, or none.
CODE_ENVIRONMENT = {"py_modules": [str(Path(stocktune.__file__).parent)], "excludes": ["__pycache__"]}
JOB_MARK = "stocktune"  # the metadata key of jobs that `submit` sent
TOKEN_CURE = "Copy ~/.ray/auth_token from the head node, or set RAY_AUTH_TOKEN to its contents."

_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_TIMEOUT_SECONDS = 5
_FROM_ELSEWHERE = (
    "From another machine, use `stocktune submit --address http://HOST:8265` for a new search. "
    "To resume one, log in to the head node and give --address auto."
)


def joining_options(address: str, startup: ExitStack) -> dict[str, Any]:
    """Checks that the cluster at `address` will have us, and returns the arguments for `ray.init`."""
    address = _resolved(address)
    _check_reachable(address)
    _check_welcome(address)
    job = json.loads(os.environ.get(_JOB_CONFIG, "{}"))
    if JOB_MARK in job.get("metadata", {}):
        # Workers would inherit the job's uploaded data, and need only its code.
        job["runtime_env"] = {"py_modules": job["runtime_env"]["py_modules"]}
        set_environment(startup, {_JOB_CONFIG: json.dumps(job)})
    if job.get("runtime_env", {}).get("py_modules"):
        return {"address": address}
    return {"address": address, "runtime_env": dict(CODE_ENVIRONMENT)}


def _resolved(address: str) -> str:
    """`address` as HOST:PORT. Left to Ray, "local" or "" would start an unprotected instance."""
    if address == "auto":
        try:
            address = services.get_ray_address_from_environment("auto", None)
        except ConnectionError:
            raise InputError(
                "--address auto: no Ray cluster is running on this machine. "
                "Start one with `ray start --head`, or leave out --address to search here."
            ) from None
    if "://" in address:
        raise InputError(
            f"--address {redacted(address)}: a search joins a cluster from one of its nodes, at HOST:PORT or "
            f"auto. {_FROM_ELSEWHERE}"
        )
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise InputError(f'--address should be HOST:PORT, such as 10.0.0.1:6379, or auto; got "{address}".')
    return address


def _check_reachable(address: str) -> None:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _TIMEOUT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"--address {address}: cannot reach a Ray cluster there ({reason}). "
            "Check that the head node is up, and give the address that `ray start --head` printed."
        ) from None


def _check_welcome(address: str) -> None:
    # Asked directly, because Ray's own client retries for 40 s and logs to the terminal meanwhile.
    AuthenticationTokenLoader.instance().reset_cache()
    wrong_token = InputError(f"--address {address}: the cluster's token is missing or wrong. {TOKEN_CURE}")
    try:
        ensure_token_if_auth_enabled(create_token_if_missing=False)
        with init_grpc_channel(address, ray_constants.GLOBAL_GRPC_OPTIONS) as channel:
            reply = NodeInfoGcsServiceStub(channel).GetAllNodeInfo(GetAllNodeInfoRequest(), _TIMEOUT_SECONDS)
    except AuthenticationError:
        raise wrong_token from None
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.UNAUTHENTICATED:
            raise wrong_token from None
        raise InputError(
            f"--address {address}: what answers there is not a Ray head. Give its port, usually 6379; "
            "8265 is for `stocktune submit`."
        ) from None
    if not {node.node_id.hex() for node in reply.node_info_list} & set(services.find_node_ids()):
        raise InputError(f"--address {address}: this machine is not a node of that cluster. {_FROM_ELSEWHERE}")
