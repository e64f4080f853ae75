"""One step of each recurrent cell, forwards and backwards, with the gates in Keras's order.

The derivatives are written out because TensorFlow's own, for a loop, take longer to trace than a small
network takes to train, and keep every intermediate value.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

Tensors = Sequence[tf.Tensor]


class Activation(NamedTuple):
    apply: Callable[[tf.Tensor], tf.Tensor]
    back: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # (output, its gradient) -> the input's gradient


ACTIVATIONS = {
    "tanh": Activation(tf.tanh, lambda y, dy: tf.raw_ops.TanhGrad(y=y, dy=dy)),
    "sigmoid": Activation(tf.sigmoid, lambda y, dy: tf.raw_ops.SigmoidGrad(y=y, dy=dy)),
    "relu": Activation(tf.nn.relu, lambda y, dy: tf.raw_ops.ReluGrad(gradients=dy, features=y)),
    "elu": Activation(tf.nn.elu, lambda y, dy: tf.raw_ops.EluGrad(gradients=dy, outputs=y)),
    "softsign": Activation(tf.nn.softsign, lambda y, dy: dy * tf.square(1 - tf.abs(y))),
    "hard_sigmoid": Activation(
        lambda x: tf.nn.relu6(x + 3) * (1 / 6),
        lambda y, dy: tf.raw_ops.Relu6Grad(gradients=dy, features=y * 6) * (1 / 6),
    ),
}


class Cell(ABC):
    """`inputs` are already multiplied by the input kernel. The first state is the cell's output."""

    states: int
    kept: int  # how many tensors `step` keeps for `back`

    def __init__(self, kernel: tf.Tensor, activation: str, gate_activation: str) -> None:
        self.kernel = kernel
        self.activation = ACTIVATIONS[activation]
        self.gate = ACTIVATIONS[gate_activation]

    @abstractmethod
    def step(self, inputs: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        """The next state, and what `back` needs."""

    @abstractmethod
    def back(self, kept: Tensors, d_state: Tensors) -> tuple[tf.Tensor, Tensors, tf.Tensor]:
        """The gradients of the inputs, the previous state and the recurrent kernel."""


class Simple(Cell):
    states, kept = 1, 2

    def step(self, inputs: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        output = self.activation.apply(inputs + tf.matmul(state[0], self.kernel))
        return [output], [state[0], output]

    def back(self, kept: Tensors, d_state: Tensors) -> tuple[tf.Tensor, Tensors, tf.Tensor]:
        previous, output = kept
        d_inputs = self.activation.back(output, d_state[0])
        d_previous, d_kernel = _product_gradients(previous, self.kernel, d_inputs)
        return d_inputs, [d_previous], d_kernel


class Gru(Cell):
    states, kept = 1, 4

    def __init__(self, kernel: tf.Tensor, activation: str, gate_activation: str) -> None:
        super().__init__(kernel, activation, gate_activation)
        self.sizes = [2 * kernel.shape[0], kernel.shape[0]]
        self.gate_kernel, self.candidate_kernel = tf.split(kernel, self.sizes, axis=1)

    def step(self, inputs: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        (previous,) = state
        gates, candidate = tf.split(inputs, self.sizes, axis=1)
        update, reset = tf.split(self.gate.apply(gates + tf.matmul(previous, self.gate_kernel)), 2, axis=1)
        candidate = self.activation.apply(candidate + tf.matmul(reset * previous, self.candidate_kernel))
        return [candidate + update * (previous - candidate)], [previous, update, reset, candidate]

    def back(self, kept: Tensors, d_state: Tensors) -> tuple[tf.Tensor, Tensors, tf.Tensor]:
        previous, update, reset, candidate = kept
        (d_output,) = d_state
        d_carried = d_output * update
        d_candidate = self.activation.back(candidate, d_output - d_carried)
        d_read, d_candidate_kernel = _product_gradients(reset * previous, self.candidate_kernel, d_candidate)
        d_update = self.gate.back(update, d_output * (previous - candidate))
        d_gates = tf.concat([d_update, self.gate.back(reset, d_read * previous)], axis=1)
        d_previous, d_gate_kernel = _product_gradients(previous, self.gate_kernel, d_gates)
        return (
            tf.concat([d_gates, d_candidate], axis=1),
            [d_previous + d_carried + d_read * reset],
            tf.concat([d_gate_kernel, d_candidate_kernel], axis=1),
        )


class Lstm(Cell):
    states, kept = 2, 7

    def step(self, inputs: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        write, forget, candidate, show = tf.split(inputs + tf.matmul(state[0], self.kernel), 4, axis=1)
        write, forget, show = map(self.gate.apply, (write, forget, show))
        candidate = self.activation.apply(candidate)
        memory = forget * state[1] + write * candidate
        squashed = self.activation.apply(memory)
        return [show * squashed, memory], [*state, write, forget, candidate, show, squashed]

    def back(self, kept: Tensors, d_state: Tensors) -> tuple[tf.Tensor, Tensors, tf.Tensor]:
        previous, memory, write, forget, candidate, show, squashed = kept
        d_output, d_memory = d_state
        d_memory = d_memory + self.activation.back(squashed, d_output * show)
        d_gates = [
            self.gate.back(write, d_memory * candidate),
            self.gate.back(forget, d_memory * memory),
            self.activation.back(candidate, d_memory * write),
            self.gate.back(show, d_output * squashed),
        ]
        d_inputs = tf.concat(d_gates, axis=1)
        d_previous, d_kernel = _product_gradients(previous, self.kernel, d_inputs)
        return d_inputs, [d_previous, d_memory * forget], d_kernel


CELLS: dict[str, type[Cell]] = {"rnn": Simple, "gru": Gru, "lstm": Lstm}


def _product_gradients(left: tf.Tensor, right: tf.Tensor, d_product: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.matmul(d_product, right, transpose_b=True), tf.matmul(left, d_product, transpose_a=True)
