"""A search's progress on stderr: live in a terminal, plain lines when piped."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from stocktune.search.observer import Observer, Progress

_SECONDS_BETWEEN_LINES = 10


class _Terminal(Observer):
    def __init__(self, live: Live) -> None:
        self._live = live
        self._last_line = -math.inf

    def note(self, text: str) -> None:
        self._live.console.print(Text(text), soft_wrap=True)

    def update(self, progress: Progress) -> None:
        ended = sum(count for status, count in progress.by_status.items() if status != "running")
        states = ", ".join(f"{count} {status}" for status, count in progress.by_status.items()) or "starting"
        left = "" if progress.seconds_left is None else f", about {_clock(progress.seconds_left)} left"
        slots = {0: ", waiting for nodes", 1: " on 1 slot"}.get(progress.slots, f" on {progress.slots} slots")
        lines = [
            f"{ended}/{progress.trials} trials ({states}){slots}, {_clock(progress.seconds)}{left}",
            *(
                f"best {task}: {best.metric} {best.objective:.4f} (trial {best.trial}, {best.family})"
                for task, best in progress.best.items()
            ),
        ]
        if self._live.is_started:
            self._live.update(
                Group(ProgressBar(progress.trials, ended, 60), Text("\n" + "\n".join(lines))), refresh=True
            )
        elif progress.seconds - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = progress.seconds
            self.note("; ".join(lines))


@contextmanager
def shown() -> Iterator[Observer]:
    """An observer for the length of a search, during which SIGTERM acts as Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
    observer = _Terminal(live)
    if live.console.is_interactive:
        live.start()
    try:
        yield observer
    except KeyboardInterrupt:
        observer.note("Interrupted.")
        raise
    finally:
        live.stop()


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{seconds:02}s"
