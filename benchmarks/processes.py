"""Running something in a process of its own, so that imports, threads and caches start afresh."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.footprint import Footprint, measure
from benchmarks.options import Options
from benchmarks.rows import Findings

_Result = TypeVar("_Result")
_LAST_WORDS = 4000


def isolated(function: Callable[..., _Result], *arguments: Any) -> _Result:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def run_benchmark(name: str, options: Options) -> Findings:
    started = time.perf_counter()
    print(f"Running {name}.", file=sys.stderr)
    findings = import_module(f"benchmarks.{name}").run(options)
    print(f"Finished {name} in {time.perf_counter() - started:.0f} s.", file=sys.stderr)
    return findings


def run_module(module: str, *arguments: object, **limits: float) -> Footprint:
    """`python -m module`, with an empty data cache and `measure`'s limits. Silent unless it fails."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+", errors="replace") as output:
        used = measure(
            [sys.executable, "-m", module, *map(str, arguments)],
            **limits,
            cwd=Path(__file__).parent.parent,
            env=os.environ | {"STOCKTUNE_CACHE": cache},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        if used.exit_code and not used.cut:
            output.seek(0)
            raise RuntimeError(f"{module} exited with {used.exit_code}:\n{output.read()[-_LAST_WORDS:]}")
    return used
