"""Long fault drills, on real Ray nodes in network namespaces. Needs root.

    python -m benchmarks.faults [DRILL...]

Each prints its figures, or stops at the first broken promise. Markets are simulated, and the learner only
sleeps unless the drill is about a framework.
"""

import json
import random
import re
import signal
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress

import psutil

from tests.cluster.drills import (
    Driver,
    Stored,
    check_nothing_left,
    equip,
    fill,
    jobs,
    mount_small_disk,
    order,
)
from tests.cluster.testbed import Machine, Testbed, wait_until

ON_CLUSTER = ("search", "search.toml", "--address", "auto", "--out")
REAL_SEARCH = ("search", "--bars", "bars.parquet", "--out")


def kills():
    _interrupt(signal.SIGKILL, rounds=5)


def interrupts():
    _interrupt(signal.SIGINT, rounds=1)
    _interrupt(signal.SIGTERM, rounds=1)


def _interrupt(number, rounds, trials=24):
    """Each round is one search, hit at a random moment of each of its four stages and then finished."""
    chance, found, codes = random.Random(number), Counter(), Counter()
    for _ in range(rounds):
        with Machine() as machine:
            equip(machine, trials)
            earlier, run = [], machine.path("/tmp/run")
            for stage in ("start-up", "trials", "finalists", "verdict", None):
                command = ("resume", "run") if earlier else ("search", "search.toml", "--out", "run")
                driver = Driver(machine, *command)
                _await_moment(driver, machine, stage, chance)
                code = driver.end(number if stage else None)
                check_nothing_left(machine)
                machine.path("/tmp/drill/score-hold").unlink(missing_ok=True)
                if (run / "run.sqlite").exists():
                    earlier.append(Stored.read(run))
                    for before in earlier:
                        earlier[-1].check_keeps(before)
                if stage:
                    found[_stage_of(earlier[-1], trials) if earlier else "before the run"] += 1
                    codes[code] += 1
            assert set(codes) <= {130, -number, 0}, codes  # unhandled while Python starts or exits
            assert (code, earlier[-1].openings) == (0, 1), driver.said
            earlier[-1].check_finished(trials)
    print(f"{number.name}: {found.total()} times, all resumed whole: {dict(found)}; exit codes {dict(codes)}")


def _await_moment(driver, machine, stage, chance):
    if stage == "start-up":  # half of them while Ray starts
        time.sleep(0.2) if chance.random() < 0.5 else driver.until("Training 20")
        time.sleep(chance.uniform(0, 2))
    elif stage == "trials":
        driver.until_jobs(machine, chance.randint(1, 16))
        time.sleep(chance.uniform(0, 0.2))
    elif stage == "finalists":
        order(machine, "score-hold")
        driver.until_jobs(machine, 1, "score")
        time.sleep(chance.uniform(0, 0.2))
    elif stage == "verdict":
        driver.until_jobs(machine, 1, "score")
        while _workers_memory(driver):  # it begins when the workers are dismissed
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.08))


def _stage_of(run, trials):
    if sum(trial["status"] != "running" for trial in run.trials) < trials:
        return "trials" if run.steps else "before the first step"
    return "finished" if run.state["status"] == "finished" else "verdict" if run.ensembles else "finalists"


def disks():
    """Disks that are full before the search starts."""
    with Machine() as machine:
        equip(machine, 6)
        for folder in ("/tmp/disk", "/tmp/t"):
            mount_small_disk(machine, folder, 32)
        machine.environment["TMPDIR"] = "/tmp/t"
        command = "search", "search.toml", "--out", "disk/run"
        for folder, spare in (("/tmp/disk", 0), ("/tmp/t", 20_000)):
            with (filler := fill(machine, folder)).open("r+b") as file:
                file.truncate(filler.stat().st_size - spare)
            driver = Driver(machine, *command)
            print(f"{folder} full: exit {driver.end()}: {driver.said.splitlines()[-1]}")
            check_nothing_left(machine, "/tmp/t")
            filler.unlink()
        assert Driver(machine, *command).end() == 0
        Stored.read(machine.path("/tmp/disk/run")).check_finished(6)


def nodes(trials=120):
    """With Ray's own health checks."""
    with Testbed(workers=2) as bed:
        equip(bed.head, trials, sleep=0.05)
        driver, (first, second) = Driver(bed.head, *ON_CLUSTER, "run"), bed.workers

        def timed(what, condition):
            start = time.monotonic()
            driver.until(condition)
            print(f"{what} after {time.monotonic() - start:.0f} s")

        def losses():
            return driver.said.count("lost its worker")

        driver.until(lambda: jobs(first) and jobs(second))
        third = bed.add_node()
        timed("a new node trained", lambda: jobs(third))
        holds = [order(node, "train-hold") for node in (second, third)]
        bed.cut(first)
        time.sleep(10)
        bed.restore(first)
        driver.until_jobs(first, 2)
        print(f"a link cut for 10 s cost {losses()} trials their worker")
        before = losses()
        first.kill()
        timed("a killed node was noticed", lambda: losses() > before)
        holds[0].unlink()
        driver.until_jobs(second, 2)
        bed.cut(second)
        timed("a cut link was noticed", lambda: losses() > before + 1)
        bed.restore(second)
        third.kill()
        driver.until("Waiting for nodes")
        time.sleep(15)
        print("Ray ran on the restored node:", any("raylet/raylet" in line for line in second.processes()))
        last = bed.add_node(cpus=4)
        timed("with no node left, a new one trained", lambda: jobs(last))
        assert driver.end() == 0
        (run := Stored.read(bed.head.path("/tmp/run"))).check_finished(trials)
        print(f"finished with {trials} trials, none failed; losses: {dict(Counter(run.causes))}")


def workers():
    """Killed by Ray's memory monitor, hung, and hung with the GIL held."""
    with Testbed(workers=0) as bed:
        memory = psutil.virtual_memory()
        threshold = 1 - (memory.available - 2.5e9) / memory.total
        node = bed.add_node(env={"RAY_memory_usage_threshold": f"{threshold:.3f}"})
        equip(bed.head, 12, step_timeout=12, sleep=0.05)
        driver = Driver(bed.head, *ON_CLUSTER, "run")
        for count, fault in enumerate(("hog", "hang", "gil"), 1):
            order(node, f"train-{fault}-1")
            driver.until(lambda count=count: driver.said.count("lost its worker") >= count)
            driver.until_jobs(node, 2)
        assert driver.end() == 0
        (run := Stored.read(bed.head.path("/tmp/run"))).check_finished(12)
        print("none failed; losses:", run.causes)


def broken_node():
    """A node joins in mid-search with a LightGBM that cannot be imported."""
    with Testbed(workers=1) as bed:
        equip(bed.head, 8, ["first", "lightgbm"])
        hold = order(bed.workers[0], "train-hold")
        driver = Driver(bed.head, *ON_CLUSTER, "run", "--epochs", 0.2)
        driver.until(lambda: jobs(bed.workers[0]))
        broken = bed.add_node(env={"PYTHONPATH": "/tmp/broken"}, files={"/tmp/broken/lightgbm.py": "import absent"})
        print(f"exit {driver.end(timeout=300)}:", driver.said.splitlines()[-1])
        broken.kill()
        hold.unlink()
        wait_until(lambda: bed.head.run("ray", "status").stdout.count("/1.0 CPU"), 90)
        assert Driver(bed.head, "resume", "run", "--address", "auto").end() == 0
        Stored.read(bed.head.path("/tmp/run")).check_finished(8)


def bucket():
    """Read in mid-search from another machine, out of reach for a while, and resumed on that machine."""
    with Testbed(workers=1, s3=True) as bed:
        laptop, out = bed.add_machine(), bed.s3.uri("run")
        for machine in (bed.head, laptop):
            equip(machine, 16)
        driver = Driver(bed.head, *ON_CLUSTER, out)
        driver.until_jobs(bed.workers[0], 4)
        hold = order(bed.workers[0], "train-hold")
        driver.until(lambda: Stored.read(bed.s3.folder / "run").steps)
        for command in (("top",), ("compare",), ("report", "--out", "report.html")):
            laptop.run("stocktune", *command, out)
        bed.s3.stop()
        hold.unlink()
        driver.until_jobs(bed.workers[0], 2)
        hold.touch()
        driver.until("will be tried again")
        bed.s3.start()
        assert driver.end(signal.SIGTERM) == 130
        stopped = Stored.read(bed.s3.folder / "run")
        assert Driver(laptop, "resume", out).end() == 0
        (run := Stored.read(bed.s3.folder / "run")).check_finished(16)
        run.check_keeps(stopped)
        check_nothing_left(laptop)
        print(f"{stopped.state['status']} with {len(stopped.trials)} trials begun, and finished elsewhere")


def launching():
    """A node with 3 CPUs and memory for 2 slots, on a cluster that looks as if an autoscaler ran it."""
    with Testbed(workers=0) as bed:
        node = bed.add_node(3, "--memory=2500000000", env={"RAY_NODE_TYPE_NAME": "workers"})
        equip(bed.head, 40, stocks=1500, days=800)
        plan = bed.head.run("stocktune", *ON_CLUSTER, "run", "--dry-run", "--format", "json")
        assert [row["slots"] for row in json.loads(plan.stdout)] == [2, 2]
        assert not bed.head.path("/tmp/run").exists()
        before, hold = bed.bytes_received(node), order(node, "train-hold")
        driver = Driver(bed.head, *ON_CLUSTER, "run")
        driver.until_jobs(node, 2)
        time.sleep(6)
        at_start, held = bed.bytes_received(node), len(jobs(node))
        status = bed.head.run("ray", "status").stdout
        hold.unlink()
        assert (driver.end(), held) == (0, 2)
        Stored.read(bed.head.path("/tmp/run")).check_finished(40)
        print("the autoscaler sees:", *re.findall(r".*pending placement groups.*", status))
        print(
            plan.stderr.splitlines()[-1],
            f"The node had received {(at_start - before) / 1e6:.0f} MB when its 2 workers began,",
            f"and {(bed.bytes_received(node) - before) / 1e6:.0f} MB after 40 trials and the finalists,",
            f"with {len({job['pid'] for job in jobs(node)})} workers in all.",
        )


def leaks(trials=500):
    with Machine() as machine:
        equip(machine, trials, sleep=0.0, leak=2_000_000)
        assert Driver(machine, "search", "search.toml", "--out", "run", "--cpus", "1").end(timeout=900) == 0
        lives = defaultdict(list)
        for job in jobs(machine):
            lives[job["pid"]].append(job["memory"] / 1e6)
        print(
            "leaking 2 MB a trial:",
            *(f"{len(mb)} trials, {mb[0]:.0f} to {mb[-1]:.0f} MB;" for mb in lives.values()),
        )


def keras_memory(trials=40):
    with Machine() as machine:
        equip(machine, 1, stocks=40, days=400)
        flags = "--tasks", "binary", "--families", "mlp,gru,cnn", "--trials", trials, "--epochs", 0.3
        driver, memory = Driver(machine, *REAL_SEARCH, "run", "--cpus", 1, *flags), []
        while not driver.has_ended:
            memory += [(used.rss - used.shared) / 1e6 for used in _workers_memory(driver)]
            time.sleep(1)
        assert driver.end() == 0, driver.said
    fifths = [max(memory[len(memory) * part // 5 : len(memory) * (part + 1) // 5]) for part in range(5)]
    print(f"{trials} Keras trials on one worker; most MB in each fifth of the time:", *map(round, fifths))


def _workers_memory(driver):
    found = []
    with suppress(psutil.Error):
        for process in driver.descendants():
            with suppress(psutil.Error):
                found += [process.memory_info()] * process.name().startswith(("ray::Resource", "ray::Worker"))
    return found


def threads():
    """CPU time over wall time in steady training. Needs two free cores, or `nice -n -20`."""
    with Machine() as machine:
        del machine.environment["OMP_NUM_THREADS"]
        equip(machine, 1, stocks=400, days=400)
        for cpus in (1, 2):
            flags = "--tasks", "rank", "--families", "mlp,lightgbm,hypergraph", "--trials", 3, "--epochs", 1
            driver = Driver(machine, *REAL_SEARCH, cpus, "--cpus", cpus, "--cpus-per-trial", cpus, *flags)
            assert driver.end() == 0, driver.said
            for trial in Stored.read(machine.path(f"/tmp/{cpus}")).trials:
                used = trial["cpu_seconds_per_epoch"] / trial["wall_seconds_per_epoch"]
                print(f"{trial['family']} with {cpus} CPUs used {used:.2f}")


def services_killed():
    """The private Ray's own services are killed, as they may be for memory."""
    for service in ("raylet", "gcs_server"):
        with Machine() as machine:
            equip(machine, 30)
            driver = Driver(machine, "search", "search.toml", "--out", "run")
            driver.until_jobs(machine, 3)
            next(process for process in driver.descendants() if process.name() == service).kill()
            start, code = time.monotonic(), driver.end()
            print(f"{service} killed: exit {code} after {time.monotonic() - start:.0f} s")
            wait_until(lambda machine=machine: not machine.processes())
            assert Driver(machine, "resume", "run").end() == 0
            Stored.read(machine.path("/tmp/run")).check_finished(30)


DRILLS = (
    *(kills, interrupts, disks, services_killed, workers, nodes, broken_node, bucket),
    *(launching, leaks, keras_memory, threads),
)

if __name__ == "__main__":
    by_name = {drill.__name__: drill for drill in DRILLS}
    for name in sys.argv[1:] or by_name:
        print(f"== {name}", flush=True)
        by_name[name]()
