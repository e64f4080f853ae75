"""A real Ray cluster on one machine, whose nodes share a private network and no files.

Every machine has its own network, mount and process namespaces, with empty /tmp and /dev/shm, and is
plugged into a switch that has no route out. Needs root.

    with Testbed(workers=2) as bed:
        bed.head.run("stocktune", "search", "--bars", bed.head.put(bars), "--address", bed.address, ...)
        bed.workers[0].kill()
"""

import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import psutil
import pytest

import stocktune
from tests.cluster.s3_server import S3Server

SUBNET = "10.77.0"
HOME = "/tmp/home"

# Process 1 of a machine. It collects orphans, and when its input closes (so also if the test is killed)
# it exits, at which the kernel ends everything else there.
_BOOT = f"""
ip link set lo up
mount -t tmpfs tmpfs /tmp
mount -t tmpfs tmpfs /dev/shm
mkdir {HOME}
echo '{{}}' > {HOME}/ray_bootstrap_config.yaml
echo up
exec env --ignore-signal=CHLD cat
"""
_UNSHARE = ("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
_IMPATIENCE = {
    "RAY_health_check_initial_delay_ms": "1000",
    "RAY_health_check_period_ms": "300",
    "RAY_health_check_timeout_ms": "1500",
    "RAY_health_check_failure_threshold": "3",
}


@cache
def _can_unshare():
    tools = all(shutil.which(tool) for tool in ("unshare", "nsenter", "ip"))
    return tools and subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


def require_namespaces():
    if not _can_unshare():
        pytest.skip("needs root on Linux, with unshare, nsenter and ip, to make network namespaces")
    if any(Path(place).resolve().is_relative_to("/tmp") for place in (sys.prefix, __file__)):
        pytest.skip("the checkout or its environment is under /tmp, which test machines cannot see")


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        time.sleep(0.1)
    return outcome


class Machine:
    """Namespaces with loopback only. Commands start in its /tmp, with `environment`."""

    def __init__(self, ip="127.0.0.1"):
        require_namespaces()
        self.ip = ip
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "HOME": HOME,  # its ray_bootstrap_config.yaml keeps Ray from asking cloud metadata addresses
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "AWS_EC2_METADATA_DISABLED": "true",
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": str(Path(stocktune.__file__).parents[1]),
        }
        self._holder = subprocess.Popen(
            [*_UNSHARE, "sh", "-ec", _BOOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        said = self._holder.stdout.readline()
        assert said == b"up\n", said
        (self._init,) = psutil.Process(self._holder.pid).children()
        self._started = []
        self.pid = self._init.pid

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self, *command, env=None, **options):
        """Starts a command, by default with its output and errors in one pipe. Signal it with `signal`."""
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "stdin": subprocess.DEVNULL,
        } | options
        enter = ["nsenter", "--target", str(self.pid), "--net", "--mount", "--pid", "env", "--chdir=/tmp"]
        process = subprocess.Popen(
            [*enter, "--default-signal=INT", *map(str, command)],
            env=self.environment | (env or {}),
            text=True,
            start_new_session=True,
            **options,
        )
        self._started.append(process)
        return process

    def run(self, *command, env=None, check=True, timeout=180):
        process = self.start(*command, env=env, stderr=subprocess.PIPE)
        stdout, stderr = process.communicate(timeout=timeout)
        assert not check or process.returncode == 0, f"{command} failed:\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def signal(self, process, number):
        """Signals the command that `start` started, rather than the nsenter that waits for it."""
        (command,) = psutil.Process(process.pid).children()
        command.send_signal(number)

    def path(self, inside):
        """Where the test can read or write this machine's file `inside`."""
        return Path(f"/proc/{self.pid}/root{inside}")

    def put(self, source):
        """Copies a file or folder into this machine's /tmp, and returns its path there."""
        inside = f"/tmp/{Path(source).name}"
        (shutil.copytree if Path(source).is_dir() else shutil.copy)(source, self.path(inside))
        return inside

    def processes(self):
        """The command lines of all that runs here."""
        folders = [folder for folder in self.path("/proc").iterdir() if folder.name.isdigit()]
        lines = []
        for folder in folders:
            with suppress(OSError):
                if folder.name != "1" and (line := (folder / "cmdline").read_text()):
                    lines.append(line.replace("\0", " ").strip())
        return lines

    def kill(self):
        """Ends every process here at once, as a preemption would."""
        with suppress(psutil.NoSuchProcess):
            self._init.kill()
        for process in [*self._started, self._holder]:
            with process:  # closes its pipes and waits
                pass


class Testbed:
    """A head and `workers` nodes, started by `ray start` with token authentication.

    `jobs` also starts the job server, at `job_address`, which costs several seconds and a gigabyte.
    `impatient` has the head give up on a silent node after about 6 s, not Ray's minute.
    `s3` starts a bucket server that every machine is set up to use: see `self.s3.uri`.
    """

    __test__ = False
    address = f"{SUBNET}.2:6379"
    job_address = f"http://{SUBNET}.2:8265"

    def __init__(self, workers=2, cpus=1, head_cpus=0, jobs=False, s3=False, impatient=False):
        self._settings = _IMPATIENCE if impatient else {}
        self._plan = workers, cpus, head_cpus, jobs, s3
        self.token = secrets.token_hex(32)
        self.workers = []
        self.s3 = None
        self._machines = 0

    def __enter__(self):
        workers, cpus, head_cpus, jobs, s3 = self._plan
        with ExitStack() as self._stack:
            self._switch = self._stack.enter_context(Machine(f"{SUBNET}.1"))
            self._ip(
                self._switch,
                "link add bridge0 type bridge",
                f"address add {self._switch.ip}/24 dev bridge0",
                "link set bridge0 up",
            )
            if s3:
                self.s3 = self._stack.enter_context(S3Server(self._switch))
            self.head = self.add_machine()
            self.head.environment |= self._settings
            dashboard = [f"--include-dashboard={jobs}", f"--dashboard-host={self.head.ip}"]
            self._start_ray(self.head, head_cpus, "--head", "--port=6379", *dashboard)
            for _ in range(workers):
                self.add_node(cpus)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def add_machine(self):
        """A machine on the network, with the token but no Ray: a user's laptop."""
        self._machines += 1
        machine = self._stack.enter_context(Machine(f"{SUBNET}.{self._machines + 1}"))
        machine.environment |= {"RAY_AUTH_TOKEN": self.token} | (self.s3.environment if self.s3 else {})
        port = self._port(machine)
        self._ip(
            self._switch,
            f"link add {port} type veth peer name eth0 netns /proc/{machine.pid}/ns/net",
            f"link set {port} master bridge0 up",
        )
        # No default route: the subnet is all that can be reached.
        self._ip(machine, f"address add {machine.ip}/24 dev eth0", "link set eth0 up")
        return machine

    def add_node(self, cpus=1, *options, env=None, files=None):
        """Joins another worker. `options` go to `ray start`, and `env` to all that it starts."""
        machine = self.add_machine()
        for name, text in (files or {}).items():
            machine.path(name).parent.mkdir(exist_ok=True)
            machine.path(name).write_text(text)
        machine.environment |= env or {}
        self._start_ray(machine, cpus, f"--address={self.address}", *options)
        self.workers.append(machine)
        return machine

    def cut(self, machine):
        """Drops all of the machine's traffic, and tells neither side."""
        self._ip(self._switch, f"link set {self._port(machine)} nomaster")

    def restore(self, machine):
        self._ip(self._switch, f"link set {self._port(machine)} master bridge0")

    def bytes_received(self, machine):
        (line,) = (line for line in Path(f"/proc/{machine.pid}/net/dev").read_text().splitlines() if "eth0:" in line)
        return int(line.split()[1])

    def _start_ray(self, machine, cpus, *options):
        sizes = [f"--num-cpus={cpus}", f"--object-store-memory={2**29}"]
        log = machine.path("/tmp/ray-start.log")
        with log.open("w") as output:  # not a pipe, which Ray's services would hold open
            command = ["ray", "start", f"--node-ip-address={machine.ip}", "--disable-usage-stats", *sizes]
            code = machine.start(*command, *options, stdout=output).wait(180)
        assert code == 0, log.read_text()

    @staticmethod
    def _port(machine):
        return f"port{machine.ip.rpartition('.')[2]}"

    @staticmethod
    def _ip(machine, *commands):
        enter = ["nsenter", "--target", str(machine.pid), "--net"]
        subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
