"""The local Ray, each time on a machine with no network, whose protective settings are taken away."""

import json
import os
import signal
import sys

import psutil
import pytest

from tests.cluster.testbed import HOME, Machine, wait_until
from tests.cluster.tracing import addresses_in, traced

PRELUDE = """
import json, os, signal, sys, time, numpy, psutil, ray
from stocktune.cluster.connect import connected
from stocktune.spec import ResourceSpec
"""

TWO_SESSIONS = """
from stocktune.cluster.slots import choose_slot, pending_allowance, slot_count
resources = ResourceSpec(cpus=1)
before = dict(os.environ), signal.getsignal(signal.SIGTERM)
with connected(resources, 200_000_000):
    shared = ray.put(numpy.ones(25_000_000))
    noisy = ray.remote(lambda array: print("noise") or print("noise", file=sys.stderr) or array.sum())
    seen = {"sum": ray.get(noisy.remote(shared)), "home": os.environ["HOME"]}
    seen["processes"] = sorted({child.name() for child in psutil.Process().children(recursive=True)})
    ray.wait([ray.remote(max_retries=0)(lambda: os._exit(1)).remote()])
    time.sleep(0.3)  # for Ray's news of that death
with connected(resources, 0):
    slot = choose_slot(resources, 200, 10**8)
    seen["slots"] = [slot.cpus, slot_count(slot, resources), pending_allowance(slot, resources, 200)]
seen["changed"] = sorted(set(before[0].items()) ^ set(os.environ.items()))
seen["handler_kept"] = before[1] == signal.getsignal(signal.SIGTERM)
print(json.dumps(seen))
"""

WAITING = """
with connected(ResourceSpec(cpus=1), 0):
    class Sleeper:
        def pid(self): return os.getpid()
        def sleep(self, seconds): time.sleep(seconds)
    actor = ray.remote(Sleeper).remote()
    pid = ray.get(actor.pid.remote())
    sleep = actor.sleep.remote(1)
    try:
        print("ready", flush=True)
        time.sleep(60)
    except KeyboardInterrupt:
        ray.get(sleep)
        print("same worker:", ray.get(actor.pid.remote()) == pid)
"""


@pytest.fixture
def machine():
    with Machine() as machine:
        yield machine


def leftovers(machine):
    return sorted(path.name for path in machine.path("/tmp").iterdir() if path.name not in ("home", "strace.log"))


@pytest.fixture(scope="module")
def two_sessions():
    with Machine() as machine:
        machine.path(f"{HOME}/ray_bootstrap_config.yaml").unlink()
        machine.environment = {name: machine.environment[name] for name in ("PATH", "HOME", "OMP_NUM_THREADS")}
        machine.run("mount", "-o", "remount,size=64m", "/dev/shm")  # as in Docker
        # With an address of its own and a route, Ray would choose that over loopback. It leads nowhere.
        machine.run("sh", "-ec", "ip link add name eth0 up type veth; ip address add 10.77.9.2/24 dev eth0")
        machine.run("ip", "route", "add", "default", "dev", "eth0")
        script = PRELUDE + TWO_SESSIONS
        done = machine.run(*traced(), sys.executable, "-c", script, env={"RAY_ADDRESS": "10.77.9.9:6379"})
        yield machine, done, json.loads(done.stdout)


def test_only_loopback_is_used_even_after_an_earlier_import(two_sessions):
    assert {"127.0.0.1"} <= addresses_in(two_sessions[0]) <= {"127.0.0.1", "::1"}


def test_data_larger_than_dev_shm_is_shared(two_sessions):
    assert two_sessions[2]["sum"] == 25_000_000


def test_ray_and_its_workers_say_nothing(two_sessions):
    _, done, _ = two_sessions
    assert done.stderr == ""
    assert len(done.stdout.splitlines()) == 1


def test_no_dashboard_autoscaler_or_metrics_agent_runs(two_sessions):
    helpers = {name for name in two_sessions[2]["processes"] if not name.startswith(("ray::IDLE", "ray::<"))}
    assert helpers == {"gcs_server", "raylet", "sh", "ray::RuntimeEnvAgent"}


def test_a_second_session_has_its_own_slots(two_sessions):
    assert two_sessions[2]["slots"] == [1, 1, 0]


def test_nothing_is_left_or_changed(two_sessions):
    machine, _, seen = two_sessions
    assert (seen["home"], seen["changed"], seen["handler_kept"]) == (HOME, [], True)
    assert machine.processes() == leftovers(machine) == list(machine.path(HOME).iterdir()) == []


def waiting_driver(machine):
    # In a session of its own, as a terminal's job is in a group of its own.
    driver = machine.start("setsid", sys.executable, "-c", PRELUDE + WAITING)
    assert driver.stdout.readline() == "ready\n"
    return driver


def test_ctrl_c_reaches_only_the_driver(machine):
    driver = waiting_driver(machine)
    os.killpg(psutil.Process(driver.pid).children()[0].pid, signal.SIGINT)
    assert driver.communicate(timeout=60)[0] == "same worker: True\n"
    assert machine.processes() == leftovers(machine) == []


def test_sigterm_cleans_up(machine):
    driver = waiting_driver(machine)
    machine.signal(driver, signal.SIGTERM)
    assert (driver.communicate(timeout=60)[0], driver.returncode) == ("", 143)
    assert machine.processes() == leftovers(machine) == []


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_nothing_is_left_by_a_signal_while_ray_starts(machine, number, code):
    driver = machine.start(sys.executable, "-c", PRELUDE + WAITING)
    wait_until(lambda: any("gcs_server" in line for line in machine.processes()))
    machine.signal(driver, number)
    assert (driver.communicate(timeout=60)[0], driver.returncode) == ("", code)
    assert wait_until(lambda: not machine.processes(), timeout=20)
    assert leftovers(machine) == []


def test_nothing_is_left_soon_after_kill_9(machine):
    machine.signal(waiting_driver(machine), signal.SIGKILL)
    assert wait_until(lambda: not machine.processes(), timeout=20)
    assert leftovers(machine) == []
