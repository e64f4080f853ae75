"""From what learners predict to the forecast that is scored: smoothed over days, or blended over models."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stocktune.market.days import by_day, centred_ranks
from stocktune.market.panel import OUTPUTS
from stocktune.spec import Task
from stocktune.trainables.learner import Learner


class Forecaster:
    """A learner's outputs on `rows`, each the mean over the stock's last `smoothing` market days."""

    def __init__(self, learner: Learner, rows: np.ndarray) -> None:
        self._learner, self._rows = learner, rows
        self._days = int(learner.recipe.params.get("smoothing", 1))

    def __call__(self) -> np.ndarray:
        if self._days == 1:
            return self._predict(self._rows)
        outputs = self._predict(self._with_earlier_rows)
        panel = self._learner.panel
        stock, day = panel.stock[self._with_earlier_rows], panel.day[self._with_earlier_rows]
        last = np.searchsorted(self._with_earlier_rows, self._rows)
        total, count = outputs[last], np.ones(len(last), np.float32)
        for back in range(1, self._days):
            earlier = np.maximum(last - back, 0)
            recent = (last >= back) & (stock[earlier] == stock[last]) & (day[last] - day[earlier] < self._days)
            total[recent] += outputs[earlier[recent]]
            count += recent
        return (total.T / count).T

    @cached_property
    def _with_earlier_rows(self) -> np.ndarray:
        panel = self._learner.panel
        wanted = np.isin(panel.day, np.unique(panel.day[self._rows])[:, None] - np.arange(self._days))
        if self._learner.recipe.task != "rank":
            wanted &= np.isin(panel.stock, panel.stock[self._rows])
        return np.flatnonzero(wanted)

    def _predict(self, rows: np.ndarray) -> np.ndarray:
        outputs = np.asarray(self._learner.predict(rows), np.float32)
        task = self._learner.recipe.task
        expected = (len(rows),) if task == "rank" else (len(rows), OUTPUTS[task])
        if outputs.shape != expected:
            raise ValueError(f"predict should give the shape {expected} for {task}, got {outputs.shape}")
        return outputs


def comparable(outputs: np.ndarray, task: Task, day: np.ndarray) -> np.ndarray:
    """Outputs on a scale that all models share: probabilities as they are, scores as ranks within the day."""
    if task != "rank":
        return outputs
    ranks = np.empty_like(outputs)
    for positions in by_day(day):
        ranks[positions] = centred_ranks(outputs[positions])
    return ranks


def blend(members: Sequence[np.ndarray]) -> np.ndarray:
    """An ensemble's outputs from its members' comparable ones. A member counts as often as it is listed."""
    return sum(members[1:], members[0]) / np.float32(len(members))
