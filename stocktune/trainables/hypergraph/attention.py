"""Additive attention among stocks that share a hyperedge, computed by group.

Stock i gives stock j the logit `query[j] + relation(i, j)`, and the relation depends only on the two stocks'
memberships. So stocks with equal memberships are pooled first, and groups then attend to groups.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

SLOPE = 0.2


@dataclass(frozen=True)
class Groups:
    """The stocks of one day, grouped by equal memberships. No group is empty."""

    of_stock: Tensor  # (stocks,) int64
    memberships: Tensor  # (groups, hyperedges) of 0 and 1


class Hypergraph:
    def __init__(self, memberships: np.ndarray, device: torch.device) -> None:
        patterns, self._pattern_of = np.unique(memberships, axis=0, return_inverse=True)
        self._patterns = patterns.astype(np.float32)
        self._device = device

    def groups(self, stocks: np.ndarray) -> Groups:
        patterns = self._pattern_of[stocks]
        present = np.bincount(patterns, minlength=len(self._patterns)) > 0
        return Groups(
            of_stock=torch.as_tensor((present.cumsum() - 1)[patterns], device=self._device),
            memberships=torch.as_tensor(self._patterns[present], device=self._device),
        )


def attend(states: Tensor, query: Tensor, edge_weights: Tensor, edge_bias: Tensor, groups: Groups) -> Tensor:
    """(stocks, units): each stock's weighted mean of the states linked to it, or its own if it has no link.

    `states` is (stocks, units), `query` is (units,) and `edge_weights` is (hyperedges,).
    """
    group, memberships = groups.of_stock, groups.memberships.to(states.dtype)
    count = len(memberships)

    logits = leaky_relu(states @ query, SLOPE)
    peaks = logits.new_zeros(count).scatter_reduce(0, group, logits.detach(), "amax", include_self=False)
    weights = (logits - peaks.index_select(0, group)).exp()
    totals = weights.new_zeros(count).index_add(0, group, weights)
    sums = states.new_zeros(count, states.shape[1]).index_add(0, group, weights[:, None] * states)

    linked = memberships @ memberships.T > 0
    has_links = linked.diagonal().clone()
    linked.fill_diagonal_(True)  # keeps the softmax finite for the group that is in no hyperedge
    relations = leaky_relu((memberships * edge_weights) @ memberships.T + edge_bias, SLOPE)
    shares = (relations + peaks + totals.log()).masked_fill(~linked, -torch.inf).softmax(dim=1)
    pooled = shares @ (sums / totals[:, None])

    # Interpolating by 0 or 1 is exact, and several times faster than `where`.
    is_linked = has_links.to(states.dtype).index_select(0, group)[:, None]
    return states.lerp(pooled.index_select(0, group), is_linked)
