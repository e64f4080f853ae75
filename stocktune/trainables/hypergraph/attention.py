"""Additive attention among stocks that share a hyperedge, computed by group.

Stock i gives stock j the logit `query[j] + relation(i, j)`, and the relation depends only on the two stocks'
memberships. So stocks with equal memberships are pooled first, and groups then attend to groups.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

_SLOPE = 0.2
_SHUT_OUT = -1e30  # added to a logit; arithmetic is several times faster than a boolean mask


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

    logits = leaky_relu(states @ query, _SLOPE)
    peaks = logits.new_zeros(count).scatter_reduce(0, group, logits.detach(), "amax", include_self=False)
    weights = (logits - peaks.index_select(0, group)).exp()
    totals = weights.new_zeros(count).index_add(0, group, weights)
    sums = states.new_zeros(count, states.shape[1]).index_add(0, group, weights[:, None] * states)

    # Linking each group to itself keeps the softmax finite for the one that is in no hyperedge.
    unlinked = (memberships @ memberships.T).fill_diagonal_(1).neg_().add_(1).relu_()
    relations = leaky_relu(edge_bias.addmm(memberships * edge_weights, memberships.T), _SLOPE)
    shares = (relations + (peaks + totals.log())).add_(unlinked, alpha=_SHUT_OUT).softmax(dim=1)
    pooled = shares @ (sums / totals[:, None])

    # Interpolating by 0 or 1 is exact, and several times faster than `where`.
    is_linked = memberships.sum(dim=1).clamp_(max=1).index_select(0, group)[:, None]
    return states.lerp(pooled.index_select(0, group), is_linked)
