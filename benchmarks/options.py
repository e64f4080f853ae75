"""What `python -m benchmarks` was asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

_Size = TypeVar("_Size")


@dataclass(frozen=True)
class Options:
    """The command's flags, which `--help` describes. A size left as None is the benchmark's own."""

    scratch: Path  # shared by the benchmarks of one command, and removed after it
    toy: bool = False
    bars: Path | None = None
    sectors: Path | None = None
    end: str | None = None
    stocks: int | None = None
    days: int | None = None
    trials: int | None = None
    epochs: float | None = None
    contestants: list[str] | None = None
    merge: list[Path] | None = None
    timeout: float = 3600.0
    networks: list[int] | None = None
    curves: Path | None = None
    cpu_seconds: float = 600.0
    studies: list[str] | None = None
    run: Path | None = None
    cores: int | None = None
    workers: int | None = None

    def sized(self, real: _Size, toy: _Size) -> _Size:
        return toy if self.toy else real
