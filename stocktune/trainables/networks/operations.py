"""The layers that slide along a tape. Each takes its weights as Keras stores them."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from stocktune.spaces.layers import Attention, Conv, Dense, Pool, Residual
from stocktune.trainables.networks.tape import Tape, take

Weights = Sequence[tf.Tensor]

_EPSILON = 1e-3  # Keras's, for both kinds of normalisation
_DROPOUT_MASKS = 512


def affine(values: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(tf.matmul(values, kernel), bias)


def dense(layer: Dense, tape: Tape, weights: Weights) -> Tape:
    if layer.flatten and (tape.shared or tape.steps > 1):
        return conv(Conv(layer.units, tape.steps, layer.activation), tape, weights)
    return tape.holding(_activate(layer.activation, affine(tape.values, *weights)))


def conv(layer: Conv, tape: Tape, weights: Weights) -> Tape:
    taps, result = tape.slide(layer.span, layer.stride)
    return result.holding(_activate(layer.activation, _convolve(tape.values, taps, *weights)))


def pool(layer: Pool, tape: Tape) -> Tape:
    taps, result = tape.slide(layer.span, layer.span, drops_newest=layer.drops_newest)
    reduce = tf.reduce_max if layer.kind == "max" else tf.reduce_mean
    return result.holding(reduce(take(tape.values, taps), axis=0))


def residual(layer: Residual, tape: Tape, weights: Weights) -> Tape:
    taps, result = tape.slide(layer.span, dilation=layer.dilation)
    hidden = _activate(layer.activation, _convolve(tape.values, taps, *weights[:2]))
    return result.holding(take(tape.values, taps[-1]) + affine(hidden, *weights[2:]))


def attention(layer: Attention, tape: Tape, weights: Weights) -> Tape:
    taps, result = tape.slide(layer.span)
    newest = taps[-1]
    normed = _layer_norm(tape.values, *weights[:2])
    queries = affine(take(normed, newest), *weights[2:4])
    keys = take(affine(normed, *weights[4:6]), taps)
    values = take(affine(normed, *weights[6:8]), taps)

    # Thousands of tiny matrix products are slow, so each head's sum is one product with a 0/1 matrix.
    inner = queries.shape[1]
    head_size = inner // layer.heads
    head_of = np.eye(layer.heads, dtype=np.float32).repeat(head_size, axis=1)
    scores = tf.matmul(head_of * head_size**-0.5, tf.reshape(keys * queries, (-1, inner)), transpose_b=True)
    scores = tf.reshape(scores, (layer.heads, layer.span, -1)) + tf.transpose(weights[8])[:, :, None]
    shares = tf.reshape(tf.nn.softmax(scores, axis=1), (layer.heads, -1))
    shares = tf.reshape(tf.matmul(shares, head_of, transpose_a=True), (layer.span, -1, inner))
    attended = take(tape.values, newest) + affine(tf.reduce_sum(shares * values, axis=0), *weights[9:11])

    hidden = _activate(layer.activation, affine(_layer_norm(attended, *weights[11:13]), *weights[13:15]))
    return result.holding(attended + affine(hidden, *weights[15:]))


def batch_moments(tape: Tape) -> tuple[tf.Tensor, tf.Tensor]:
    """Mean and variance as over explicit windows: a row counts once for each window that reads it."""
    positions = tape.positions()
    uses = tf.math.unsorted_segment_sum(tf.ones_like(positions, tf.float32), positions, tf.shape(tape.values)[0])
    shares = (uses / tf.reduce_sum(uses))[None]
    mean = tf.matmul(shares, tape.values)[0]
    return mean, tf.matmul(shares, tf.square(tf.nn.bias_add(tape.values, -mean)))[0]


def batch_norm(tape: Tape, weights: Weights) -> Tape:
    scale, offset, mean, variance = weights
    scale = scale * tf.math.rsqrt(variance + _EPSILON)
    return tape.holding(tf.nn.bias_add(tape.values * scale, offset - mean * scale))


def dropout(rate: float, tape: Tape, rng: np.random.Generator, update: tf.Tensor) -> Tape:
    """Each row picks one of the ready masks, since a random number per value costs more than the layer."""
    kept = round(_DROPOUT_MASKS * (1 - rate))
    column = (np.arange(_DROPOUT_MASKS) < kept) * np.float32(_DROPOUT_MASKS / kept)
    masks = rng.permuted(np.tile(column[:, None], tape.width), axis=0)
    seed = tf.stack([int(rng.integers(2**31)), update])
    picks = tf.random.stateless_uniform(tf.shape(tape.values)[:1], seed, 0, _DROPOUT_MASKS, tf.int32)
    return tape.holding(tape.values * tf.gather(masks, picks))


def _activate(name: str, values: tf.Tensor) -> tf.Tensor:
    return keras.activations.get(name)(values)


def _convolve(values: tf.Tensor, taps: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    span, width, filters = taps.shape[0], values.shape[1], kernel.shape[-1]
    if width <= 3 * filters:
        patches = tf.reshape(take(values, tf.transpose(taps)), (-1, span * width))
        return affine(patches, tf.reshape(kernel, (-1, filters)), bias)
    # A wide input is narrowed first, so that only the narrow products are copied.
    kernel = tf.reshape(tf.transpose(tf.reshape(kernel, (span, width, filters)), (1, 0, 2)), (width, -1))
    products = tf.reshape(tf.matmul(values, kernel), (-1, filters))
    chosen = take(products, taps * span + np.arange(span, dtype=np.int32)[:, None])
    return tf.nn.bias_add(tf.reduce_sum(chosen, axis=0), bias)


def _layer_norm(values: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    centred = values - tf.reduce_mean(values, axis=1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=1, keepdims=True)
    return tf.nn.bias_add(centred * tf.math.rsqrt(variance + _EPSILON) * scale, offset)
