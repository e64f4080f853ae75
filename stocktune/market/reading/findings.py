"""The record of what reading dropped, repaired or noticed."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

_EXAMPLES = 3


@dataclass
class Finding:
    action: str  # "read", "skipped", "dropped", "repaired", "adjusted", "spliced", "noted" or "unusable"
    what: str  # a plural noun phrase
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        examples = f" ({'; '.join(self.examples)})" if self.examples else ""
        return f"{self.action.capitalize()} {self.what}: {self.count:,}{examples}."


def summary(findings: Sequence[Finding]) -> tuple[str, ...]:
    """One sentence for all that was read, then one for each other finding."""
    read = {found.what: found for found in findings if found.action == "read"}
    files = f" from {read['files of bars'].count:,} files" if "files of bars" in read else ""
    opening = f"Read {read.pop('dated rows').count:,} rows{files} and kept {read.pop('rows kept').count:,}"
    *counts, last = (_counted(found) for what, found in read.items() if not what.startswith("files of"))
    others = (str(found) for found in findings if found.action != "read")
    return (f"{opening}: {', '.join(counts)} and {last}.", *others)


def _counted(found: Finding) -> str:
    what = found.what if found.count > 1 else re.sub(r"s\b", "", found.what, count=1)
    return f"{found.count:,} {what}" + "".join(f" ({example})" for example in found.examples)


class Findings:
    def __init__(self) -> None:
        self._found: dict[tuple[str, str], Finding] = {}

    def add(self, action: str, what: str, count: int, examples: Iterable[str] = ()) -> None:
        """Counts `count` more of a kind. Only the first few `examples` are taken, so pass a generator."""
        if count:
            finding = self._found.setdefault((action, what), Finding(action, what))
            finding.count += int(count)
            finding.examples += islice(examples, _EXAMPLES - len(finding.examples))

    def all(self) -> list[Finding]:
        return sorted(self._found.values(), key=lambda finding: finding.action != "read")
