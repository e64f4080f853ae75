"""Losses over the labelled stocks of one day."""

import numpy as np
import torch
from torch import Tensor


def pairwise_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """The mean over all pairs of `max(0, -(score_i - score_j) * (target_i - target_j))`, in N log N.

    While no two scores change places the loss is linear in them, so only its slopes need counting.
    """
    slopes = _discordant_gaps(scores.detach().cpu().numpy(), targets.cpu().numpy()) * 2 / len(scores) ** 2
    return scores @ torch.from_numpy(slopes).to(scores)


def correlation_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """One minus Pearson's correlation, which counts as 0 where either side is constant."""
    scores, targets = scores - scores.mean(), targets - targets.mean()
    return 1 - scores @ targets * ((scores @ scores) * (targets @ targets) + 1e-8).rsqrt()


def _discordant_gaps(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each i, the sum of `targets[j] - targets[i]` over the j that scores and targets order differently.

    Line the stocks up by score, then sort them by target one bit of its rank at a time, highest bit first.
    Each discordant pair changes places exactly once, and in one pass a stock moves only one way. So the
    change in its sum of gaps to the stocks ahead of it is the sum over those that it passed.
    """
    count = len(scores)
    by_score = np.lexsort((targets, scores))  # tied scores are put in concordant order
    values = targets[by_score].astype(np.float64)
    places = np.arange(count)
    ranks = np.empty(count, np.min_scalar_type(count))
    ranks[values.argsort()] = places

    def gaps_ahead(order: np.ndarray) -> np.ndarray:
        ordered, gaps = values[order], np.empty(count)
        gaps[order] = ordered.cumsum() - (places + 1) * ordered
        return gaps

    passed, before = np.zeros(count), gaps_ahead(places)
    for bit in reversed(range(count.bit_length())):
        leading_bits = ranks >> bit
        after = gaps_ahead(leading_bits.argsort(kind="stable"))
        passed += (after - before) * (2.0 * (leading_bits & 1) - 1)
        before = after
    gaps = np.empty(count)
    gaps[by_score] = passed
    return gaps
