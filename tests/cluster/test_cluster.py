"""Joining and submitting to a real cluster of two machines that share no files."""

import json
import re
import shutil
import signal
import sys
from dataclasses import replace

import pytest

from stocktune.cluster import inspection
from stocktune.errors import InputError
from tests.cluster.drills import PLUGIN
from tests.cluster.testbed import Testbed

JOIN = """
import json, sys, ray
from stocktune.cluster.connect import connected
from stocktune.cluster.inspection import check_nodes, inspect_nodes
from stocktune.cluster.slots import choose_slot, pending_allowance, slot_count
from stocktune.spec import ResourceSpec

def where():
    import stocktune
    return stocktune.__file__, [name for name in ("tensorflow", "torch", "lightgbm") if name in sys.modules]

resources = ResourceSpec(address="auto")
with connected(resources, 0):
    reports = inspect_nodes()
    check_nodes(reports)
    slot = choose_slot(resources, 200, 10**8)
    print(json.dumps({
        "nodes": {report.address: report.cpus for report in reports},
        "slots": [slot_count(slot, resources), pending_allowance(slot, resources, 200)],
        "worker": ray.get(ray.remote(where).remote()),
    }))
"""

REFUSALS = """
import os, sys
from stocktune.cluster.connect import connected
from stocktune.errors import InputError
from stocktune.spec import ResourceSpec
for index, address in enumerate(sys.argv[1:]):
    if index == len(sys.argv) - 2:
        os.environ["RAY_AUTH_TOKEN"] = "wrong"
    try:
        with connected(ResourceSpec(address=address), 0):
            print("joined")
    except InputError as error:
        print(error)
"""

SEARCH = ("--tasks", "rank", "--families", "lightgbm", "--epochs", "0.1")


@pytest.fixture(scope="module")
def bed():
    with Testbed(workers=0, jobs=True, s3=True) as bed:
        bed.add_node(env={"RAY_NODE_TYPE_NAME": "workers"})  # as an autoscaler starts one
        yield bed


@pytest.fixture(scope="module")
def laptop(bed):
    return bed.add_machine()


@pytest.fixture(scope="module")
def bars(laptop):
    laptop.run("stocktune", "simulate", "my $(bars).csv", "--stocks", "40", "--days", "400")
    return "my $(bars).csv"


def test_a_driver_joins_and_workers_get_its_code(bed):
    done = bed.head.run(sys.executable, "-c", JOIN)
    seen = json.loads(done.stdout)
    assert seen["nodes"] == {bed.head.ip: 0, bed.workers[0].ip: 1}
    assert seen["slots"] == [1, 8]
    code, frameworks = seen["worker"]
    assert ("py_modules_files" in code, frameworks, done.stderr) == (True, [], "")
    assert any("raylet" in line for line in bed.head.processes())


def test_each_wrong_way_to_join_is_explained(bed, laptop):
    expected = [
        ("auto", "no Ray cluster is running"),
        ("local", "should be HOST:PORT"),
        (bed.job_address, "use `stocktune submit"),
        (f"{bed.head.ip}:6380", "cannot reach"),
        (f"{bed.head.ip}:8265", "not a Ray head"),
        (bed.job_address, "To resume one, log in to the head"),
        (bed.address, "not a node of that cluster"),
        (bed.address, "token is missing or wrong"),
    ]
    done = laptop.run(sys.executable, "-c", REFUSALS, *(address for address, _ in expected))
    for line, (_, message) in zip(done.stdout.splitlines(), expected, strict=True):
        assert message in line
    assert done.stderr == ""


def test_a_node_that_differs_is_named():
    here = inspection._versions()
    same = inspection.NodeReport("10.0.0.7", 6, 0, 0, 0, here | {"torch": here["torch"] + "+cpu"})
    other = replace(same, address="10.0.0.8", versions=here | {"lightgbm": None, "pandas": "2.2.3"})
    inspection.check_nodes([same, replace(other, cpus=0)])
    with pytest.raises(InputError, match=r"10.0.0.8 has pandas 2.2.3.*\n.*10.0.0.8 has no lightgbm") as failure:
        inspection.check_nodes([same, other])
    assert "10.0.0.7" not in str(failure.value)


def submit(bed, bars, out, *flags):
    return "stocktune", "submit", "--address", bed.job_address, "--bars", bars, "--out", out, *SEARCH, *flags


def test_a_submitted_search_takes_its_data_and_plugin_and_puts_its_run_in_the_bucket(bed, laptop, bars):
    laptop.path("/tmp/mine").mkdir()
    laptop.path("/tmp/mine/__init__.py").touch()
    shutil.copy(PLUGIN, laptop.path("/tmp/mine/families.py"))
    flags = "--plugins", "mine.families", "--families", "lightgbm,first", "--trials", "2"
    done = laptop.run(
        *submit(bed, bars.replace("my", "?y"), bed.s3.uri("first"), *flags),
        env={"RAY_ADDRESS": "stale:1", "PYTHONPATH": "/tmp"},
    )
    assert "lightgbm" in done.stderr
    assert bed.s3.secret not in done.stderr and bed.token not in done.stderr
    top = json.loads(laptop.run("stocktune", "top", bed.s3.uri("first"), "--all", "--format", "json").stdout)
    assert {row["family"] for row in top if row["status"] == "complete"} == {"lightgbm", "first", "ensemble"}
    assert not list(bed.workers[0].path("/tmp/ray").glob("session_2*/runtime_resources/working_dir_files/*"))


def test_ctrl_c_only_detaches_and_the_exit_code_is_the_jobs(bed, laptop):
    command = submit(bed, "/nowhere/bars.csv", bed.s3.uri("second"))
    detached = laptop.start(*command)
    assert "read on the head node" in detached.stdout.readline()
    name = re.search(r"Submitted (\S+)\.", detached.stdout.readline())[1]
    laptop.signal(detached, signal.SIGINT)
    assert f"ray job stop --address {bed.job_address} {name}" in detached.communicate(timeout=60)[0]
    assert detached.returncode == 130

    followed = laptop.run(*command, check=False)
    assert (followed.returncode, followed.stderr.count("/nowhere/bars.csv")) == (2, 2)
    log = laptop.run("ray", "job", "logs", "--follow", "--address", bed.job_address, name, check=False)
    assert "/nowhere/bars.csv" in log.stdout


@pytest.mark.parametrize(
    ("flags", "env", "message"),
    [
        ((), {"RAY_AUTH_TOKEN": "wrong"}, "token is missing or wrong"),
        (("--address", Testbed.job_address.replace("8265", "8266")), {}, "no Ray job server"),
        (("--address", Testbed.address), {}, "needs the URL"),
        (("--out", "runs/here"), {}, "needs a URI"),
    ],
)
def test_a_job_that_cannot_be_sent_is_refused(bed, laptop, flags, env, message):
    done = laptop.run(*submit(bed, "bars.csv", bed.s3.uri("third"), *flags), env=env, check=False)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
