"""An LSTM's last state, with its gradient written out.

For a short window over many stocks this beats torch's oneDNN kernel: stocks run along the last axis, so each
gate is one contiguous block; the inputs get no gradient; and `tanh(x) = 2 sigmoid(2x) - 1` is the faster.
"""

from typing import Any

import torch
from torch import Tensor

_times_sigmoid_slope = torch.ops.aten.sigmoid_backward.grad_input
_times_tanh_slope = torch.ops.aten.tanh_backward.default


def last_state(windows: Tensor, input_weights: Tensor, state_weights: Tensor, bias: Tensor) -> Tensor:
    """(stocks, units) from (steps, stocks, width). The weights are laid out as in `torch.nn.LSTM`."""
    doubling = bias.new_tensor([1, 1, 2, 1]).repeat_interleave(len(bias) // 4)[:, None]
    weights = torch.cat([input_weights, bias[:, None], state_weights], dim=1) * doubling
    return _Recurrence.apply(windows, weights).T.contiguous()


class _Recurrence(torch.autograd.Function):
    """A step's gates are one product, of `weights` with the day's features, a one and the last state."""

    @staticmethod
    def forward(ctx: Any, windows: Tensor, weights: Tensor) -> Tensor:
        length, stocks, width = windows.shape
        units = weights.shape[0] // 4
        stacked = windows.new_empty(length + 1, width + 1 + units, stocks)
        stacked[:-1, :width] = windows.transpose(1, 2)
        stacked[:-1, width] = 1
        minus_one = windows.new_tensor(-1)
        cell = windows.new_zeros(units, stocks)
        ctx.steps = []
        for step in range(length):
            inputs = stacked[step] if step else stacked[0, :-units]  # the first state is all zeros
            gates = (weights[:, : inputs.shape[0]] @ inputs).sigmoid_()
            admit, keep, half_candidate, emit = gates.chunk(4)
            candidate = torch.add(minus_one, half_candidate, alpha=2)
            previous_cell, cell = cell, (keep * cell).addcmul_(admit, candidate)
            squashed = (cell + cell).sigmoid_()
            torch.add(minus_one, squashed, alpha=2, out=squashed)
            torch.mul(emit, squashed, out=stacked[step + 1, -units:])
            if any(ctx.needs_input_grad):
                ctx.steps.append((inputs, previous_cell, gates, candidate, squashed))
        ctx.save_for_backward(weights)
        return stacked[-1, -units:]

    @staticmethod
    def backward(ctx: Any, d_state: Tensor) -> tuple[None, Tensor]:
        (weights,) = ctx.saved_tensors
        units, stocks = d_state.shape
        d_weights = weights.new_zeros(weights.shape[::-1])  # transposed: that product is the faster
        d_state = d_state.contiguous()
        d_cell = torch.zeros_like(d_state)
        d_gates = d_state.new_empty(4 * units, stocks)
        d_admit, d_keep, d_half_candidate, d_emit = d_gates.chunk(4)
        while ctx.steps:
            inputs, previous_cell, gates, candidate, squashed = ctx.steps.pop()
            admit, keep, _, emit = gates.chunk(4)
            d_cell.addcmul_(_times_tanh_slope(d_state, squashed), emit)
            torch.mul(d_cell, candidate, out=d_admit)
            torch.mul(d_cell, previous_cell, out=d_keep)
            torch.mul(d_cell, admit, out=d_half_candidate).mul_(2)
            torch.mul(d_state, squashed, out=d_emit)
            _times_sigmoid_slope(d_gates, gates, grad_input=d_gates)
            d_weights[: inputs.shape[0]].addmm_(inputs, d_gates.T)
            if ctx.steps:
                d_state = weights[:, -units:].T @ d_gates
                d_cell.mul_(keep)
        return None, d_weights.T
