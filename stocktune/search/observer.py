"""How a search tells of its progress."""

import logging
from dataclasses import dataclass

_log = logging.getLogger("stocktune")


@dataclass(frozen=True)
class Best:
    trial: int
    family: str
    metric: str
    objective: float


@dataclass(frozen=True)
class Progress:
    trials: int  # planned
    by_status: dict[str, int]
    best: dict[str, Best]  # by task
    slots: int
    seconds: float
    seconds_left: float | None


class Observer:
    """Sends notes to the "stocktune" logger. Subclass it to show more."""

    def note(self, text: str) -> None:
        _log.info(text)

    def update(self, progress: Progress) -> None:
        """Called about once a second while trials run."""
