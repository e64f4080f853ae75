"""An LSTM's last state, with its gradient written out.

For a short window over many stocks this beats torch's oneDNN kernel: stocks run along the last axis, so each
gate is one contiguous block; the inputs get no gradient; and `tanh(x) = 2 sigmoid(2x) - 1` is the faster.
"""

from typing import Any

import torch
from torch import Tensor

_times_sigmoid_slope = torch.ops.aten.sigmoid_backward.default
_times_tanh_slope = torch.ops.aten.tanh_backward.default


def last_state(windows: Tensor, input_weights: Tensor, state_weights: Tensor, bias: Tensor) -> Tensor:
    """(stocks, units) from (steps, stocks, width). The weights are laid out as in `torch.nn.LSTM`."""
    doubling = bias.new_tensor([1, 1, 2, 1]).repeat_interleave(len(bias) // 4)[:, None]
    recurrent = torch.cat([state_weights, bias[:, None]], dim=1)
    state = _Recurrence.apply(windows, input_weights * doubling, recurrent * doubling)
    return state.T.contiguous()


class _Recurrence(torch.autograd.Function):
    """States carry a last row of ones, which the last column of `recurrent` turns into the bias."""

    @staticmethod
    def forward(ctx: Any, windows: Tensor, incoming: Tensor, recurrent: Tensor) -> Tensor:
        units, stocks = len(recurrent) // 4, windows.shape[1]
        minus_one = windows.new_tensor(-1)
        cell, state = windows.new_zeros(units, stocks), windows.new_ones(1, stocks)
        steps = []
        for today in windows:
            # The first state is all zeros, so it is given as its row of ones alone.
            gates = (incoming @ today.T).addmm_(recurrent[:, -len(state) :], state).sigmoid_()
            admit, keep, half_candidate, emit = gates.chunk(4)
            candidate = torch.add(minus_one, half_candidate, alpha=2)
            new_cell = (keep * cell).addcmul_(admit, candidate)
            squashed = (new_cell + new_cell).sigmoid_()
            torch.add(minus_one, squashed, alpha=2, out=squashed)
            if any(ctx.needs_input_grad):
                steps.append((today, state, cell, gates, candidate, squashed))
            cell, state = new_cell, windows.new_empty(units + 1, stocks)
            torch.mul(emit, squashed, out=state[:units])
            state[units] = 1
        ctx.steps = steps
        ctx.save_for_backward(incoming, recurrent)
        return state[:units]

    @staticmethod
    def backward(ctx: Any, d_state: Tensor) -> tuple[None, Tensor, Tensor]:
        incoming, recurrent = ctx.saved_tensors
        d_incoming, d_recurrent = torch.zeros_like(incoming), torch.zeros_like(recurrent)
        d_state = d_state.contiguous()
        d_cell = torch.zeros_like(d_state)
        d_gates = d_state.new_empty(len(recurrent), d_state.shape[1])
        d_admit, d_keep, d_half_candidate, d_emit = d_gates.chunk(4)
        for today, state, cell, gates, candidate, squashed in reversed(ctx.steps):
            admit, keep, _, emit = gates.chunk(4)
            d_cell.addcmul_(_times_tanh_slope(d_state, squashed), emit)
            torch.mul(d_cell, candidate, out=d_admit)
            torch.mul(d_cell, cell, out=d_keep)
            torch.mul(d_cell, admit, out=d_half_candidate).mul_(2)
            torch.mul(d_state, squashed, out=d_emit)
            d_logits = _times_sigmoid_slope(d_gates, gates)
            d_incoming.addmm_(d_logits, today)
            d_recurrent[:, -len(state) :].addmm_(d_logits, state.T)
            if len(state) > 1:
                d_state = recurrent[:, :-1].T @ d_logits
                d_cell.mul_(keep)
        return None, d_incoming, d_recurrent
