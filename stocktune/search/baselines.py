"""The simple forecasts that a model has to beat."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from stocktune.market.bars import Bars
from stocktune.market.dataset import Dataset
from stocktune.market.figures import Evaluation
from stocktune.market.panel import OUTPUTS
from stocktune.market.periods import Period
from stocktune.market.scoring import evaluate
from stocktune.spec import Task
from stocktune.trainables.targets import rank_targets

_MOMENTUM_DAYS = (240, 20)  # the usual year, less the last month
_RIDGE_ROWS = 400_000
_LOGISTIC_ROWS = 100_000
_LOGISTIC_ITERATIONS = 30
_PENALTY = 1e-3
_ROWS_AT_ONCE = 65_536

Forecast = Callable[[np.ndarray], np.ndarray]  # panel rows -> outputs


def price_rules(bars: Bars, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Scores for `rows` that need no fitting."""
    first = bars.bounds[bars.stock[rows]]

    def past_return(start: int, end: int) -> np.ndarray:
        ratio = bars.close[np.maximum(rows - end, first)] / bars.close[np.maximum(rows - start, first)]
        return (ratio - 1).round(9).astype(np.float32)

    return {"reversal": -past_return(1, 0), "momentum": past_return(*_MOMENTUM_DAYS)}


class Baselines:
    """Fitted on the training period. The linear models read the last day of the widest feature set in use."""

    def __init__(self, dataset: Dataset, cost_bp: float) -> None:
        self._tasks, self._cost_bp = list(dataset.examples), cost_bp
        self._features = max(dataset.panel.features.values(), key=lambda values: values.shape[1])
        self._forecasts: dict[tuple[Task, str], Forecast] = {}
        for task, examples in dataset.examples.items():
            if task == "rank":
                targets = rank_targets.__wrapped__(dataset.panel, examples, "ranked")
                self._forecasts[task, "linear"] = self._ridge(examples.rows, targets)
            else:
                counts = np.bincount(examples.labels, minlength=OUTPUTS[task]) + 1
                self._forecasts[task, "majority"] = _constant(counts / counts.sum())
                self._forecasts[task, "linear"] = self._logistic(examples.rows, examples.labels, np.log(counts))

    def score(self, period: Period, rules: dict[str, np.ndarray]) -> dict[tuple[str, str], Evaluation]:
        """By task and baseline. `rules` are the `price_rules` of the period's rows."""
        evaluations: dict[tuple[str, str], Evaluation] = {}
        for name, scores in rules.items():
            evaluation = evaluate(scores, "rank", period, self._cost_bp)
            evaluations |= {(task, name): evaluation for task in self._tasks}
        for (task, name), forecast in self._forecasts.items():
            chunks = np.array_split(period.rows, len(period.rows) // _ROWS_AT_ONCE + 1)
            outputs = np.concatenate([forecast(rows) for rows in chunks])
            evaluations[task, name] = evaluate(outputs, task, period, self._cost_bp)
        return evaluations

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        inputs = np.ones((len(rows), self._features.shape[1] + 1), np.float32)
        inputs[:, 1:] = self._features[rows]
        return inputs

    def _ridge(self, rows: np.ndarray, targets: np.ndarray) -> Forecast:
        sample = slice(None, None, len(rows) // _RIDGE_ROWS + 1)
        inputs = self._inputs(rows[sample])
        gram = inputs.T @ inputs + _PENALTY * len(inputs) * np.eye(inputs.shape[1])
        weights = np.linalg.solve(gram, inputs.T @ targets[sample]).astype(np.float32)
        return lambda rows: self._inputs(rows) @ weights

    def _logistic(self, rows: np.ndarray, labels: np.ndarray, prior: np.ndarray) -> Forecast:
        sample = slice(None, None, len(rows) // _LOGISTIC_ROWS + 1)
        inputs = self._inputs(rows[sample])
        actual = np.eye(len(prior), dtype=np.float32)[:, labels[sample]]

        def logits(flat: np.ndarray, inputs: np.ndarray) -> np.ndarray:
            return np.float32(flat.reshape(len(prior), -1)) @ inputs.T + np.float32(prior[:, None])

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            log_probabilities = log_softmax(logits(flat, inputs), axis=0)
            value = -(log_probabilities * actual).sum(dtype=np.float64) / len(inputs)
            gradient = (np.exp(log_probabilities) - actual) @ inputs / len(inputs)
            return value + _PENALTY / 2 * flat @ flat, gradient.ravel() + _PENALTY * flat

        start = np.zeros(len(prior) * inputs.shape[1])
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _LOGISTIC_ITERATIONS}).x
        return lambda rows: softmax(logits(best, self._inputs(rows)), axis=0).T


def _constant(probabilities: np.ndarray) -> Forecast:
    return lambda rows: np.tile(np.float32(probabilities), (len(rows), 1))
