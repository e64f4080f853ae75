import pytest

from stocktune.cluster import slots
from stocktune.cluster.slots import Slot, check_local, choose_slot, local_cpus, pending_allowance, slot_count
from stocktune.errors import InputError
from stocktune.spec import ResourceSpec

GB = 10**9
WORKER = {"CPU": 6.0, "memory": 16.0 * GB}
HEAD = {"memory": 8.0 * GB}


@pytest.fixture
def cluster(monkeypatch):
    """Describes a cluster too large to start here, in the form that Ray does."""

    def describe(*nodes, grows=False, **resources):
        labels = {"ray.io/node-group": "workers"} if grows else {}
        table = [{"Alive": True, "Resources": node, "Labels": labels} for node in nodes]
        table.append({"Alive": False, "Resources": WORKER, "Labels": labels})
        monkeypatch.setattr(slots.ray, "nodes", lambda: table)
        return ResourceSpec(address="auto", **resources)

    return describe


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"cpus": local_cpus() + 1}, f"--cpus .* more than the {local_cpus()}"),
        ({"cpus_per_trial": local_cpus() + 1}, "--cpus-per-trial .* on this machine"),
        ({"cpus": 1, "cpus_per_trial": 2, "address": "auto"}, "no trial could start"),
        ({"gpus_per_trial": 0.5}, "none is visible"),
    ],
)
def test_impossible_requests_are_refused(resources, message, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InputError, match=message):
        check_local(ResourceSpec(**resources))


@pytest.mark.parametrize(
    ("slot", "cpus", "count"),
    [
        (Slot(1, 0, GB), None, 12),
        (Slot(4, 0, GB), None, 2),  # a slot cannot span nodes
        (Slot(1, 0, 5 * GB), None, 6),
        (Slot(2, 0, GB), 7, 3),
        (Slot(1, 0.4, GB), None, 4),  # nor a share two GPUs
        (Slot(1, 1 / 3, GB), None, 6),
    ],
)
def test_slots_are_counted_by_the_scarcest_resource(cluster, slot, cpus, count):
    assert slot_count(slot, cluster(HEAD, WORKER, WORKER | {"GPU": 2.0}, cpus=cpus)) == count


@pytest.mark.parametrize(
    ("workers", "trials", "cpus"),
    [(2, 200, 1), (2, 8, 1), (8, 200, 1), (16, 200, 2), (30, 200, 6), (30, 1000, 1)],
)
def test_trials_widen_when_slots_outnumber_what_tpe_can_use(cluster, workers, trials, cpus):
    assert choose_slot(cluster(HEAD, *[WORKER] * workers), trials, GB) == Slot(cpus, 0, GB)


def test_a_width_that_was_asked_for_is_kept(cluster):
    assert choose_slot(cluster(*[WORKER] * 30, cpus_per_trial=1), 200, GB).cpus == 1


def test_a_slot_that_fits_nowhere_is_refused_unless_the_cluster_can_grow(cluster):
    with pytest.raises(InputError, match=r"needs 1 CPU and 20.0 GB, but .* 6 CPU and 16.0 GB"):
        choose_slot(cluster(HEAD, WORKER), 200, 20 * GB)
    assert choose_slot(cluster(HEAD, grows=True, gpus_per_trial=0.5), 200, GB) == Slot(1, 0.5, GB)


@pytest.mark.parametrize(
    ("workers", "options", "allowance"),
    [
        (2, {}, 0),
        (0, {"grows": True}, 8),
        (3, {"grows": True}, 18),
        (8, {"grows": True}, 2),
        (9, {"grows": True}, 0),
        (2, {"grows": True, "cpus": 14}, 2),
    ],
)
def test_pending_trials_double_a_cluster_up_to_its_ceiling(cluster, workers, options, allowance):
    assert pending_allowance(Slot(1, 0, GB), cluster(HEAD, *[WORKER] * workers, **options), 200) == allowance


def test_a_cluster_without_gpus_says_so_unless_it_may_grow_some(cluster):
    with pytest.raises(InputError, match="needs a GPU, and no node has one"):
        choose_slot(cluster(HEAD, WORKER, gpus_per_trial=0.5), 200, GB)
    assert choose_slot(cluster(HEAD, WORKER, grows=True, gpus_per_trial=0.5), 200, GB).gpus == 0.5
