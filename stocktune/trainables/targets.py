"""The label transforms of the rank task."""

from functools import lru_cache

import numpy as np

from stocktune.market.days import by_day, centred_ranks
from stocktune.market.panel import Examples, Panel

_CLIP = 5.0


@lru_cache(maxsize=3)
def rank_targets(panel: Panel, examples: Examples, label: str) -> np.ndarray:
    """(examples,) float32 with a deviation near 1, so that one learning rate or penalty suits every label.

    `raw` is the return over its overall deviation; `standardised` and `ranked` are within each day.
    """
    returns = examples.labels
    if label == "raw":
        return returns / (returns.std() or 1)
    targets = np.empty_like(returns)
    for positions in by_day(panel.day[examples.rows]):
        today = returns[positions]
        if label == "ranked":
            targets[positions] = centred_ranks(today) * np.sqrt(12)
        else:
            targets[positions] = np.clip((today - today.mean()) / (today.std() or 1), -_CLIP, _CLIP)
    return targets
