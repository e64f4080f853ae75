"""An ensemble of finalists: chosen on validation, and blended as its members are scored."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from stocktune.trainables.outputs import blend

_MOST_PICKS = 8
_MOST_MEMBERS = 5  # each one more costs a pass over the data in every later forecast


def choose_members(outputs: Mapping[int, np.ndarray], merit: Callable[[np.ndarray], float]) -> list[int]:
    """Greedy selection with replacement (Caruana et al. 2004), from comparable outputs by trial.

    A finalist that repeats the members adds nothing, so diverse ones get picked. The second pick is
    forced to be another finalist; the best blend on the way wins.
    """
    picks: list[int] = []
    best: tuple[float, list[int]] = (-np.inf, [])
    while len(outputs) > 1 and len(picks) < _MOST_PICKS:
        candidates = [trial for trial in outputs if [trial] != picks and len({*picks, trial}) <= _MOST_MEMBERS]
        merits = {trial: merit(blend([outputs[each] for each in (*picks, trial)])) for trial in candidates}
        picks.append(max(merits, key=merits.__getitem__))
        if len(picks) > 1 and merits[picks[-1]] > best[0]:
            best = merits[picks[-1]], sorted(picks)
    return best[1]


class RunningBlend:
    """`blend`, for outputs that come in any order. They are large, so each is summed as soon as its turn comes."""

    def __init__(self, members: Sequence[int]) -> None:
        self._count, self._unsummed = len(members), list(members)
        self._early: dict[int, np.ndarray] = {}
        self._total: np.ndarray | int = 0

    @property
    def is_whole(self) -> bool:
        return not self._unsummed

    def add(self, member: int, outputs: np.ndarray) -> None:
        self._early[member] = outputs
        while self._unsummed and self._unsummed[0] in self._early:
            self._total += self._early[self._unsummed.pop(0)]
        if member in self._unsummed:
            # A worker's array holds its place in Ray's object store, which stalls every worker when it is full.
            self._early[member] = outputs.copy()
        self._early = {each: held for each, held in self._early.items() if each in self._unsummed}

    def outputs(self) -> np.ndarray:
        return np.divide(self._total, np.float32(self._count))
