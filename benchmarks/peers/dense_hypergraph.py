"""The post's ranker as published: torch's LSTM, an N x N x K relation tensor and an N x N ranking loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, mse_loss, relu

SLOPE = 0.2


class DenseHypergraph(nn.Module):
    """For a fixed set of stocks, whose relation tensor and mask are built once."""

    def __init__(self, memberships: Tensor, width: int, units: int = 32) -> None:
        super().__init__()
        relations = memberships[:, None, :] * memberships[None, :, :]
        unlinked = (memberships @ memberships.T == 0).fill_diagonal_(False)
        self.register_buffer("relations", relations, persistent=False)
        self.register_buffer("unlinked", unlinked, persistent=False)
        self.lstm = nn.LSTM(width, units)
        self.target = nn.Linear(units, 1, bias=False)
        self.query = nn.Linear(units, 1, bias=False)
        self.edges = nn.Linear(memberships.shape[1], 1)
        self.output = nn.Linear(2 * units, 1)

    def attend(self, states: Tensor) -> Tensor:
        logits = (
            leaky_relu(self.target(states), SLOPE)
            + leaky_relu(self.query(states), SLOPE).T
            + leaky_relu(self.relations @ self.edges.weight[0] + self.edges.bias, SLOPE)
        )
        return logits.masked_fill(self.unlinked, -torch.inf).softmax(dim=1) @ states

    def forward(self, windows: Tensor) -> Tensor:
        """(stocks,) scores from (steps, stocks, width)."""
        _, (last, _) = self.lstm(windows)
        return self.output(torch.cat([last[0], self.attend(last[0])], dim=1))[:, 0]


def dense_pairwise_loss(scores: Tensor, targets: Tensor) -> Tensor:
    return relu((scores[:, None] - scores) * (targets - targets[:, None])).mean()


def dense_loss(scores: Tensor, targets: Tensor, alpha: float = 0.01) -> Tensor:
    return mse_loss(scores, targets) + alpha * dense_pairwise_loss(scores, targets)
