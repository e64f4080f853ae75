"""The grouped attention, sorted loss and hand-derived LSTM against their dense forms, in float64."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.peers.dense_hypergraph import DenseHypergraph, dense_loss, dense_pairwise_loss
from stocktune.trainables.hypergraph.attention import Hypergraph, attend
from stocktune.trainables.hypergraph.losses import correlation_loss, pairwise_loss
from stocktune.trainables.hypergraph.network import score_day
from stocktune.trainables.hypergraph.optimiser import Optimiser

CPU = torch.device("cpu")
TIGHT = {"rtol": 1e-9, "atol": 1e-11}


def one_day(seed, stocks=40):
    """Stocks are in none, one or several hyperedges, and some of them did not trade."""
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    memberships = random.random((stocks, 1 + seed % 6)) < 0.3
    traded = np.flatnonzero((random.random(stocks) < 0.7) | (np.arange(stocks) == 0))
    dense = DenseHypergraph(torch.tensor(memberships[traded], dtype=torch.float64), width=3, units=5).double()
    return random, dense, Hypergraph(memberships, CPU).groups(traded)


@pytest.mark.parametrize("seed", range(24))
def test_the_whole_model_matches_in_value_and_gradient(seed):
    random, dense, groups = one_day(seed, stocks=1 if seed == 0 else 40)
    stocks = len(groups.of_stock)
    windows = torch.tensor(random.standard_normal((1 + seed % 8, stocks, 3)))
    targets = torch.tensor(random.standard_normal(stocks).round(1))
    weights = {
        "input_weights": dense.lstm.weight_ih_l0,
        "state_weights": dense.lstm.weight_hh_l0,
        "gate_bias": dense.lstm.bias_ih_l0 + dense.lstm.bias_hh_l0,
        "query": dense.query.weight[0],
        "edge_weights": dense.edges.weight[0],
        "edge_bias": dense.edges.bias,
        "output_weights": dense.output.weight[0],
        "output_bias": dense.output.bias,
    }
    scores, expected = score_day(weights, windows, groups), dense(windows)
    assert_close(scores, expected, **TIGHT)

    loss = (scores - targets).square().mean() + 3 * pairwise_loss(scores, targets)
    # The dense form's target weights cancel in its softmax, so their gradient is zero on both sides.
    gradients = [
        torch.autograd.grad(value, list(dense.parameters()), materialize_grads=True)
        for value in (loss, dense_loss(expected, targets, alpha=3))
    ]
    assert_close(*gradients, **TIGHT)


@pytest.mark.parametrize("seed", range(6))
def test_attention_survives_huge_logits(seed):
    random, dense, groups = one_day(seed)
    states = torch.tensor(1e4 * random.standard_normal((len(groups.of_stock), 5)), requires_grad=True)
    ours = attend(states, dense.query.weight[0], dense.edges.weight[0], dense.edges.bias, groups)
    expected = dense.attend(states)
    assert_close(ours, expected)
    assert_close(*(torch.autograd.grad(value.sum(), states) for value in (ours, expected)))


@pytest.mark.parametrize("stocks", [1, 2, 3, 16, 17, 255, 256, 257, 700])
@pytest.mark.parametrize("decimals", [-2, 0, 1, 12])  # from all tied to none
def test_pairwise_loss_matches_with_ties(stocks, decimals):
    random = np.random.default_rng(stocks)
    scores = torch.tensor(random.standard_normal(stocks).round(decimals), requires_grad=True)
    targets = torch.tensor(random.standard_normal(stocks).round(max(decimals, 0)))
    losses = pairwise_loss(scores, targets), dense_pairwise_loss(scores, targets)
    assert_close(*losses, **TIGHT)
    assert_close(*(torch.autograd.grad(loss, scores) for loss in losses), **TIGHT)


def test_correlation_loss():
    scores, targets = np.random.default_rng(0).standard_normal((2, 50))
    loss = correlation_loss(torch.tensor(scores), torch.tensor(targets))
    assert loss.item() == pytest.approx(1 - np.corrcoef(scores, targets)[0, 1])

    alone = torch.ones(1, requires_grad=True)
    assert torch.autograd.grad(correlation_loss(alone, torch.ones(1)), alone)[0].item() == 0


@pytest.mark.parametrize(("kind", "momentum"), [("adam", 0.9), ("rmsprop", 0.0)])
def test_optimiser_matches_torch(kind, momentum):
    ours, theirs = (torch.linspace(-1, 2, 5, dtype=torch.float64, requires_grad=True) for _ in range(2))
    optimiser = Optimiser([ours], kind, rate=0.05, weight_decay=0.3)
    reference = torch.optim.AdamW([theirs], lr=0.05, betas=(momentum, 0.99), weight_decay=0.3)
    for _ in range(10):
        optimiser.descend(ours.sin().sum())
        reference.zero_grad()
        theirs.sin().sum().backward()
        reference.step()
    assert_close(ours, theirs, **TIGHT)
