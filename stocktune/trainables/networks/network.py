"""A stack of layers as a function of one flat vector of weights."""

from collections.abc import Sequence
from itertools import islice
from math import prod

import numpy as np
import tensorflow as tf

from stocktune.spaces.layers import (
    Attention,
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    Layer,
    Pool,
    Recurrent,
    Residual,
    Shape,
    Weight,
    weights_by_layer,
)
from stocktune.trainables.networks import operations
from stocktune.trainables.networks.recurrence import cudnn_layers, recurrent
from stocktune.trainables.networks.tape import Tape

# The signal is faint, so a network starts close to the forecast that ignores its input.
_OUTPUT_SCALE = 0.1


class Network:
    """The vector holds Keras's `get_weights()`, flattened, so an update or a copy is one operation."""

    def __init__(self, layers: Sequence[Layer], window: Shape, gpu: bool = False) -> None:
        self.layers = layers
        self.window = window
        self._by_layer = list(weights_by_layer(layers, window))
        self._weights = [weight for weights in self._by_layer for weight in weights]
        self._sizes = [prod(weight.shape) for weight in self._weights]
        self.size = sum(self._sizes)
        self._cudnn = [
            cudnn_layers(layer, width=weights[0].shape[0]) if gpu and isinstance(layer, Recurrent) else []
            for layer, weights in zip(layers, self._by_layer, strict=True)
        ]

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        parts = [_initial(weight, rng).ravel() for weight in self._weights]
        parts[-2] *= _OUTPUT_SCALE
        return np.concatenate(parts, dtype=np.float32)

    def mask(self, *kinds: str) -> np.ndarray:
        """Which places of the vector hold weights of these kinds."""
        return np.repeat([weight.kind in kinds for weight in self._weights], self._sizes)

    def lags(self) -> np.ndarray:
        """For each weight that reads a flattened window, the age of its step; 0 for all others."""
        parts = zip(self._weights, self._sizes, strict=True)
        return np.concatenate([np.arange(one.steps)[::-1].repeat(size // one.steps) for one, size in parts])

    def infer(self, vector: tf.Tensor, rows: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
        """(windows, outputs), for windows laid out along `rows`."""
        return self._run(vector, rows, starts, None)[0]

    def train(
        self,
        vector: tf.Tensor,
        rows: tf.Tensor,
        starts: tf.Tensor,
        rng: np.random.Generator,
        update: tf.Tensor,
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The outputs with dropout, and the batch's own mean and variance for each batch norm."""
        return self._run(vector, rows, starts, (rng, update))

    def _run(
        self,
        vector: tf.Tensor,
        rows: tf.Tensor,
        starts: tf.Tensor,
        noise: tuple[np.random.Generator, tf.Tensor] | None,
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        parts = (
            part if len(weight.shape) == 1 else tf.reshape(part, weight.shape)
            for part, weight in zip(tf.split(vector, self._sizes), self._weights, strict=True)
        )
        tape = Tape(rows, starts, self.window.steps)
        moments: list[tf.Tensor] = []
        for layer, planned, cudnn in zip(self.layers, self._by_layer, self._cudnn, strict=True):
            weights = list(islice(parts, len(planned)))
            match layer:
                case Dense():
                    tape = operations.dense(layer, tape, weights)
                case Conv():
                    tape = operations.conv(layer, tape, weights)
                case Pool():
                    tape = operations.pool(layer, tape)
                case Residual():
                    tape = operations.residual(layer, tape, weights)
                case Attention():
                    tape = operations.attention(layer, tape, weights)
                case Recurrent():
                    tape = recurrent(layer, tape, weights, training=noise is not None, cudnn=cudnn)
                case BatchNorm():
                    if noise:
                        weights[2:] = operations.batch_moments(tape)
                        moments += weights[2:]
                    tape = operations.batch_norm(tape, weights)
                case Dropout() if noise:
                    tape = operations.dropout(layer.rate, tape, *noise)
        return tape.values, moments


def _initial(weight: Weight, rng: np.random.Generator) -> np.ndarray:
    """Keras's default distributions."""
    shape = weight.shape
    match weight.kind:
        case "kernel":
            limit = np.sqrt(6 / (prod(shape[:-2]) * (shape[-2] + shape[-1])))
            return rng.uniform(-limit, limit, shape)
        case "recurrent":
            orthogonal, triangle = np.linalg.qr(rng.standard_normal(shape[::-1]))
            return (orthogonal * np.sign(triangle.diagonal())).T
        case "lstm-bias":
            return np.repeat([0.0, 1.0, 0.0, 0.0], shape[0] // 4)
        case "recency":
            # Each head starts with a different preference for recent days.
            return np.outer(np.arange(1 - shape[0], 1), 0.5 ** np.arange(shape[1]))
        case "scale" | "variance":
            return np.ones(shape)
    return np.zeros(shape)
