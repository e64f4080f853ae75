"""Choosing an ensemble of finalists on validation."""

from collections.abc import Callable, Mapping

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
