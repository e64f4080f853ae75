"""What a benchmark finds, and how it is printed and read back."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stocktune.errors import InputError


@dataclass(frozen=True)
class Row:
    what: str
    unit: str
    ours: float
    against: str = ""
    peer: float | None = None
    ratio: float | None = None  # above 1 where stocktune is ahead
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Findings:
    measured_on: str
    rows: list[Row]
    details: list[dict[str, Any]] = field(default_factory=list)  # a second table
    raw: dict[str, Any] = field(default_factory=dict)  # saved, not printed


def cost(what: str, unit: str, ours: float, against: str, peer: float, target: float | None = None) -> Row:
    """A figure of which less is better."""
    return _compared(what, unit, ours, against, peer, peer / ours, target)


def speed(what: str, unit: str, ours: float, against: str, peer: float, target: float | None = None) -> Row:
    """A figure of which more is better."""
    return _compared(what, unit, ours, against, peer, ours / peer, target)


def level(what: str, unit: str, ours: float, least: float) -> Row:
    """A figure with a target of its own, and no peer."""
    return Row(what, unit, ours, target=f"{least:g}", met=bool(ours >= least))


def _compared(what: str, unit: str, ours: float, against: str, peer: float, ratio: float, target: float | None) -> Row:
    if target is None:
        return Row(what, unit, ours, against, peer, ratio)
    return Row(what, unit, ours, against, peer, ratio, f"{target:g}x", bool(ratio >= target))


def read_saved(file: Path, key: str, writer: str) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(saved := json.loads(file.read_text()), dict) and key in saved:
            return saved
    raise InputError(f"{file}: expected a file that `python -m benchmarks {writer}` wrote. Check the path.")


def markdown(name: str, findings: Findings) -> str:
    rows = [
        {
            "what": row.what,
            "unit": row.unit,
            "stocktune": row.ours,
            "against": row.against,
            "peer": row.peer,
            "ratio": None if row.ratio is None else f"{row.ratio:.2f}x",
            "target": row.target,
            "result": {True: "met", False: "missed", None: None}[row.met],
        }
        for row in findings.rows
    ]
    tables = [_table(table) for table in (rows, findings.details) if table]
    return "\n\n".join([f"## {name}", findings.measured_on, *tables]) + "\n"


def _table(records: Sequence[dict[str, Any]]) -> str:
    def line(cells: Iterable[Any]) -> str:
        return f"| {' | '.join(map(_cell, cells))} |"

    names = list(dict.fromkeys(name for record in records for name in record))
    body = [line(record.get(name) for name in names) for record in records]
    return "\n".join([line(names), line(["---"] * len(names)), *body])


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value).replace("|", "\\|")
