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
    return _Recurrence.apply(windows, input_weights, state_weights, bias)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, windows: Tensor, input_weights: Tensor, state_weights: Tensor, bias: Tensor) -> Tensor:
        doubling = bias.new_tensor([1, 1, 2, 1]).repeat_interleave(len(bias) // 4)[:, None]
        reading, recurring, offset = input_weights * doubling, state_weights * doubling, bias[:, None] * doubling
        minus_one = windows.new_tensor(-1)
        state = cell = None  # all zeros
        ctx.steps = []
        for today in windows:
            gates = (reading @ today.T).add_(offset)
            if state is not None:
                gates.addmm_(recurring, state)
            admit, keep, half_candidate, emit = gates.sigmoid_().chunk(4)
            candidate = torch.add(minus_one, half_candidate, alpha=2)
            previous_state, previous_cell, cell = state, cell, admit * candidate
            if previous_cell is not None:
                cell.addcmul_(keep, previous_cell)
            squashed = (cell + cell).sigmoid_()
            state = emit * torch.add(minus_one, squashed, alpha=2, out=squashed)
            if any(ctx.needs_input_grad):
                ctx.steps.append((today, previous_state, previous_cell, gates, admit, keep, emit, candidate, squashed))
        assert state is not None
        ctx.reading, ctx.recurring, ctx.doubling = reading, recurring, doubling
        return state.T.contiguous()

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        d_state = d_output.T.contiguous()
        d_reading, d_recurring = torch.zeros_like(ctx.reading), torch.zeros_like(ctx.recurring)
        d_cell = torch.zeros_like(d_state)
        d_gates = d_state.new_empty(4 * len(d_state), len(d_output))
        d_offset, ones = d_gates.new_zeros(len(d_gates)), d_gates.new_ones(len(d_output))
        d_admit, d_keep, d_half_candidate, d_emit = d_gates.chunk(4)
        while ctx.steps:
            today, previous_state, previous_cell, gates, admit, keep, emit, candidate, squashed = ctx.steps.pop()
            d_cell.addcmul_(_times_tanh_slope(d_state, squashed), emit)
            torch.mul(d_cell, candidate, out=d_admit)
            if ctx.steps:
                torch.mul(d_cell, previous_cell, out=d_keep)
            else:
                d_keep.zero_()
            torch.mul(d_cell, admit, out=d_half_candidate).mul_(2)
            torch.mul(d_state, squashed, out=d_emit)
            _times_sigmoid_slope(d_gates, gates, grad_input=d_gates)
            d_reading.addmm_(d_gates, today)
            d_offset.addmv_(d_gates, ones)
            if ctx.steps:
                d_recurring.addmm_(d_gates, previous_state.T)
                d_state = ctx.recurring.T @ d_gates
                d_cell.mul_(keep)
        return None, d_reading * ctx.doubling, d_recurring * ctx.doubling, d_offset * ctx.doubling[:, 0]
