"""A search as a Ray job, which goes on when the machine that sent it is gone."""

import asyncio
import logging
import os
import secrets
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import aiohttp
import ray
import requests
from ray._private.authentication.authentication_utils import is_token_auth_enabled
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from stocktune.cluster.bundle import SPEC_FILE, write_bundle
from stocktune.cluster.joining import CODE_ENVIRONMENT, JOB_MARK, TOKEN_CURE
from stocktune.cluster.slots import check_local
from stocktune.errors import InputError, SearchError
from stocktune.locations import redacted
from stocktune.spec import Spec, is_uri

_TIMEOUT_SECONDS = 10
_JOB_SETTINGS = {
    "PYTHONUNBUFFERED": "1",
    "RAY_JOB_STOP_WAIT_TIME_S": "60",  # Ray's 3 s would cut off the last upload
}
# These name files of this machine, and would hide the cluster's own.
_LOCAL_AWS_SETTINGS = ("PROFILE", "_FILE", "_BUNDLE")


@dataclass(frozen=True)
class Job:
    address: str
    name: str
    client: JobSubmissionClient

    def follow(self, write: Callable[[str], object]) -> int:
        """Passes the job's output to `write` until it ends. Returns its exit code, 130 if it was stopped."""

        async def stream() -> None:
            async for text in self.client.tail_job_logs(self.name):
                write(text)

        try:
            asyncio.run(stream())
            while not (job := self.client.get_job_info(self.name)).status.is_terminal():
                time.sleep(1)
        except (OSError, RuntimeError, aiohttp.ClientError) as error:
            raise SearchError(f"Lost touch with the job, which may still run: {error}\n{self.advice()}") from None
        if job.status == JobStatus.SUCCEEDED:
            return 0
        if job.status == JobStatus.STOPPED:
            return 130
        if job.driver_exit_code in (1, 2, 130):
            return int(job.driver_exit_code)  # the search has said why
        raise SearchError(f"The job {self.name} failed: {(job.message or '').partition(', last available')[0]}")

    def advice(self) -> str:
        target = shlex.join(["--address", redacted(self.address), self.name])
        return f"Follow it:  ray job logs --follow {target}\nStop it:    ray job stop {target}"


def submit(spec: Spec, dry_run: bool = False, tell: Callable[[str], object] = lambda line: None) -> Job:
    """Starts `spec` on the cluster whose job server is at `spec.resources.address`."""
    address = _checked_address(spec.resources.address)
    if spec.data.bars is None:
        raise InputError("No data was given. Name the daily bars with --bars.")
    if not (dry_run and spec.out is None) and not is_uri(spec.out or ""):
        raise InputError(
            "submit needs a URI as --out, since the job cannot write to this machine: s3://bucket/run, "
            "or file:///folder/run for a folder on the head node."
        )
    check_local(spec.resources)
    name = f"stocktune-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    with _job_server(address) as client, tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "job.zip")
        for note in write_bundle(spec, archive):
            tell(note)
        client.submit_job(
            submission_id=name,
            # A shell runs this line, so nothing that the user wrote is in it.
            entrypoint=f"python -m stocktune search {SPEC_FILE}" + " --dry-run" * dry_run,
            runtime_env={
                **CODE_ENVIRONMENT,
                "working_dir": str(archive),
                "env_vars": _JOB_SETTINGS | _storage_settings(spec),
            },
            metadata={JOB_MARK: "search"},
        )
    return Job(address, name, client)


def _checked_address(address: str | None) -> str:
    try:
        parts = urlsplit(address or "")
        if address and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return address.rstrip("/")
    except ValueError:
        pass
    got = f'; got "{redacted(address)}"' if address else ""
    raise InputError(f"submit needs the URL of Ray's dashboard as --address, such as http://HOST:8265{got}.")


@contextmanager
def _job_server(address: str) -> Iterator[JobSubmissionClient]:
    place = f"--address {redacted(address)}"
    try:
        # Ray's client has no time limit, so it is not the first to ask.
        answer = requests.get(
            f"{address}/api/version", headers=get_auth_headers_if_auth_enabled({}), timeout=_TIMEOUT_SECONDS
        )
        if answer.status_code in (401, 403):
            raise AuthenticationError(answer.reason)
        version = answer.json()["ray_version"]
    except AuthenticationError:
        cure = TOKEN_CURE if is_token_auth_enabled() else "Unset RAY_AUTH_MODE."
        raise InputError(f"{place}: the cluster's token is missing or wrong. {cure}") from None
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(
            f"{place}: no Ray job server answers there. Check that the head node is up, and that its "
            "dashboard port (8265) is forwarded to this machine."
        ) from None
    if version.split(".")[:2] != ray.__version__.split(".")[:2]:
        raise InputError(f"{place}: the cluster runs Ray {version}. Install Ray {ray.__version__} on every node.")
    for chatty in ("ray", "ray.dashboard.modules.dashboard_sdk", "ray.dashboard.modules.job.sdk"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    try:
        # Either variable would silently replace the address.
        with patch.dict(os.environ, RAY_ADDRESS="", RAY_API_SERVER_ADDRESS=""):
            yield JobSubmissionClient(address)
    except (OSError, RuntimeError) as error:
        raise SearchError(f"{place}: the job was not accepted: {error}") from None


def _storage_settings(spec: Spec) -> dict[str, str]:
    """The user's AWS_* variables, if the job has a use for them."""
    locations = (spec.out, spec.data.bars, spec.data.sectors, spec.data.options)
    if not any(location.startswith("s3://") for location in locations if location):
        return {}
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("AWS_") and not name.endswith(_LOCAL_AWS_SETTINGS)
    }
