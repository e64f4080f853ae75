"""AdamW and RMSprop. Importing `torch.optim`'s own loads the compiler, which costs each worker seconds."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = {"adam": 0.9, "rmsprop": 0.0}
_SQUARE_MEMORY = 0.99
_EPSILON = 1e-8


class Optimiser:
    """RMSprop is Adam without momentum. Both correct their start-up bias and decouple the weight decay."""

    def __init__(self, weights: Iterable[Tensor], kind: str, rate: float, weight_decay: float) -> None:
        self.rate = rate
        self.steps = 0
        self._weights = list(weights)
        self._momentum = _MOMENTUM[kind]
        self._weight_decay = weight_decay
        self._moments = [(torch.zeros_like(weight), torch.zeros_like(weight)) for weight in self._weights]

    def descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._weights)
        self.steps += 1
        step_size = self.rate / (1 - self._momentum**self.steps)
        with torch.no_grad():
            for weight, gradient, (mean, square) in zip(self._weights, gradients, self._moments, strict=True):
                mean.lerp_(gradient, 1 - self._momentum)
                square.lerp_(gradient * gradient, 1 - _SQUARE_MEMORY)
                spread = (square / (1 - _SQUARE_MEMORY**self.steps)).sqrt_().add_(_EPSILON)
                weight.mul_(1 - self.rate * self._weight_decay).addcdiv_(mean, spread, value=-step_size)
