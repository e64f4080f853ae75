"""Searches on a real cluster whose nodes come and go, with the bars and the run in a bucket."""

import json
import shutil
import signal
from types import SimpleNamespace

import pytest

from tests.cluster.drills import Driver, Stored, equip, jobs, order
from tests.cluster.testbed import HOME, Testbed

TRIALS = 30


@pytest.fixture(scope="module")
def bed():
    with Testbed(workers=0, s3=True, impatient=True) as bed:
        yield bed


@pytest.fixture(scope="module")
def story(bed):
    seen, head = SimpleNamespace(), bed.head
    equip(head, TRIALS)
    shutil.move(head.path("/tmp/bars.parquet"), bed.s3.folder)
    bars, out = (bed.s3.uri(key).replace("://", f"://tester:{bed.s3.secret}@") for key in ("bars.parquet", "run"))
    flags = "--bars", bars, "--address", "auto"

    first = bed.add_node()
    order(first, "train-hold")
    driver = Driver(head, "search", "search.toml", "--out", out, *flags)
    driver.until(lambda: jobs(first))
    second = bed.add_node()
    driver.until_jobs(second, 4)
    order(second, "train-hold")
    first.kill()
    bed.cut(second)
    driver.until("Waiting for nodes")
    driver.until(lambda: driver.said.count("lost its worker") == 2)
    top = "stocktune", "top", out, "--all", "--format", "json"
    driver.until(lambda: "has not begun" not in head.run(*top, check=False).stderr)  # until the next upload
    seen.top = head.run(*top)
    seen.said = driver.said

    third = bed.add_node(cpus=2)
    driver.until_jobs(third, 6)
    driver.end(signal.SIGKILL)
    (copy,) = head.path(f"{HOME}/.cache/stocktune/uploads").iterdir()
    seen.killed, seen.copy = Stored.read(copy), copy

    # With one finalist held and the other scored, this node has a busy worker and an idle one.
    order(third, "score-hang-1")
    driver = Driver(head, "resume", out, *flags)
    driver.until_jobs(third, 2, "score")
    seen.workers = {job["pid"] for job in jobs(third)[-10:] + jobs(third, "score")}
    third.kill()
    bed.add_node(2, "--num-gpus=1", "--memory=3500000000", env={"OMP_NUM_THREADS": "2"})
    seen.code = driver.end()
    seen.said += driver.said
    seen.run = Stored.read(bed.s3.folder / "run")
    return seen


def test_the_search_ends_whole_though_all_its_first_nodes_are_lost(story):
    assert story.code == 0
    story.run.check_finished(TRIALS)
    assert story.run.causes == ["its node died"] * 4, "three were busy, and one was given a job after its death"
    assert len({trial["node"] for trial in story.run.trials}) == 2


def test_steps_that_a_killed_driver_had_not_uploaded_are_kept(story):
    story.run.check_keeps(story.killed)
    assert not story.copy.exists()


def test_the_run_can_be_read_in_mid_search(story):
    assert 0 < len(json.loads(story.top.stdout)) < TRIALS


def test_finalists_are_scored_by_the_workers_that_trained(story):
    assert len(story.workers) == 2


def test_credentials_are_neither_printed_nor_stored(story, bed):
    assert bed.s3.secret not in story.said + story.top.stdout + story.top.stderr
    assert bed.s3.secret.encode() not in (bed.s3.folder / "run" / "run.sqlite").read_bytes()


@pytest.mark.usefixtures("story")
def test_shares_of_a_claimed_gpu_pack_and_other_trials_keep_to_their_slot(bed):
    node, earlier = bed.workers[-1], len(jobs(bed.workers[-1]))
    equip(bed.head, 8, ["gpu", "first"])
    hold = order(node, "train-hold")
    flags = "--address", "auto", "--gpus-per-trial", "0.5"
    driver = Driver(bed.head, "search", "search.toml", "--out", "gpu", *flags)
    driver.until_jobs(node, 2)
    hold.unlink()
    assert driver.end() == 0
    done, run = jobs(node)[earlier:], Stored.read(bed.head.path("/tmp/gpu"))
    assert {(job["family"], job["gpus"], *job["threads"]) for job in done} == {
        ("gpu", "0", 1),
        ("first", "", 1),
    }
    assert {(trial["family"], trial["device"]) for trial in run.trials} == {("gpu", "gpu"), ("first", "cpu")}
    assert len({job["pid"] for job in done}) <= 3
