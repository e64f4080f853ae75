"""Whether every node can run a trial. Workers import this module, so it needs nothing but Ray."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib import metadata
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import stocktune
from stocktune.errors import InputError, SearchError

# What a worker imports, or what the objects that it exchanges with the driver are made of.
_PACKAGES = ("ray", "numpy", "pandas", "pyarrow", "pydantic", "tensorflow", "keras", "torch", "lightgbm")
_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class NodeReport:
    address: str
    cpus: int
    gpus: int
    memory: int  # bytes that trials may reserve
    shared_memory: int  # bytes in the object store
    # "python", "stocktune" (a digest of its code) and each package, None where it is not installed.
    versions: Mapping[str, str | None]


def inspect_nodes() -> list[NodeReport]:
    """A report on each living node of the connected cluster."""
    if not ray.is_initialized():
        raise SearchError("Not connected to Ray.")  # a task would start an unprotected one
    task = ray.remote(num_cpus=0, max_retries=0)(_versions)
    asked = [
        (
            node,
            task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)).remote(),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]
    ray.wait([answer for _, answer in asked], num_returns=len(asked), timeout=_TIMEOUT_SECONDS)
    reports = []
    for node, answer in asked:
        address = node["NodeManagerAddress"]
        try:
            versions = ray.get(answer, timeout=0.1)
        except RayError as error:
            if not any(now["Alive"] for now in ray.nodes() if now["NodeID"] == node["NodeID"]):
                continue  # it was preempted just now
            raise InputError(
                f"Node {address} could not run a task: {str(error).strip().splitlines()[-1]} "
                "Check that nodes can reach each other on all ports, and restart Ray there."
            ) from None
        amounts = [int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU", "memory", "object_store_memory")]
        reports.append(NodeReport(address, amounts[0], amounts[1], amounts[2], amounts[3], versions))
    return sorted(reports, key=lambda report: report.address)


def check_nodes(reports: Sequence[NodeReport]) -> None:
    """Refuses nodes that would run trials with other code than this process, or without a package."""
    here = _versions()
    problems = [
        f"Node {report.address} has {_named(name, report.versions[name])}, "
        f"but the search runs on {_named(name, version)}."
        for report in reports
        if report.cpus
        for name, version in here.items()
        if version is not None and _series(report.versions[name]) != _series(version)
    ]
    if problems:
        cure = "Install the same packages on every node (pip install -c constraints.txt) and restart Ray there."
        raise InputError("\n".join([*problems[:10], cure]))


def _versions() -> dict[str, str | None]:
    code = sha256()
    for source in sorted(Path(stocktune.__file__).parent.rglob("*.py")):
        code.update(source.read_bytes())
    installed = {name: _installed(name) for name in _PACKAGES}
    # TensorFlow is also published without GPU support, under another name.
    installed["tensorflow"] = installed["tensorflow"] or _installed("tensorflow-cpu")
    return {"python": platform.python_version(), "stocktune": code.hexdigest()[:8], **installed}


def _installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _series(version: str | None) -> list[str] | None:
    """Patch releases and builds, such as torch 2.13.0+cpu beside a CUDA build, work together."""
    return None if version is None else version.split(".")[:2]


def _named(name: str, version: str | None) -> str:
    return f"no {name}" if version is None else f"{name} {version}"
