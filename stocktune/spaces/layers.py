"""Networks described without a framework: their layers, and the shapes of their weights in Keras's order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Literal, NamedTuple

GATES = {"rnn": 1, "gru": 3, "lstm": 4}


class Shape(NamedTuple):
    """One window as a layer receives it."""

    steps: int
    width: int


class Weight(NamedTuple):
    shape: tuple[int, ...]
    kind: Literal["kernel", "recurrent", "bias", "lstm-bias", "scale", "recency", "mean", "variance"]
    steps: int = 1  # a kernel that reads a flattened window has rows for each step, oldest first


Plan = tuple[Shape, list[Weight]]


def _affine(*shape: int) -> list[Weight]:
    return [Weight(shape, "kernel"), Weight(shape[-1:], "bias")]


def _norm(width: int) -> list[Weight]:
    return [Weight((width,), "scale"), Weight((width,), "bias")]


@dataclass(frozen=True)
class Dense:
    """Applied to each step, or with `flatten` to the whole window."""

    units: int
    activation: str
    flatten: bool = False

    def plan(self, given: Shape) -> Plan:
        if self.flatten:
            kernel, bias = _affine(given.steps * given.width, self.units)
            return Shape(1, self.units), [kernel._replace(steps=given.steps), bias]
        return Shape(given.steps, self.units), _affine(given.width, self.units)


@dataclass(frozen=True)
class Conv:
    """Unpadded. Steps that the stride leaves over are dropped from the oldest end."""

    filters: int
    span: int
    activation: str
    stride: int = 1

    def plan(self, given: Shape) -> Plan:
        steps = (given.steps - self.span) // self.stride + 1
        return Shape(steps, self.filters), _affine(self.span, given.width, self.filters)


@dataclass(frozen=True)
class Pool:
    """Over groups of `span` steps. Keras, and so the paper, drops the newest of the steps left over."""

    span: int
    kind: str = "max"
    drops_newest: bool = False

    def plan(self, given: Shape) -> Plan:
        return Shape(given.steps // self.span, given.width), []


@dataclass(frozen=True)
class Recurrent:
    """A GRU has one bias per gate (`reset_after=False`). Two directions are concatenated."""

    cell: str
    units: int
    activation: str
    gate_activation: str
    bidirectional: bool
    sequences: bool

    def plan(self, given: Shape) -> Plan:
        directions, gated = 1 + self.bidirectional, GATES[self.cell] * self.units
        weights = [
            Weight((given.width, gated), "kernel"),
            Weight((self.units, gated), "recurrent"),
            Weight((gated,), "lstm-bias" if self.cell == "lstm" else "bias"),
        ]
        return Shape(given.steps if self.sequences else 1, directions * self.units), directions * weights


@dataclass(frozen=True)
class Residual:
    """Adds a dilated convolution, mixed by a dense layer, to the newest step that it read."""

    span: int
    dilation: int
    activation: str

    def plan(self, given: Shape) -> Plan:
        steps, width = given
        weights = _affine(self.span, width, width) + _affine(width, width)
        return Shape(steps - (self.span - 1) * self.dilation, width), weights


@dataclass(frozen=True)
class Attention:
    """A pre-norm Transformer block. Each step attends to the last `span`, with a learned bias per lag."""

    span: int
    heads: int
    expansion: int
    activation: str

    def plan(self, given: Shape) -> Plan:
        steps, width = given
        inner, hidden = self.heads * max(1, width // self.heads), self.expansion * width
        attend = [
            *3 * _affine(width, inner),
            Weight((self.span, self.heads), "recency"),
            *_affine(inner, width),
        ]
        feed_forward = _affine(width, hidden) + _affine(hidden, width)
        return Shape(steps - self.span + 1, width), _norm(width) + attend + _norm(width) + feed_forward


@dataclass(frozen=True)
class BatchNorm:
    def plan(self, given: Shape) -> Plan:
        return given, [
            *_norm(given.width),
            Weight((given.width,), "mean"),
            Weight((given.width,), "variance"),
        ]


@dataclass(frozen=True)
class Dropout:
    rate: float

    def plan(self, given: Shape) -> Plan:
        return given, []


Layer = Dense | Conv | Pool | Recurrent | Residual | Attention | BatchNorm | Dropout

# As a span: however many steps are left.
WHOLE_WINDOW = 10**6


def fitted(layers: Iterable[Layer], lookback: int) -> Iterator[Layer]:
    """`layers`, each shortened to the steps that reach it, so that any stack fits any lookback."""
    steps = lookback
    for layer in layers:
        if isinstance(layer, Conv | Pool | Residual | Attention):
            layer = replace(layer, span=min(layer.span, steps))
        if isinstance(layer, Residual) and layer.span > 1:
            layer = replace(layer, dilation=min(layer.dilation, (steps - 1) // (layer.span - 1)))
        steps = layer.plan(Shape(steps, 1))[0].steps
        yield layer


def weights_by_layer(layers: Iterable[Layer], window: Shape) -> Iterator[list[Weight]]:
    for layer in layers:
        window, weights = layer.plan(window)
        yield weights


def count_parameters(layers: Iterable[Layer], window: Shape) -> int:
    """As Keras counts them: with batch norm's running statistics."""
    return sum(prod(weight.shape) for weights in weights_by_layer(layers, window) for weight in weights)
