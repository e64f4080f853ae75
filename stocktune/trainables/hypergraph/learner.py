"""Trains the hypergraph ranker, one day's stocks to a batch."""

import io
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stocktune.errors import InputError
from stocktune.market.days import by_day
from stocktune.market.panel import Examples, Panel
from stocktune.trainables.hypergraph.attention import Hypergraph
from stocktune.trainables.hypergraph.inputs import day_batches, windows_on
from stocktune.trainables.hypergraph.losses import correlation_loss, pairwise_loss
from stocktune.trainables.hypergraph.network import Weights, initial_weights, score_day
from stocktune.trainables.hypergraph.optimiser import Optimiser
from stocktune.trainables.learner import Batch, Hardware, Learner, Recipe
from stocktune.trainables.targets import rank_targets


class HypergraphLearner(Learner):
    """Predicts from a running average of the trained weights, because one day's gradient is mostly noise."""

    def __init__(self, recipe: Recipe, panel: Panel, hardware: Hardware) -> None:
        super().__init__(recipe, panel, hardware)
        torch.set_num_threads(hardware.threads)
        self._params: dict[str, Any] = recipe.params
        if hardware.gpu and not torch.cuda.is_available():
            raise InputError("torch sees no GPU on this node. Install its CUDA build there, or set --gpus-per-trial 0.")
        self._device = torch.device("cuda" if hardware.gpu else "cpu")
        self._hypergraph = Hypergraph(panel.memberships, self._device)
        self._random = np.random.default_rng(recipe.seed)
        initial = initial_weights(
            width=self.features.shape[1],
            units=int(self._params["units"]),
            head_units=0 if self._params["activation"] == "none" else int(self._params["head_units"]),
            hyperedges=panel.memberships.shape[1],
            random=self._random,
        )
        self._averaged = {name: self._tensor(values) for name, values in initial.items()}

    @property
    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self._averaged.values())

    def begin_training(self, examples: Examples) -> None:
        params = self._params
        self._targets = rank_targets(self.panel, examples, params["label"])
        self._days = day_batches(self.panel, examples, params["batch_stocks"], self._random)
        self._weights = {name: weight.clone().requires_grad_() for name, weight in self._averaged.items()}
        self._optimiser = Optimiser(
            self._weights.values(), params["optimiser"], params["learning_rate"], params["weight_decay"]
        )

    def train_batch(self) -> Batch:
        day = next(self._days)
        scores = self._scores(self._weights, day.rows, self._dropout_mask(len(day.rows)))
        scores = scores.index_select(0, self._tensor(day.labelled))
        loss = self._loss(scores, self._tensor(self._targets[day.positions]))
        self._optimiser.descend(loss)
        # The average reaches back over a fixed share of the steps so far, so it suits every budget.
        newest_share = 1 / (1 + self._params["averaging"] * (self._optimiser.steps - 1))
        for name, weight in self._weights.items():
            self._averaged[name].lerp_(weight.detach(), newest_share)
        return Batch(work=len(day.positions), loss=loss.item())

    def scale_learning_rate(self, factor: float) -> None:
        self._optimiser.rate *= factor

    def predict(self, rows: np.ndarray) -> np.ndarray:
        scores = np.empty(len(rows), np.float32)
        with torch.inference_mode():
            for today in by_day(self.panel.day[rows]):
                scores[today] = self._scores(self._averaged, rows[today]).cpu().numpy()
        return scores

    def save(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **{name: weight.cpu().numpy() for name, weight in self._averaged.items()})
        return file.getvalue()

    def load(self, weights: bytes) -> None:
        with np.load(io.BytesIO(weights)) as arrays:
            self._averaged = {name: self._tensor(values) for name, values in arrays.items()}

    def _scores(self, weights: Weights, rows: np.ndarray, mask: Tensor | None = None) -> Tensor:
        windows = windows_on(self._device, self.panel, self.recipe.feature_set, rows, self._params["lookback"])
        groups = self._hypergraph.groups(self.panel.stock[rows])
        return score_day(weights, windows, groups, self._params["activation"], mask)

    def _dropout_mask(self, stocks: int) -> Tensor | None:
        rate = self._params["dropout"]
        if not rate:
            return None
        kept = self._random.random((stocks, self._params["units"]), np.float32) >= rate
        return self._tensor(kept * np.float32(1 / (1 - rate)))

    def _loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        if self._params["loss"] == "correlation":
            return correlation_loss(scores, targets)
        loss = (scores - targets).square().mean()
        if self._params["loss"] == "pairwise":
            loss = loss + self._params["alpha"] * pairwise_loss(scores, targets)
        return loss

    def _tensor(self, values: np.ndarray) -> Tensor:
        # A copy, in torch's aligned memory: a matrix product's last bits can depend on its address.
        return torch.tensor(values, device=self._device)
