"""Environment variables that hold for a while."""

import os
from collections.abc import Mapping
from contextlib import ExitStack


def set_environment(stack: ExitStack, values: Mapping[str, str | None]) -> None:
    """Sets (or with None, removes) variables until `stack` closes, and leaves all others alone."""

    def assign(name: str, value: str | None) -> None:
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

    for name, value in values.items():
        stack.callback(assign, name, os.environ.get(name))
        assign(name, value)
