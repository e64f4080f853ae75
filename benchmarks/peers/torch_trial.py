"""A peer's hypergraph trial: torch's LSTM, with N x N attention and an N x N ranking loss."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, leaky_relu, mse_loss

from benchmarks.peers.dense_hypergraph import SLOPE, dense_loss
from benchmarks.peers.pandas_market import windows
from benchmarks.peers.trials import Referee, Trial

_ACTIVATIONS = {"relu": nn.ReLU, "silu": nn.SiLU}
_OPTIMISERS = {"adam": torch.optim.AdamW, "rmsprop": torch.optim.RMSprop}


class Ranker(nn.Module):
    """The day's stocks change, so relations are one matrix product a day and never an N x N x K tensor."""

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        params, units = trial.params, trial.params["units"]
        self.trial, self.memberships = trial, torch.tensor(trial.data["memberships"])
        self.lstm = nn.LSTM(trial.features.shape[1], units, batch_first=True)
        self.dropout = nn.Dropout(params["dropout"])
        self.query = nn.Linear(units, 1, bias=False)
        self.edges = nn.Linear(self.memberships.shape[1], 1)
        self.head: nn.Module = nn.Linear(2 * units, params.get("head_units", 1))
        if params["activation"] != "none":
            activation = _ACTIVATIONS[params["activation"]]()
            self.head = nn.Sequential(self.head, activation, nn.Linear(params["head_units"], 1))

    def forward(self, rows: np.ndarray) -> Tensor:
        data, steps = self.trial.data, self.trial.params["lookback"]
        _, (last, _) = self.lstm(torch.from_numpy(windows(self.trial.features, data["age"], rows, steps)))
        states, members = self.dropout(last[0]), self.memberships[data["stock"][rows].astype(int)]
        relations = (members * self.edges.weight) @ members.T + self.edges.bias
        logits = leaky_relu(self.query(states), SLOPE).T + leaky_relu(relations, SLOPE)
        unlinked = (members @ members.T == 0).fill_diagonal_(False)
        peers = logits.masked_fill(unlinked, -torch.inf).softmax(dim=1) @ states
        return self.head(torch.cat([states, peers], dim=1))[:, 0]


def fit(trial: Trial, referee: Referee) -> None:
    model, params = Ranker(trial), trial.params
    # RMSprop's own weight decay is an L2 penalty, which at this space's values would flatten the weights.
    optimiser = _OPTIMISERS[params["optimiser"]](model.parameters(), weight_decay=0)
    days, done = _shuffled_days(trial), 0
    for work in referee.checks:
        optimiser.param_groups[0]["lr"] = referee.learning_rate
        model.train()
        while done < work:
            rows = next(days)
            optimiser.zero_grad()
            _loss(params, model(rows), torch.from_numpy(trial.targets[rows])).backward()
            for weight in model.parameters():
                weight.data.mul_(1 - referee.learning_rate * params["weight_decay"])
            optimiser.step()
            done += len(rows)
        if not referee.goes_on(_scores(model, referee.rows), lambda path: torch.save(model.state_dict(), path)):
            return


def predict(trial: Trial, rows: np.ndarray) -> np.ndarray:
    model = Ranker(trial)
    model.load_state_dict(torch.load(trial.model_file))
    return _scores(model, rows)


def _loss(params: dict, scores: Tensor, targets: Tensor) -> Tensor:
    if params["loss"] == "correlation":
        return 1 - cosine_similarity(scores - scores.mean(), targets - targets.mean(), dim=0)
    return dense_loss(scores, targets, params["alpha"]) if "alpha" in params else mse_loss(scores, targets)


def _by_day(trial: Trial, rows: np.ndarray) -> list[np.ndarray]:
    return list(pd.Series(rows).groupby(trial.data["day"][rows]).indices.values())


def _shuffled_days(trial: Trial) -> Iterator[np.ndarray]:
    rows, random = trial.rows("training"), np.random.default_rng(0)
    days = _by_day(trial, rows)
    while True:
        for day in random.permutation(len(days)):
            yield rows[random.permutation(days[day])[: trial.params["batch_stocks"]]]


@torch.inference_mode()
def _scores(model: Ranker, rows: np.ndarray) -> np.ndarray:
    model.eval()
    scores = np.empty(len(rows), np.float32)
    for today in _by_day(model.trial, rows):
        scores[today] = model(rows[today]).numpy()
    return scores
