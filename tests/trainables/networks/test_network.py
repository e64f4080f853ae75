"""Shared rows against plain Keras on explicit windows, with the same weights."""

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.peers.plain_keras import plain_model, set_flat_weights
from stocktune.spaces.architectures import architecture
from stocktune.spaces.layers import (
    Attention,
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    Pool,
    Recurrent,
    Residual,
    Shape,
)
from stocktune.spaces.published import published
from stocktune.trainables.networks.batches import lay_out
from stocktune.trainables.networks.network import Network

# First rows, a one-row stock, runs across stock boundaries, and gaps shorter and longer than a window.
ROWS = np.array([0, 1, 2, 9, 40, 41, 43, 68, 69, 70, 71, 72, 75, 76, 77, 119, 120, 121, 160, 210])
OUTPUT = Dense(2, "linear", flatten=True)


def recurrent(cell, activation="tanh", gates="sigmoid", both=False, sequences=False):
    return Recurrent(cell, 3, activation, gates, both, sequences)


STACKS = {
    "dense": [Dense(40, "gelu"), Dense(33, "elu"), Dense(20, "tanh", flatten=True), Dense(3, "silu", True)],
    "wide": [Dense(260, "tanh"), Dense(90, "tanh", flatten=True)],
    "strides": [Conv(4, 3, "selu", stride=2), Conv(5, 2, "leaky_relu", stride=3)],
    "narrowing": [Dense(16, "tanh"), Conv(2, 4, "tanh", stride=2)],
    "pools": [Conv(4, 2, "tanh"), Pool(3, "mean"), Conv(4, 2, "tanh"), Pool(2, "mean")],
    "paper's pools": [Conv(4, 2, "tanh"), Pool(3, drops_newest=True), Pool(3)],
    "rnn": [recurrent("rnn", "relu", both=True, sequences=True), recurrent("rnn", "softsign")],
    "gru": [recurrent("gru", "elu", "hard_sigmoid", sequences=True), recurrent("gru", both=True)],
    "lstm": [recurrent("lstm", both=True, sequences=True), recurrent("lstm", "softsign", "hard_sigmoid")],
    "cnn-rnn": [Conv(4, 3, "tanh"), Pool(3, "mean"), recurrent("lstm", both=True)],
    "resnet": [Residual(2, 1, "tanh"), Residual(3, 2, "elu"), Residual(2, 5, "tanh")],
    "transformer": [Attention(4, 2, 2, "tanh"), Attention(9, 4, 1, "gelu")],
    "batch norm": [BatchNorm(), Conv(4, 3, "tanh", 2), BatchNorm(), recurrent("rnn"), BatchNorm()],
}


def twins(layers, lookback, gpu=False):
    window = Shape(lookback, 6)
    network, plain = Network(layers, window, gpu), plain_model(layers, window)
    rng = np.random.default_rng(0)
    vector = network.initial_weights(rng) + rng.normal(0, 0.1, network.size).astype(np.float32)
    set_flat_weights(plain, vector)
    return network, plain, tf.constant(vector)


def inputs(panel, lookback):
    rows, padding, starts = lay_out(panel, ROWS, lookback)
    values = (panel.features["rich"][rows] * ~padding[:, None]).astype(np.float32)
    return tf.constant(values), tf.constant(starts), panel.windows("rich", ROWS, lookback).astype(np.float32)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("stack", "gpu"), [*((stack, False) for stack in STACKS), ("lstm", True)])
def test_outputs_and_gradients_match_keras(panel, stack, gpu):
    network, plain, vector = twins([*STACKS[stack], OUTPUT], 12, gpu)
    values, starts, windows = inputs(panel, 12)
    emphasis = np.random.default_rng(1).standard_normal((len(ROWS), 2), np.float32)

    @tf.function(autograph=False)
    def ours(vector):
        outputs, _ = network.train(vector, values, starts, np.random.default_rng(0), tf.constant(1))
        return network.infer(vector, values, starts), outputs, tf.gradients(outputs * emphasis, vector)[0]

    inferred, trained, gradient = ours(vector)
    assert_close(inferred, plain(windows))
    with tf.GradientTape() as tape:
        outputs = plain(windows, training=True)
        loss = outputs * emphasis
    assert_close(trained, outputs)
    parts = tape.gradient(loss, [weight.value for weight in plain.weights], unconnected_gradients="zero")
    assert_close(gradient, np.concatenate([np.ravel(tf.convert_to_tensor(part)) for part in parts]))


@pytest.mark.parametrize("number", [2, 5, 7, 11, 14, 26])
def test_published_networks_match_keras(panel, number):
    network, plain, vector = twins(architecture(*published(number), outputs=8), 20)
    values, starts, windows = inputs(panel, 20)
    assert network.size == plain.count_params()
    assert_close(network.infer(vector, values, starts), plain(windows))


def test_dropout_keeps_the_mean_and_changes_with_each_update():
    network = Network([Dropout(0.25), Dense(50, "linear")], Shape(1, 50))
    identity = np.concatenate([np.eye(50).ravel(), np.zeros(50)], dtype=np.float32)
    ones, starts = tf.ones((4000, 50)), tf.range(4000)
    first, second = (
        network.train(identity, ones, starts, np.random.default_rng(0), update)[0].numpy() for update in (1, 2)
    )
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3])
    np.testing.assert_allclose(first.mean(axis=0), 1, atol=0.04)
    assert (first != second).mean() == pytest.approx(2 * 0.25 * 0.75, abs=0.02)
    np.testing.assert_array_equal(network.infer(identity, ones, starts), ones)
