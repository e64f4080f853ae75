"""What one trial holds, and how many trials the machines have room for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import ray
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.utils import get_num_cpus

from stocktune.errors import InputError
from stocktune.spec import ResourceSpec

# TPE learns only from finished trials. With at most a quarter running at once, most are informed ones.
_TRIALS_PER_SLOT = 4
# Up to this many slots are always filled: a search so short is mostly TPE's random start anyway.
_FEW_SLOTS = 16
_MOST_CPUS_CHOSEN = 8  # the models are too small to keep more threads busy
_FIRST_GROWTH = 8  # trials, so that an empty cluster starts with more than one worker


@dataclass(frozen=True)
class Slot:
    """What one trial reserves on a node."""

    cpus: int
    gpus: float
    memory: int  # bytes

    def __str__(self) -> str:
        return _described({"CPU": self.cpus, "GPU": self.gpus, "memory": self.memory})


def local_cpus() -> int:
    """The CPUs that this process may use, within its cgroup's quota and its affinity mask."""
    cpus = max(1, get_num_cpus(override_docker_cpu_warning=True))
    return min(cpus, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cpus


def check_local(resources: ResourceSpec) -> None:
    """Refuses, without starting Ray, a request that cannot be met. A cluster's nodes are checked later."""
    per_trial = resources.cpus_per_trial or 1
    if resources.cpus is not None and per_trial > resources.cpus:
        raise InputError(
            f"--cpus-per-trial {per_trial} is more than --cpus {resources.cpus}, so no trial could start. "
            "Lower the first or raise the second."
        )
    if resources.address is not None:
        return
    available = local_cpus()
    for flag, wanted in (("--cpus", resources.cpus or 1), ("--cpus-per-trial", per_trial)):
        if wanted > available:
            raise InputError(
                f"{flag} {wanted} is more than the {available} that can be used on this machine. "
                "Lower it, or join a cluster with --address."
            )
    if resources.gpus_per_trial and not _has_gpu():
        raise InputError(
            f"--gpus-per-trial {resources.gpus_per_trial:g} needs an NVIDIA GPU, and none is visible on this "
            "machine. Leave it out to train on CPUs, or check nvidia-smi and CUDA_VISIBLE_DEVICES."
        )


def choose_slot(resources: ResourceSpec, trials: int, memory: int) -> Slot:
    """The slot for a search of `trials` trials that each need `memory` bytes, on the connected cluster."""
    slot = Slot(resources.cpus_per_trial or 1, resources.gpus_per_trial, memory)
    nodes = _node_resources()
    if not _count(slot, resources, nodes) and not _may_grow(resources):
        if slot.gpus and not any(node.get("GPU") for node in nodes):
            raise InputError(
                f"--gpus-per-trial {slot.gpus:g} needs a GPU, and no node has one. Leave it out to train on CPUs, "
                "or check nvidia-smi on the GPU nodes and restart Ray there."
            )
        where = "this machine offers" if resources.address is None else "the nodes offer"
        offers = "; or ".join(sorted({_described(node) for node in nodes}))
        raise InputError(
            f"A trial needs {slot}, but {where} {offers}. Lower --cpus-per-trial or --gpus-per-trial, "
            "use fewer days (--start) to need less memory, or use a larger machine."
        )
    if resources.cpus_per_trial is None:
        for cpus in range(2, _MOST_CPUS_CHOSEN + 1):
            wider, count = Slot(cpus, slot.gpus, memory), _count(slot, resources, nodes)
            if count <= _informed_slots(trials):
                break
            # A width that leaves cores idle, such as 4 on nodes of 6, is passed over.
            if _count(wider, resources, nodes) * cpus >= 0.9 * count * slot.cpus:
                slot = wider
    return slot


def slot_count(slot: Slot, resources: ResourceSpec) -> int:
    """How many such slots the nodes alive now hold, within `resources.cpus`. One quick request to Ray."""
    return _count(slot, resources, _node_resources())


def pending_allowance(slot: Slot, resources: ResourceSpec, trials: int) -> int:
    """How many trials to keep waiting beyond `slot_count`, as the demand that makes an autoscaler grow.

    The cluster may double at each step, up to `resources.cpus` or else to the slots that TPE can keep
    informed in a search of `trials`. Where nothing can add nodes it is 0, since a waiting trial's
    parameters were chosen without the results that arrive meanwhile.
    """
    if not _may_grow(resources):
        return 0
    count = slot_count(slot, resources)
    ceiling = _informed_slots(trials) if resources.cpus is None else resources.cpus // slot.cpus
    return max(0, min(max(count, _FIRST_GROWTH), ceiling - count))


def _informed_slots(trials: int) -> int:
    return max(_FEW_SLOTS, trials // _TRIALS_PER_SLOT)


def _has_gpu() -> bool:
    hidden = NvidiaGPUAcceleratorManager.get_current_process_visible_accelerator_ids() in ([], ["-1"])
    return not hidden and NvidiaGPUAcceleratorManager.get_current_node_num_accelerators() > 0


def _node_resources() -> list[Mapping[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _may_grow(resources: ResourceSpec) -> bool:
    """Ray does not say whether an autoscaler runs, but `ray up` and KubeRay label nodes with their group."""
    return resources.address is not None and any("ray.io/node-group" in node["Labels"] for node in ray.nodes())


def _count(slot: Slot, resources: ResourceSpec, nodes: list[Mapping[str, float]]) -> int:
    count = sum(_fitting(slot, node) for node in nodes)
    return count if resources.cpus is None else min(count, resources.cpus // slot.cpus)


def _fitting(slot: Slot, node: Mapping[str, float]) -> int:
    limits = [node.get("CPU", 0) // slot.cpus]
    if slot.memory:
        limits.append(node.get("memory", 0) // slot.memory)
    if slot.gpus:
        # A share cannot span two GPUs. The margin is for 1 / 0.1 and its like.
        limits.append(node.get("GPU", 0) * int(1 / slot.gpus + 1e-9))
    return int(min(limits))


def _described(amounts: Mapping[str, float]) -> str:
    gpus = f", {amounts['GPU']:g} GPU" if amounts.get("GPU") else ""
    return f"{amounts.get('CPU', 0):g} CPU{gpus} and {amounts.get('memory', 0) / 1e9:.1f} GB"
