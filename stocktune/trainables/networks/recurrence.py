"""Recurrent layers. The input kernel is applied once per row; only the recurrence is per window."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from stocktune.spaces.layers import Recurrent
from stocktune.trainables.networks.cells import CELLS, Tensors
from stocktune.trainables.networks.gradients import with_gradient
from stocktune.trainables.networks.operations import Weights, affine
from stocktune.trainables.networks.tape import Tape, add_rows


def cudnn_layers(layer: Recurrent, width: int) -> list[keras.Layer]:
    """Keras's own layer for each direction, if on a GPU it would run cuDNN."""
    if (layer.cell, layer.activation, layer.gate_activation) != ("lstm", "tanh", "sigmoid"):
        return []
    directions = [
        keras.layers.LSTM(layer.units, return_sequences=layer.sequences, go_backwards=backwards)
        for backwards in (False, True)[: 1 + layer.bidirectional]
    ]
    for lstm in directions:
        lstm.build((None, None, width))
    return directions


def recurrent(layer: Recurrent, tape: Tape, weights: Weights, training: bool, cudnn: list[keras.Layer]) -> Tape:
    outputs = []
    for backwards in range(1 + layer.bidirectional):
        own = weights[3 * backwards : 3 * backwards + 3]
        if cudnn:
            outputs.append(_run_keras(cudnn[backwards], tape, own))
        else:
            outputs.append(_scan(layer, tape, own, bool(backwards), training))
    return tape.unshared(tf.concat(outputs, axis=1), tape.steps if layer.sequences else 1)


def _scan(layer: Recurrent, tape: Tape, weights: Weights, backwards: bool, training: bool) -> tf.Tensor:
    steps, units, positions = tape.steps, layer.units, tape.positions()
    input_kernel, kernel, bias = weights
    inputs = affine(tape.values, input_kernel, bias)
    cell = CELLS[layer.cell](kernel, layer.activation, layer.gate_activation)
    zeros = tf.zeros((tf.size(tape.starts), units))

    def per_step(width: int) -> tf.TensorArray:
        return tf.TensorArray(tf.float32, steps, element_shape=(None, width))

    def advance(step: tf.Tensor, state: Tensors, outputs: list, history: list) -> tuple:
        state, kept = cell.step(tf.gather(inputs, tf.gather(positions, step)), state)
        outputs = [array.write(step, state[0]) for array in outputs]
        return state, outputs, [array.write(step, one) for array, one in zip(history, kept, strict=False)]

    outputs = [per_step(units)] if layer.sequences else []
    history = [per_step(units) for _ in range(cell.kept)] if training else []
    state, outputs, history = _loop(advance, steps, backwards, [zeros] * cell.states, outputs, history)
    output = tf.reshape(outputs[0].stack(), (-1, units)) if layer.sequences else state[0]

    def gradients(d_output: tf.Tensor) -> Tensors:
        d_steps = tf.reshape(d_output, (steps, -1, units)) if layer.sequences else None

        def retreat(step: tf.Tensor, d_state: Tensors, d_inputs: Any, d_kernel: tf.Tensor) -> tuple:
            if d_steps is not None:
                d_state = [d_state[0] + d_steps[step], *d_state[1:]]
            d_step, d_state, d_step_kernel = cell.back([array.read(step) for array in history], d_state)
            return d_state, d_inputs.write(step, d_step), d_kernel + d_step_kernel

        d_last = [zeros if layer.sequences else d_output, zeros][: cell.states]
        d_inputs, d_kernel = per_step(inputs.shape[1]), tf.zeros_like(kernel)
        _, d_inputs, d_kernel = _loop(retreat, steps, not backwards, d_last, d_inputs, d_kernel)
        if tape.shared:
            return add_rows(d_inputs.stack(), positions, tf.shape(inputs)[0]), d_kernel
        return tf.reshape(d_inputs.stack(), (-1, inputs.shape[1])), d_kernel

    return with_gradient(output, [inputs, kernel], gradients) if training else output


def _loop(body: Callable, steps: int, descending: bool, *carried: Any) -> list:
    first, move = (steps - 1, -1) if descending else (0, 1)
    return tf.while_loop(
        lambda step, *_: tf.not_equal(step, first + move * steps),
        lambda step, *carried: (step + move, *body(step, *carried)),
        (first, *carried),
        parallel_iterations=1,
    )[1:]


def _run_keras(lstm: keras.Layer, tape: Tape, weights: Weights) -> tf.Tensor:
    windows = tf.gather(tape.values, tf.transpose(tape.positions()))
    output, _ = lstm.stateless_call(list(weights), lstm.non_trainable_variables, windows)
    if not lstm.return_sequences:
        return output
    output = tf.transpose(output, (1, 0, 2))
    return tf.reshape(output[::-1] if lstm.go_backwards else output, (-1, lstm.units))
