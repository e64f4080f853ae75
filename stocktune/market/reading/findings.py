"""The record of what reading dropped, repaired or noticed."""

from collections.abc import Iterable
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
