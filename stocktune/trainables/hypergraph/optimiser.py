"""AdamW and RMSprop. Importing `torch.optim`'s own loads the compiler, which costs each worker seconds."""

import torch
from torch import Tensor

_MOMENTUM = {"adam": 0.9, "rmsprop": 0.0}
_SQUARE_MEMORY = 0.99
_EPSILON = 1e-8


class Optimiser:
    """RMSprop is Adam without momentum. Both correct their start-up bias and decouple the weight decay."""

    def __init__(self, weights: Tensor, kind: str, rate: float, weight_decay: float) -> None:
        self.rate = rate
        self.steps = 0
        self._weights = weights
        self._momentum = _MOMENTUM[kind]
        self._weight_decay = weight_decay
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)

    def descend(self, gradient: Tensor) -> None:
        self.steps += 1
        step_size = self.rate / (1 - self._momentum**self.steps)
        self._mean.lerp_(gradient, 1 - self._momentum)
        self._square.lerp_(gradient * gradient, 1 - _SQUARE_MEMORY)
        spread = (self._square / (1 - _SQUARE_MEMORY**self.steps)).sqrt_().add_(_EPSILON)
        self._weights.mul_(1 - self.rate * self._weight_decay).addcdiv_(self._mean, spread, value=-step_size)
