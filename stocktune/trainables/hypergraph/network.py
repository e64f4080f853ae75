"""The model as a function of named weights: an LSTM, attention within hyperedges, and a dense head."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from stocktune.trainables.hypergraph.attention import Groups, attend
from stocktune.trainables.hypergraph.lstm import last_state

Weights = dict[str, Tensor]

_ACTIVATIONS = {"relu": functional.relu, "silu": functional.silu, "tanh": torch.tanh}


def initial_weights(
    width: int, units: int, head_units: int, hyperedges: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """With no `head_units`, the two states feed the output directly."""

    def uniform(*shape: int) -> np.ndarray:
        return random.uniform(-1, 1, shape) / np.sqrt(shape[-1])

    weights = {
        "input_weights": uniform(4 * units, width),
        "state_weights": uniform(4 * units, units),
        "gate_bias": np.zeros(4 * units),
        "query": uniform(units),
        # Not drawn, so that the number of hyperedges shifts no other random number.
        "edge_weights": np.full(hyperedges, 0.1),
        "edge_bias": np.zeros(1),
        "output_weights": uniform(head_units or 2 * units),
        "output_bias": np.zeros(1),
    }
    if head_units:
        weights |= {"head_weights": uniform(head_units, 2 * units), "head_bias": np.zeros(head_units)}
    return {name: values.astype(np.float32) for name, values in weights.items()}


def score_day(
    weights: Weights, windows: Tensor, groups: Groups, activation: str = "none", mask: Tensor | None = None
) -> Tensor:
    """(stocks,) from (steps, stocks, width). `mask` is dropout's factor for the LSTM's states."""
    states = last_state(windows, weights["input_weights"], weights["state_weights"], weights["gate_bias"])
    if mask is not None:
        states = states * mask
    peers = attend(states, weights["query"], weights["edge_weights"], weights["edge_bias"], groups)
    hidden = torch.cat([states, peers], dim=1)
    if activation != "none":
        hidden = _ACTIVATIONS[activation](functional.linear(hidden, weights["head_weights"], weights["head_bias"]))
    return hidden @ weights["output_weights"] + weights["output_bias"]
