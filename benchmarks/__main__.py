"""Runs benchmarks and prints each figure beside its peer's and its target, as Markdown.

A ratio above 1 is in stocktune's favour. A missed target is a finding, and leaves the exit status at 0.
Use a quiet Linux machine.
"""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from benchmarks.options import Options
from benchmarks.processes import isolated, run_benchmark
from benchmarks.rows import markdown
from stocktune.errors import InputError

# Each is a module with `run(options) -> Findings`.
DEFAULT = (
    *("search", "networks", "hypergraph", "boosting", "features", "replay"),
    *("utilisation", "driver", "tables", "commands", "threads", "anatomy"),
)
ON_REQUEST = ("record",)


def _path(text: str) -> Path:
    return Path(text).resolve()


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'expected a whole number from 1, got "{text}"')
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"default: {', '.join(DEFAULT)}; also: {ON_REQUEST[0]}")
    add("--toy", action="store_true", help="only prove that they run: tiny sizes, two at a time")
    add("--json", type=_path, metavar="FILE", help="also save the raw figures")

    add = parser.add_argument_group("data and size; each benchmark has a default size of its own").add_argument
    add("--bars", type=_path, metavar="PATH", help="default: a simulated market")
    add("--sectors", type=_path, metavar="PATH")
    add("--end", metavar="DATE", help="the last day taken from --bars")
    add("--stocks", type=_count, metavar="N")
    add("--days", type=_count, metavar="N")
    add("--trials", type=_count, metavar="N")
    add("--epochs", type=float, metavar="X", help="the top rung, as in `stocktune search`")

    add = parser.add_argument_group("search").add_argument
    add("--contestants", nargs="*", choices=("stocktune", "usual", "careful"), help="default: all not merged")
    add("--merge", nargs="+", type=_path, metavar="FILE", help="--json files of the same workload")
    add("--timeout", type=float, metavar="SECONDS", help=f"for each run; default: {Options.timeout:g}")

    add = parser.add_argument_group("networks").add_argument
    add("--networks", nargs="+", type=_count, metavar="N", help="the paper's numbers; default: all 27")

    add = parser.add_argument_group("record and replay").add_argument
    add("--curves", type=_path, metavar="FILE", help="what `record` extends and `replay` reads")
    add("--cpu-seconds", type=float, metavar="X", help=f"to record for; default: {Options.cpu_seconds:g}")
    add("--studies", nargs="+", metavar="STUDY", help="such as rank/lightgbm; default: all")

    add = parser.add_argument_group("utilisation and driver").add_argument
    add("--run", type=_path, help="a finished search; default: a new one of 200 trials")
    add("--cores", type=_count, metavar="N", help="that --run had; default: its --cpus, or this machine's")
    add(
        "--workers",
        type=_count,
        metavar="N",
        help="idle workers; default: as many as half the free memory holds",
    )
    return parser


def main() -> None:
    parser = _parser()
    flags = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
    names, saved_at = flags.pop("names") or DEFAULT, flags.pop("json", None)
    if unknown := set(names) - {*DEFAULT, *ON_REQUEST}:
        parser.error(f"no benchmark is called {min(unknown)}. Choose from {', '.join(DEFAULT + ON_REQUEST)}.")
    if "record" in names and "curves" not in flags:
        parser.error("record needs --curves FILE.")
    for file in (saved_at, flags.get("curves")):
        if file and (file.is_dir() or not file.parent.is_dir()):
            parser.error(f"{file} should be a file in a folder that exists.")

    saved = {}
    with tempfile.TemporaryDirectory(prefix="benchmarks-") as scratch:
        os.environ.setdefault("STOCKTUNE_CACHE", str(Path(scratch, "cache")))
        options = Options(Path(scratch), **flags)
        with ThreadPoolExecutor(2 if options.toy and "record" not in names else 1) as pool:
            outcomes = pool.map(lambda name: isolated(run_benchmark, name, options), names)
            for name, findings in zip(names, outcomes, strict=True):
                print(markdown(name + options.sized("", " (toy size)"), findings), flush=True)
                saved[name] = asdict(findings)
                if saved_at:
                    saved_at.write_text(json.dumps(saved, indent=1))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
