"""Wall time and peak memory of a command and every process it starts.

    python -m benchmarks.footprint -- stocktune search --bars bars/ --out run

Memory is the proportional set size (PSS) summed over the process tree, so a page that workers share, as in
Ray's object store, counts once. It is read from /proc every second or few, which needs Linux.
"""

import argparse
import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

SAMPLE_SECONDS = 1.0
MOST_SAMPLING_SHARE = 0.025  # of one core; reading large processes' memory maps is slow, so they are read less often
GRACE_SECONDS = 15.0


@dataclass(frozen=True)
class Footprint:
    exit_code: int
    wall_seconds: float
    peak_bytes: int
    cut: str | None = None
    """The limit at which the command was ended: "time" or "memory"."""


def measure(
    command: Sequence[str], *, timeout: float | None = None, most_bytes: float | None = None, **popen: Any
) -> Footprint:
    """Run `command` to its end, or until it passes a limit. `popen` goes to `subprocess.Popen`."""
    started = time.perf_counter()
    process = subprocess.Popen(command, **popen)
    root = psutil.Process(process.pid)
    peak, cut, pause = 0, None, SAMPLE_SECONDS
    ended = os.pidfd_open(process.pid)  # `wait` with a timeout polls, and would be up to 50 ms late
    while cut is None and not select.select([ended], [], [], pause)[0]:
        before = time.thread_time()
        peak = max(peak, sum(_pss(member.pid) for member in _tree(root)))
        pause = max(SAMPLE_SECONDS, (time.thread_time() - before) / MOST_SAMPLING_SHARE)
        if timeout is not None and time.perf_counter() - started > timeout:
            cut = "time"
        elif most_bytes is not None and peak > most_bytes:
            cut = "memory"
    wall_seconds = time.perf_counter() - started
    os.close(ended)
    if cut:
        _end(process, _tree(root))
    return Footprint(process.wait(), wall_seconds, peak, cut)


def _tree(root: psutil.Process) -> list[psutil.Process]:
    try:
        return [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _pss(pid: int) -> int:
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except OSError:  # It ended after the tree was listed.
        return 0
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))


def _end(process: subprocess.Popen, tree: list[psutil.Process]) -> None:
    """Interrupt the command, so that it can stop its Ray and clear up, then kill what is left of its tree."""
    process.send_signal(signal.SIGINT)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    for member in tree:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", nargs="+")
    # Ctrl-C reaches the command too. A handler, unlike SIG_IGN, is not inherited by it.
    signal.signal(signal.SIGINT, lambda *_: None)
    used = measure(parser.parse_args().command)
    print(f"wall {used.wall_seconds:.1f} s, peak summed PSS {used.peak_bytes / 1e9:.2f} GB", file=sys.stderr)
    sys.exit(used.exit_code)


if __name__ == "__main__":
    main()
