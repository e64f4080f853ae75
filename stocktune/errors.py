"""The errors that users see as a message rather than a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in what the user gave. The message names the place, the cause and the cure."""


class SearchError(RuntimeError):
    """A search that started and could not finish."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to `word`, or all of them when none is near."""
    names = list(known)
    nearest = get_close_matches(word.lower(), names, n=3)
    if nearest:
        return "Did you mean " + " or ".join(f'"{name}"' for name in nearest) + "?"
    return f"Choose from: {', '.join(names)}."
