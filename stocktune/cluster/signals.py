"""Steps that Ctrl-C must not cut in half, such as clearing up."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C and SIGTERM take effect after the block, unless they come twice."""
    arrived: list[int] = []

    def defer(number: int, frame: object) -> None:
        if arrived:
            raise KeyboardInterrupt
        arrived.append(number)

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                handlers.callback(signal.signal, number, signal.signal(number, defer) or signal.SIG_DFL)
        yield
    for each in arrived:
        signal.raise_signal(each)
